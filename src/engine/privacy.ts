// Keeps what is private out of a run's state: the submitter's environment is saved elsewhere and
// removed after the run, and the state is closed to those who cannot read what it copies.
import { chmodSync, chownSync, existsSync, realpathSync, rmSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Site } from "../pipeline/model.js";
import type { Plan } from "../plan/plan.js";
import { traitsOf } from "../schedulers/registry.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import { runHealth, unreportedStep } from "../status/health.js";
import { currentUser, type QueueSnapshot } from "../status/queue.js";
import type { TaskStates } from "../status/task-states.js";
import { environmentBehind, savedEnvironments, saveEnvironment } from "../store/environments.js";
import type { Run, RunHistory } from "../store/history.js";
import type { JobArray, StepHeader, StepSettings } from "../store/model.js";
import { ENDED } from "../store/records.js";
import { InputError } from "../system/errors.js";
import { ifExists, writeAtomically } from "../system/files.js";
import { isSecretName } from "../system/secrets.js";
import { environmentScript } from "../wrapper/environment.js";
import type { ReconcileRequest } from "./request.js";

/** The last wrapper looks at the record of every attempt, which it is not asked to do for more. */
const MOST_ATTEMPTS_CHECKED = 20_000;

/** The step whose environment a new step's tasks get. A follow-up passes on the submitter's. */
export function environmentStepOf(history: RunHistory, { command, user }: StepSettings): number {
  const earlier = history.environmentSteps().get(user);
  if (command !== "follow-up" || earlier === undefined) return history.nextStep;
  // A follow-up job's node need not see the file. For `flow wait` it may really be gone.
  const isJob = process.env.__flow_environment_id !== undefined;
  const file = environmentBehind(history.paths.step(earlier, "environment.sh"));
  return isJob || (file && existsSync(file)) ? earlier : history.nextStep;
}

/** Saves this process's environment for the next step, and gives the text of its `environment.sh`. */
export function keepEnvironment(
  history: RunHistory,
  { scheduler }: StepSettings,
  site: Site,
  frozenText: string,
): string {
  // YARN's copy crosses the network, often unencrypted, and is read by the containers' account.
  const isSent = scheduler === "yarn";
  const variables = Object.entries(jobEnvironment(process.env)).filter(
    ([name]) => !isSent || !isSecretName(name) || frozenText.includes(name),
  );
  return saveEnvironment(
    history.paths,
    history.nextStep,
    environmentScript(Object.fromEntries(variables)),
    { folder: site.environmentDir, isReadByNodes: !isSent && !traitsOf(scheduler).onThisMachine },
  );
}

/** The arrays of which some attempt may yet start, or run again in place. */
function unfinishedArrays({ history, records }: Run, queue: QueueSnapshot): JobArray[] {
  return history.currentArrays.filter((array) => {
    if (!array.token || array.leftQueue) return false;
    const mayBeQueued = queue.holds(array) || !queue.queried.has(array.token);
    return mayBeQueued && !records.allHave(array, ENDED);
  });
}

/**
 * Follows the writing of a step. Removes the environments that no job needs any more, and lists the
 * rest for the wrapper that ends last, with the attempts that it must find done. See private.sh.
 */
export function tidyEnvironments(
  run: Run,
  queue: QueueSnapshot,
  plan: Plan,
  header: StepHeader,
): void {
  const { paths, history } = run;
  const unfinished = unfinishedArrays(run, queue);
  const needed = new Set(unfinished.map(({ step }) => step.header.environmentStep));
  // The latest before this step is needed again if this step is rolled back.
  needed.add(header.environmentStep).add(history.environmentSteps().get(header.user) ?? 0);
  const saved = savedEnvironments(paths, header.environmentStep);
  for (const [step, file] of saved) if (!needed.has(step)) rmSync(file, { force: true });
  for (const {
    number,
    header: { user },
    isCompacted,
  } of history.steps) {
    // An earlier release wrote the whole environment into this file.
    if (isCompacted || user !== header.user || needed.has(number)) continue;
    rmSync(paths.step(number, "environment.sh"), { force: true });
  }

  const own = plan.submissions.flatMap(({ parts }) => parts.map(({ array }) => array));
  const ranges = [
    ...unfinished.map(({ step, firstSlot, count }) => [step.number, firstSlot, count]),
    ...own.map(({ firstSlot, tasks }) => [plan.step, firstSlot, Math.max(1, tasks.length)]),
  ];
  const attempts = ranges.reduce((sum, [, , count]) => sum + count!, 0);
  const list = `${paths.folder}/unfinished`;
  const [file] = saved.values();
  const isOver = attempts + plan.arrays.length + header.deferred.length === 0;
  // With nothing to wait for, no wrapper is going to look. `flow wait` may have `notify` to run.
  if (isOver && header.command !== "follow-up") forgetEnvironments(history.reload());
  if (file && !isOver && attempts <= MOST_ATTEMPTS_CHECKED) {
    const names = [...saved.keys()].map((step) => `${step}.sh`).join(" ");
    const lines = [dirname(file), names, ...ranges.reverse().map((range) => range.join(" "))];
    writeAtomically(list, `${lines.join("\n")}\n`);
  } else {
    rmSync(list, { force: true });
  }
}

