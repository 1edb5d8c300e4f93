// `flow verify`: compares done tasks' outputs with what their attempts left. Nothing here writes.
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { neverSubmitted } from "../engine/source.js";
import { compare } from "../files/compare.js";
import { isWithin } from "../files/disk.js";
import type { TaskAttempt } from "../files/manifest.js";
import { OutdatedCheck } from "../rerun/outdated.js";
import type { SchedulerProvider } from "../status/queue.js";
import { recordsOutputs } from "../store/model.js";
import { forEachTask } from "../tasks/task-graph.js";
import type { FileProblem, Listener, Target, VerifyResult } from "../types.js";

/** Judges by the pipeline as it was submitted, since that is what made the outputs. */
export async function verify(
  target: Target,
  listener: Listener = {},
  schedulers?: SchedulerProvider,
): Promise<VerifyResult> {
  const monitor = await RunMonitor.open(target, { ...listener, pipeline: "frozen", schedulers });
  const snapshot = await monitor.snapshot({ query: true, outdated: false });
  const { run, tasks, states, latest } = snapshot;
  if (!run.history.header) throw neverSubmitted(run.paths.name);
  const outdated = new OutdatedCheck(snapshot);
  const result: VerifyResult = { pipeline: run.paths.name, checked: 0, unrecorded: 0, tasks: [] };
  for (const job of tasks.jobs.filter(({ hasOutputs }) => hasOutputs)) {
    forEachTask(job, (task) => {
      if (states[job.offset + task] !== "done") return;
      const attempt = latest.of(job.offset + task)!;
      result.checked++;
      if (!recordsOutputs(attempt.array)) result.unrecorded++;
      // An attempt of an older definition may have had other outputs than the task has now.
      if (outdated.changedDefinition(job, task, attempt)) return;
      const files = problemsOf(snapshot, { job, task, attempt });
      if (files.length > 0) result.tasks.push({ id: job.taskIndex.id(task), job: job.name, files });
    });
  }
  return result;
}

/** Every change in the outputs, but for the files that `temp` removes. */
function problemsOf(snapshot: RunSnapshot, subject: TaskAttempt): FileProblem[] {
  const canonical = (path: string): string => snapshot.tasks.outputIndex.canonical(path);
  const temp = subject.job.temp(subject.task).map(canonical);
  return [...compare(snapshot, subject, "wrote")]
    .filter(({ path }) => !temp.some((each) => isWithin(canonical(path), each)))
    .map(({ path, kind }) => ({
      path,
      problem: kind === "removed" ? "missing" : kind === "added" ? "added" : "changed",
    }));
}
