import type { Job } from "../../pipeline/model.js";
import type { Problem } from "../../system/errors.js";
import type { ExpandContext } from "../job-tasks.js";
import type { ReadContext } from "../variables.js";
import { warnOfLeftOut } from "./left-out.js";

/**
 * The checks that need both the sheets and the tasks. Problems in the pipeline are reported through
 * the context, and those on a line of a sheet are returned.
 */
export function checkSheets(jobs: Job[], context: ExpandContext, read: ReadContext): Problem[] {
  warnOfLeftOut(jobs, context, read);
  return [];
}
