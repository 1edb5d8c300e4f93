// The result of comparing a pipeline with its run: what is true now, and what must run.
import type { InputError } from "../system/errors.js";
import type { ProducerResult } from "../tasks/file-cache.js";
import type { FileListing } from "./file-listing.js";
import type { FileStats } from "./file-stats.js";
import type { RunReasons, TaskRequest } from "./request.js";
import type { TaskStates } from "./task-states.js";

export interface Analysis extends TaskStates {
  request: TaskRequest;
  reasons: RunReasons;
  files: FileStats;
  listing: FileListing;
  /** The jobs that an `after` variable names and that have ended, so that their files were read. */
  producers: ReadonlyMap<string, ProducerResult>;
  /** Why such files could not be read. Submit and resubmit throw these; other commands go on. */
  unreadable: InputError[];
}
