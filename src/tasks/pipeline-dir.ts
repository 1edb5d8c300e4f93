export * from "./variables.js";
