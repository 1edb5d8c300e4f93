export * from "./output-guards.js";
