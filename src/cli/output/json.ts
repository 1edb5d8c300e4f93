export * from "./terminal.js";
