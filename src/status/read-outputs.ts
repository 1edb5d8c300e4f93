export * from "../rerun/intermediates.js";
