export * from "./task-table.js";
