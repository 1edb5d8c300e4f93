export * from "./follow-up.js";
