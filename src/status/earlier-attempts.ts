export * from "../rerun/displaced.js";
