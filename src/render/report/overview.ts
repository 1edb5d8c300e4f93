// The facts at the top of a report, for the page and for the text form.
import type { History } from "../../api/history-types.js";
import { activeCount } from "../states.js";
import { clockWithZone } from "./clock.js";
import { showTime } from "./quantities.js";

/** What a report needs to know beside the run's history. */
export interface ReportContext {
  /** In seconds since the epoch. */
  now: number;
  /** The commands that `flow status` would suggest. */
  nextSteps: [purpose: string, command: string][];
  /** The folder in which those commands work. */
  folder: string;
}

/** The run's state in a word. The status of a stalled run is `new`, which would hide the stall. */
export function runState({ status, stalled }: History): string {
  return stalled && status.state === "new" ? "stalled" : status.state;
}

export function runFacts(history: History, now: number): [label: string, value: string][] {
  const { status, file, submittedAt } = history;
  const facts: [string, string][] = [];
  if (file !== null) facts.push(["Pipeline file", file]);
  facts.push(["Work directory", status.workdir]);
  if (submittedAt !== null) {
    facts.push(["Started", clockWithZone(submittedAt)]);
    const isActive = activeCount(status.counts) > 0;
    const end = isActive ? now : lastActivity(history);
    if (end !== null) {
      const length = showTime(Math.max(0, end - submittedAt));
      facts.push(["Length", isActive ? `${length} so far` : length]);
    }
  }
  facts.push(["Report made", clockWithZone(now)]);
  return facts;
}

function lastActivity({ tasks }: History): number | null {
  let last: number | null = null;
  for (const { attempts } of tasks) {
    const time = attempts.at(-1)?.endedAt ?? attempts.at(-1)?.startedAt;
    if (time) last = Math.max(last ?? time, time);
  }
  return last;
}
