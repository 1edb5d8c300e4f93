export * from "../rerun/policy.js";
