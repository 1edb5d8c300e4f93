// What a task's next attempt must know of the files that its last one changed.
import { type FileContext, manifestOf, type TaskAttempt } from "../files/manifest.js";
import type { Records } from "../store/records.js";

export { currentStampLines } from "../files/manifest.js";

/** A compute node's clock and the file server's may differ by this much. */
export const CLOCK_SLACK_SECONDS = 1;

/** The named files that appeared while the attempt ran. */
export function ownFilesToInherit(context: FileContext, _: Records, last: TaskAttempt): string[] {
  const manifest = manifestOf(last, context);
  const named = manifest?.atEnd?.filter(({ origin }) => origin === "named") ?? [];
  return named.flatMap(({ stamps }) => [...stamps.keys()]).filter((p) => !manifest!.read.has(p));
}
