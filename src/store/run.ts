// One run's state on disk, as one command sees it.
import type { RunHistory } from "./history.js";
import type { RunPaths } from "./paths.js";
import type { Records } from "./records.js";

export interface Run {
  /** Every token of the run starts with its id. */
  id: string;
  paths: RunPaths;
  history: RunHistory;
  records: Records;
}
