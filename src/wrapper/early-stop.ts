// Writes the part of an attempt's row with which early-stop.sh stops a rerun early.
import { quote } from "../system/quote.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { type Fields, fieldAssignments, type Store } from "./rows.js";

/** A longer list of parents goes to a file, which all the rows that have it share. */
const LONG_LIST = 8;

/** A parent that has yet to end, and the result that it must come out with. */
export interface SameResult {
  job: JobTasks;
  task: number;
  key: number;
  /** Only these of its files need be the same. Undefined for all of them. */
  paths?: string[];
}

/** What an attempt is to compare with its task's last success. */
export interface EarlyStopRow {
  /** The record path of that success, and the key of its result. */
  last: string;
  lastKey: number;
  /** Set unless the task's script, values or inputs have changed. One list for each dependency. */
  parents?: SameResult[][];
  /** If all of `parents` come out the same, the attempt does not run. */
  maySpare: boolean;
  /** If they do not, it cannot run either, since a file that it reads has been deleted. */
  lacksFiles: boolean;
}

/** The function gives the text to add to the row of a task of the job, which may be none. */
export function earlyStopWriter(
  job: JobTasks,
  store: Store,
  byNumber: ReadonlyMap<number, EarlyStopRow>,
): (task: number) => string {
  const stored = new WeakMap<SameResult[], string>();
  function calls(parents: SameResult[]): string {
    const known = stored.get(parents);
    if (known) return known;
    const text = parents
      .map(({ job: parent, task, key, paths = [] }) =>
        ["same_result", store.address(parent, task), key, ...paths.map(quote)].join(" "),
      )
      .join(" && ");
    if (parents.length < LONG_LIST) return text;
    stored.set(parents, `. "$STEP_FOLDER"/${store.put(`${text}\n`)}`);
    return stored.get(parents)!;
  }

  const hashesTemp = (job.job.temp?.length ?? 0) > 0;
  const complete = job.job.completeOutputs ? 1 : undefined;
  return (task) => {
    const row = byNumber.get(job.offset + task);
    if (!row && !hashesTemp && !complete) return "";
    const fields: Fields = {
      complete,
      temp_hashed: hashesTemp ? job.temp(task).map((path) => path.replace(/\/+$/, "")) : undefined,
      last: row?.last,
      last_key: row?.lastKey,
      same: row?.parents && (row.parents.map(calls).join(" && ") || ":"),
      may_spare: row?.maySpare ? 1 : undefined,
      lacks_files: row?.lacksFiles ? 1 : undefined,
    };
    return ` && ${fieldAssignments(fields).join(" ")}`;
  };
}
