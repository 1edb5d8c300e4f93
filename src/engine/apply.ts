// The part of a step that writes and sends. It may be killed between any two lines, and the next step goes on from there.
import { createHash } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Planned } from "../plan/arrays.js";
import type { Scheduler } from "../schedulers/scheduler.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import type { JournalEntry, StepHeader } from "../store/format.js";
import type { JobArray } from "../store/history.js";
import { Journal, stopWrappers } from "../store/journal.js";
import { FlowError, SchedulerError } from "../system/errors.js";
import type { Lock } from "../system/lock.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { Listener } from "../types.js";
import { environmentScript } from "../wrapper/environment.js";
import type { Analysis, Scene } from "./analyze.js";
import { cancelJobs, findStaleJobs, interruptedSteps, prune } from "./cleanup.js";
import { installFollowUp } from "./follow-up-program.js";
import type { OverriddenTasks } from "./overridden-tasks.js";
import {
  gatesOf,
  type Parcel,
  type Post,
  SubmitRejectedError,
  sendGraph,
  sendSubmissions,
} from "./submit-arrays.js";
import type { Replacement } from "./supersede.js";
import type { Freezer } from "./write-step.js";

export interface Dispatch {
  scene: Scene;
  analysis: Analysis;
  scheduler: Scheduler;
  planned: Planned;
  freezer: Freezer;
  parcel: Parcel;
  live: JobArray[];
  variants: OverriddenTasks;
  header: Omit<StepHeader, "at" | "frozen" | "environment">;
  replacement: Replacement;
  findings: JournalEntry[];
  listener: Listener;
}

const GO_ON = "Run flow submit again to go on, or flow cancel to give up.";

export async function commit(dispatch: Dispatch, lock: Lock): Promise<void> {
  const { scene, parcel, listener, replacement } = dispatch;
  const unfinished = interruptedSteps(scene.history);
  const check = (): void => {
    lock.check();
    if (listener.signal?.aborted) throw new FlowError(`interrupted: ${progress(parcel)}`, 130);
  };
  check();
  const opened = open(dispatch, unfinished.length > 0);
  if (!opened) return sweep(dispatch);
  const { journal, header } = opened;
  replacement.isFinal = true;
  for (const entry of dispatch.findings) journal.add(entry);
  try {
    await send(dispatch, header, { ...listener, journal, check });
  } catch (error) {
    if (error instanceof SchedulerError && error.kind === "unreachable") {
      throw new SchedulerError("unreachable", `${error.message}\n${progress(parcel)}`);
    }
    if (error instanceof FlowError && error.exitCode === 130) throw error;
    await abandon(dispatch, journal, error);
    throw error instanceof SubmitRejectedError
      ? new SubmitRejectedError(error.draft, `${error.message}\nNothing was queued.`, error.kind)
      : error;
  }
  // A call that an earlier step gave up may have made its job since the queue was read.
  if (
    [...scene.history.byToken.values()].some(
      (array) => array.submitAttempted && !array.id && !array.closed,
    )
  ) {
    await scene.queue.look(scene.history, scene.records);
  }
  await sweep(dispatch);
  await release(
    dispatch,
    unfinished.flatMap((step) => step.arrays),
  );
  for (const step of [...unfinished.map(({ number }) => number), journal.number])
    journal.add({ type: "released", step });
  const { taskStates, reasons } = dispatch.analysis;
  for (const job of reasons.counts.keys()) {
    forEachTask(
      job,
      (task) =>
        reasons.of[job.offset + task] &&
        prune(taskStates.evidence.latest.of(job.offset + task), scene.records),
    );
  }
}

function progress({ ids, submissions }: Parcel): string {
  const sent = `${ids.size} of ${submissions.size} submissions ${ids.size === 1 ? "was" : "were"} queued`;
  return `${sent}, and none will start yet. ${GO_ON}`;
}

