export * from "./references.js";
