export * from "./collections.js";