/** Writes the step's files. Undefined if it would change nothing. */
function open(
  dispatch: Dispatch,
  unfinished: boolean,
): { journal: Journal; header: StepHeader } | undefined {
  const { scene, planned, freezer, variants, scheduler, findings } = dispatch;
  const { history, source } = scene;
  const { paths, header: before } = history;
  const { drafts } = planned.plan;
  const frozenText = JSON.stringify(source.freeze());
  const digest = createHash("sha1").update(frozenText).digest("hex");
  const settings = (of: Dispatch["header"]): string =>
    JSON.stringify([of.scheduler, of.set, of.later, of.laterCancelled]);
  const same = before?.frozen.digest === digest && settings(before) === settings(dispatch.header);
  if (same && drafts.length === 0 && !unfinished && findings.every(({ type }) => type === "closed"))
    return undefined;

  const journal = new Journal(history);
  const header: StepHeader = {
    ...dispatch.header,
    at: Math.floor(Date.now() / 1000),
    frozen: before?.frozen.digest === digest ? before.frozen : { step: journal.number, digest },
    environment: dispatch.header.command === "follow-up" ? before!.environment : journal.number,
  };
  try {
    if (header.frozen.step === journal.number)
      writeFileSync(paths.step(journal.number, "pipeline.json"), frozenText);
    if (header.environment === journal.number) {
      writeFileSync(
        paths.step(journal.number, "environment.sh"),
        environmentScript(jobEnvironment(process.env)),
        {
          mode: 0o600,
        },
      );
    }
    if (freezer.outlines.size > 0) {
      const followUp = drafts.some(({ kind }) => kind === "follow-up")
        ? installFollowUp(paths, source.site)
        : "";
      const patience = scheduler.name === "local" ? 0 : Math.ceil(source.site.recordWaitSeconds);
      freezer.writeRows({ environment: header.environment, patience, followUp, variants });
    }
    journal.begin(header, freezer.arrays());
  } catch (error) {
    rmSync(paths.step(journal.number), { recursive: true, force: true });
    throw error;
  }
  return { journal, header };
}

async function send(
  { scene, scheduler, parcel, planned, live }: Dispatch,
  header: StepHeader,
  post: Post,
): Promise<void> {
  if (parcel.submissions.size === 0) return;
  if (scheduler.takes === "submissions")
    return sendSubmissions(scheduler, parcel, scene.source.site.maxCalls, post);
  const { paths } = scene.history;
  const step = post.journal.number;
  const places = {
    step,
    folder: paths.step(step),
    environmentFile: paths.step(header.environment, "environment.sh"),
  };
  return sendGraph(scheduler, parcel, { ...places, ...gatesOf(parcel, planned, live) }, post);
}

/** Undoes a step. Its roots are held, so nothing of it has started. What cannot be undone now, the next step clears away. */
async function abandon(
  { scene, scheduler, parcel, replacement, freezer }: Dispatch,
  journal: Journal,
  error: unknown,
): Promise<void> {
  try {
    journal.add({ type: "abandoned", step: journal.number, why: (error as Error).message });
  } catch {
    return;
  }
  replacement.isFinal = false;
  stopWrappers(scene.history, journal);
  const sent = [...parcel.submissions].flatMap(([draft, { token, size }]) =>
    parcel.ids.has(draft) ? [{ token, size, id: parcel.ids.get(draft)! }] : [],
  );
  if (sent.length > 0) await scheduler.cancel(sent.reverse());
  const { paths } = scene.history;
  for (const folder of new Set([...freezer.outlines.values()].map(({ logs }) => dirname(logs!)))) {
    rmSync(`${paths.folder}/${folder}`, { recursive: true, force: true });
  }
}

/** The attempts are dead whether or not this works, so a failure is only worth a word. */
async function sweep({ scene, listener }: Dispatch): Promise<void> {
  await cancelJobs(scene, findStaleJobs(scene)).catch((error: unknown) => {
    if (!(error instanceof SchedulerError)) throw error;
    listener.onEvent?.({
      type: "note",
      message: `could not remove replaced jobs from the queue: ${error.message}`,
    });
  });
}

async function release(
  { scene, scheduler, parcel, freezer }: Dispatch,
  earlier: JobArray[],
): Promise<void> {
  if (scheduler.takes === "graph") return;
  const held = earlier
    .filter(({ root, token }) => root && scene.queue.queuedArrays.has(token!))
    .flatMap(({ id }) => id ?? []);
  const own = [...freezer.outlines]
    .filter(([, { root }]) => root)
    .map(([draft]) => parcel.ids.get(draft)!);
  if (held.length + own.length === 0) return;
  await scheduler.release([...held, ...own]).catch((error: unknown) => {
    throw error instanceof SchedulerError
      ? new SchedulerError("unreachable", `${error.message}\n${progress(parcel)}`)
      : error;
  });
}
