export * from "./job-graph.js";
