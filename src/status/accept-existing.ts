export * from "../rerun/accept-existing.js";
