export * from "../rerun/reasons.js";