/** The queue must have been asked after the history was read. */
export function forgetEnvironmentsIfOver(states: TaskStates): void {
  const { run, queue, anyInQueue } = states;
  if (anyInQueue || queue.errors.size > 0 || queue.lockedByOther) return;
  if (ownEnvironments(run.history).length === 0 || unfinishedArrays(run, queue).length > 0) return;
  // `flow wait` may still have to do the work of a follow-up job.
  if (runHealth(states).anyUnsubmitted || unreportedStep(run.history) !== undefined) return;
  // A follow-up job that has ended since the history was read may have submitted more.
  if (!run.history.isStale()) forgetEnvironments(run.history);
}

function ownEnvironments(history: RunHistory): string[] {
  const latest = history.environmentSteps().get(currentUser());
  if (latest === undefined) return [];
  const saved = [...savedEnvironments(history.paths, latest)];
  return saved.filter(([step]) => step < history.nextStep).map(([, file]) => file);
}

/** Removes this user's environments. No job of the run may start any more. */
export function forgetEnvironments(history: RunHistory): void {
  try {
    for (const file of ownEnvironments(history)) rmSync(file, { force: true });
  } catch {
    // This host may not write there. The next command that can will remove them.
  }
}

const GROUP = 0o070;
const OTHERS = 0o007;

/** Closes the state folder to those who could not read a file, or a secret, that is copied into it. */
export function protectState(
  { paths }: Run,
  request: ReconcileRequest,
  plan: Plan,
  sheets: string[],
): void {
  const { source, onEvent } = request;
  const varsFiles = source.pipeline.files?.filter(({ kind }) => kind === "vars") ?? [];
  const folder = realpathSync(paths.folder);

  function close(closed: number, cause: string): void {
    const { mode } = statSync(folder);
    if ((mode & closed) === 0) return;
    const toWhom = closed & GROUP ? "other users" : "users outside its group";
    try {
      chmodSync(folder, mode & 0o7777 & ~closed);
    } catch {
      throw new InputError(
        `${cause}, and would be copied into ${paths.folder}, which you cannot close to ${toWhom}`,
        "Submit it as a run of your own, with --name.",
      );
    }
    const message = `the run's state and logs are now closed to ${toWhom}, since ${cause}`;
    onEvent?.({ type: "note", message });
  }

  for (const file of [...varsFiles.map(({ path }) => path), ...sheets]) {
    const path = ifExists(() => realpathSync(resolve(paths.workdir, file)));
    if (path) close(closedTo(path, folder), `${file} is private`);
  }
  const secret = Object.keys(plan.settings.set).find(isSecretName);
  // A group that may write in the state works on the run too, and needs the value.
  const closed = statSync(folder).mode & 0o020 ? OTHERS : GROUP | OTHERS;
  if (secret) close(closed, `the value of ${secret} is a secret`);
}

/** The mode bits that `folder` must lack, to be no more open than the file and the way to it. */
function closedTo(file: string, folder: string): number {
  let closed = 0;
  for (
    let path = file;
    !`${folder}/`.startsWith(`${path}/`) && path !== "/";
    path = dirname(path)
  ) {
    const { mode, gid } = statSync(path);
    const needed = path === file ? 0o4 : 0o1;
    if (mode & needed) continue;
    const isForGroup = mode & (needed << 3) && takesGroup(folder, gid, closed === 0);
    closed |= isForGroup ? OTHERS : GROUP | OTHERS;
  }
  return closed;
}

/** A folder that is still open to all may change its group, which keeps it open to the file's. */
function takesGroup(folder: string, gid: number, mayChange: boolean): boolean {
  const now = statSync(folder);
  if (now.gid === gid) return true;
  if (!mayChange || (now.mode & OTHERS) === 0) return false;
  try {
    chownSync(folder, -1, gid);
    return true;
  } catch {
    return false;
  }
}
