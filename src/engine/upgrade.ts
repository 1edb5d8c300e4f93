export * from "../store/run-file.js";
