export * from "./output/terminal.js";
