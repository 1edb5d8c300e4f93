export * from "../rerun/outdated.js";
