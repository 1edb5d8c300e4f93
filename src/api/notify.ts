// Runs the `notify` script once the run has come to rest. A follow-up job does this, or `flow wait`
// if it gets there first.
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { withLock } from "../engine/lock.js";
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { namesIn } from "../pipeline/references.js";
import { hasStaleResult } from "../rerun/analysis.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import {
  awaitsRecord,
  hasComeToRest,
  NOTIFY_SECONDS,
  notifyOf,
  runHealth,
  unreportedStep,
} from "../status/health.js";
import { currentUser, type SchedulerProvider } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import {
  claimNotification,
  finishNotification,
  type Notification,
} from "../store/notifications.js";
import type { RunPaths } from "../store/paths.js";
import { run as runProgram } from "../system/process.js";
import { quote } from "../system/quote.js";
import { folderOf } from "../tasks/variables.js";
import type { Listener, Status } from "../types.js";
import { StatusBuilder } from "./describe.js";

const RECORD_POLL_SECONDS = 2;
const MAX_FAILURES_SHOWN = 50;

/**
 * Does nothing unless the script is due. `token` names the follow-up job that calls this, and
 * `flow wait` has none. A script that fails is recorded, and nothing is thrown for it.
 */
export async function notifyIfAtRest(
  paths: RunPaths,
  token: string | undefined,
  listener: Listener,
  schedulers?: SchedulerProvider,
): Promise<void> {
  const history = new RunHistory(paths);
  // The script runs in the submitter's environment, which no one else may read.
  if (unreportedStep(history) === undefined || history.header!.user !== currentUser()) return;
  const monitor = RunMonitor.ofFrozen(history, { ...listener, schedulers });
  // `flow wait` has already waited for records that are slow to show.
  const patience = token === undefined ? 0 : history.frozen()!.site.recordWaitSeconds;

  const claimed = await withLock(paths, listener, async () => {
    const snapshot = await snapshotAtRest(monitor, patience);
    return snapshot && claim(snapshot, token);
  });
  if (!claimed) return;
  // The lock is free again, so the script may itself call flow.
  const script = paths.notification(claimed.step, "sh");
  const env = jobEnvironment(process.env);
  const { status, stderr } = await runProgram(["bash", script], {
    env,
    timeoutSeconds: NOTIFY_SECONDS,
  });
  const failure = status === undefined ? stderr.split("\n").at(-1)! : `exit ${status}`;
  finishNotification(paths, { ...claimed, result: status === 0 ? "done" : failure });
}

/** For a run that is at rest. `hasStaleResult` judges the outdated tasks. */
export function hasSucceeded({ jobs }: Status): boolean {
  return jobs.every(({ state }) => state === "done" || state === "outdated" || state === "new");
}

async function snapshotAtRest(
  monitor: RunMonitor,
  patience: number,
): Promise<RunSnapshot | undefined> {
  for (let waited = 0; ; waited += RECORD_POLL_SECONDS) {
    const snapshot = await monitor.snapshot({ query: waited === 0, outdated: true, locked: true });
    const [error] = snapshot.queue.errors.values();
    if (error) throw error;
    if (!hasComeToRest(snapshot, runHealth(snapshot))) return undefined;
    if (waited >= patience || !awaitsRecord(snapshot)) return snapshot;
    await sleep(RECORD_POLL_SECONDS * 1000);
  }
}

/** Writes the record and the script's files. Undefined if the script is not to run. */
async function claim(
  snapshot: RunSnapshot,
  token: string | undefined,
): Promise<Notification | undefined> {
  const { history, paths } = snapshot.run;
  const step = unreportedStep(history);
  if (step === undefined) return undefined;
  const health = runHealth(snapshot);
  // The caller's own job is still in the queue, but it is not going to submit anything more.
  const builder = await StatusBuilder.of(snapshot, { ...health, stalled: health.anyUnsubmitted });
  const status = builder.status();
  const isDone = hasSucceeded(status) && !health.anyUnsubmitted && !hasStaleResult(snapshot);
  const state = isDone ? "done" : "failed";
  const notification: Notification = { step, state, at: Math.floor(Date.now() / 1000), token };
  if (!notifyOf(history.frozen())!.when.includes(state)) notification.result = "unwanted";
  if (!claimNotification(paths, notification) || notification.result) return undefined;
  writeFileSync(paths.notification(step, "txt"), summaryOf(status, state));
  writeFileSync(paths.notification(step, "sh"), scriptOf(snapshot, notification));
  return notification;
}

/** Values are only ever assigned, in quotes, so none of them can be run. */
function scriptOf({ run, tasks }: RunSnapshot, { step, state }: Notification): string {
  const { history, paths } = run;
  const { run: script, at = 0 } = notifyOf(history.frozen())!;
  const values = new Map([
    ...namesIn(script).flatMap((name): [string, string][] => {
      const value = tasks.singleValue(name);
      return value === undefined ? [] : [[name, value]];
    }),
    ["FLOW_STATE", state],
    ["FLOW_SUMMARY", paths.notification(step, "txt")],
    ["FLOW_PIPELINE_DIR", resolve(paths.workdir, folderOf(tasks.pipeline, at))],
  ]);
  return [
    `exec </dev/null >${quote(paths.notification(step, "log"))} 2>&1`,
    `. ${quote(paths.step(history.header!.environmentStep, "environment.sh"))}`,
    "set -euo pipefail",
    `cd ${quote(paths.workdir)}`,
    ...[...values].map(([name, value]) => `export ${name}=${quote(value)}`),
    script,
    "",
  ].join("\n");
}

/** No line starts with a task's value, since `mail` obeys a line that starts with `~`. */
function summaryOf(status: Status, state: Notification["state"]): string {
  const describe = (counts: Status["counts"]): string =>
    Object.entries(counts)
      .map(([each, count]) => `${count} ${each}`)
      .join(", ");
  const lines = [
    `${status.pipeline}: ${state} (${describe(status.counts) || "no tasks"})`,
    `in ${status.workdir}`,
    "",
    ...status.jobs.map((job) => `  ${job.job}: ${describe(job.counts) || job.state}`),
  ];
  const failed = status.counts.failed ? status.tasks.filter((task) => task.state === "failed") : [];
  if (failed.length > 0) lines.push("", "Failed:");
  for (const { id, reason, exitCode, detail, log } of failed.slice(0, MAX_FAILURES_SHOWN)) {
    const why = reason === "exit" ? `exit ${exitCode}` : (reason ?? "failed");
    lines.push(`  ${id}: ${why}${detail ? `, ${detail}` : ""}`);
    if (log) lines.push(`    ${log}`);
  }
  if (failed.length > MAX_FAILURES_SHOWN) {
    lines.push(`  and ${failed.length - MAX_FAILURES_SHOWN} more`);
  }
  for (const note of status.notes) lines.push("", ...note.split("\n").map((line) => `  ${line}`));
  return `${lines.map((line) => line.replace(/\p{Cc}/gu, " ")).join("\n")}\n`;
}
