export * from "./lock.js";
