export * from "../rerun/analysis.js";
