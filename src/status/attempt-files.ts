export * from "../files/manifest.js";
