// Whether a run is going anywhere by itself, and what the reader should be told about that.
import { inWords, judge } from "../status/attempt-state.js";
import { attemptsIn, type Batch, elementOf, serialOf, taskIdOf } from "../store/history.js";
import { isInQueue } from "../status/task-states.js";
import { readIfThere } from "../system/files.js";
import { cannotCount } from "./analyze.js";
import { deadWood, followUps, interruptedSteps } from "./cleanup.js";
import type { View } from "./monitor.js";

export interface Prospect {
  /** Some task is in the queue. */
  queued: boolean;
  /** The same, and not held by a submit that was cut short. */
  moving: boolean;
  /** There is work that only a step can queue, and whether nothing is going to take one. */
  owed: boolean;
  stalled: boolean;
  /** A step would do some good now. */
  wantsStep: boolean;
  notes: string[];
}

export function prospectOf({ scene, assessment, broken }: View): Prospect {
  const { ledger, observer, records } = scene;
  const { survey, unreadable } = assessment;
  const notes: string[] = [];
  if (broken)
    notes.push(
      `the pipeline cannot be used as it is now, so this is the run as it was submitted: ${broken.message.split("\n")[0]}`,
    );
  notes.push(...unreadable.map(cannotCount));
  for (const [name, error] of observer.failures)
    notes.push(`could not ask ${name}, so this comes from the records alone: ${error.message}`);

  const all = followUps(scene);
  const alive = all.filter(({ batch, verdict }) => isInQueue(verdict.phase) && !observer.trouble(batch, 1));
  const dead = all.filter(
    ({ batch, verdict }) =>
      !batch.closed &&
      ["failed", "vanished", "cancelled"].includes(verdict.phase) &&
      !batch.step.cancelled.has(batch.first),
  );
  const owedTasks = survey.owed;
  const owed = owedTasks > 0 || (ledger.header?.later.length ?? 0) > 0;
  const cutShort = observer.busy ? [] : interruptedSteps(ledger);
  const stalled = cutShort.length > 0 || (owed && alive.length === 0 && !observer.busy);
  const last = dead.at(-1);
  if (cutShort.some((step) => step.header.command !== "follow-up")) {
    notes.push("a submit was cut short, and what it queued is held. Go on with: flow submit");
  } else if (stalled || (last && owed)) {
    const what = last ? `a follow-up job ${fate(last.batch, scene)}` : "no follow-up job is queued";
    notes.push(
      `${what}\nWhat it was to queue is not lost. Go on with: flow submit (or flow wait, which stays to the end)`,
    );
  } else if (alive.some(({ batch }) => batch.wave) && owedTasks > 0) {
    notes.push(
      `${owedTasks} ${owedTasks === 1 ? "task waits" : "tasks wait"} for room in the queue; a follow-up job will send them`,
    );
  }
  if (survey.strays.length > 0 && survey.evidence.tasks.uncounted.length === 0) {
    const example = taskIdOf(survey.strays[0]!);
    notes.push(`${survey.strays.length} more on their way are no longer in the pipeline, such as ${example}`);
  }
  notes.push(...troubles(scene));
  const queued = survey.anyInQueue;
  // An element that cannot start holds up whatever waits for its end, and a job made late would stay held.
  const litter = deadWood({ ledger, observer, records }).some(
    ({ batch }) =>
      !batch.id || (queued && observer.sightings.get(batch.token!)?.entries.some((entry) => entry?.state === "error")),
  );
  const wantsStep = !observer.busy && observer.failures.size === 0 && (stalled || litter || (owed && dead.length > 0));
  return { queued, moving: queued && cutShort.length === 0, owed, stalled, wantsStep, notes };
}

/** Whether a task left a cluster's queue with no record and no known cause. A shared file system may yet show one. */
export function awaitsRecord({ scene: { records, observer }, assessment: { survey } }: View): boolean {
  return [...survey.verdicts.keys()].some((number) => {
    const attempt = survey.evidence.latest.of(number)!;
    const { batch } = attempt;
    const settled =
      batch.closed || batch.step.header.scheduler === "local" || batch.step.cancelled.has(serialOf(attempt));
    return !settled && records.flagsOf(attempt) === 0 && !observer.cause(batch, elementOf(attempt))?.cause;
  });
}

function fate(batch: Batch, { records, observer }: View["scene"]): string {
  const attempt = attemptsIn(batch)[0]!;
  const verdict = judge(attempt, records, observer);
  if (records.tries(attempt) === 0) return "left the queue without running";
  const log = records.log(attempt, 0);
  const said = readIfThere(log)?.split("\n# ---\n")[1]?.trim().split("\n").slice(-6) ?? [];
  return [
    verdict.phase === "failed" ? `failed (${inWords(verdict)}); its log is ${log}` : `was cancelled; its log is ${log}`,
    ...said.map((line) => `  ${line}`),
  ].join("\n");
}

function troubles({ ledger, observer, records }: View["scene"]): string[] {
  const notes = new Set<string>();
  for (const [token, { entries }] of observer.sightings) {
    const batch = ledger.byToken.get(token)!;
    if (!entries.some((entry) => entry?.trouble && entry.state !== "error")) continue;
    const stuck = attemptsIn(batch).find(
      (attempt) => observer.trouble(batch, elementOf(attempt)) && judge(attempt, records, observer).phase === "queued",
    );
    const remedy =
      batch.kind === "tasks"
        ? "Change its resources and run: flow submit"
        : 'Set "follow-up" in the site file, or go on with: flow wait';
    if (stuck) notes.add(`${batch.job} can never start: ${observer.trouble(batch, elementOf(stuck))}. ${remedy}`);
  }
  return [...notes];
}
