export * from "../rerun/temp-files.js";
