// `flow verify`: compares done tasks' outputs with what their attempts left. Nothing here writes.
import { RunMonitor, type RunSnapshot } from "../engine/monitor.js";
import { neverSubmitted } from "../engine/source.js";
import { stampsOf } from "../status/attempt-files.js";
import { isWithin } from "../status/changed-inputs.js";
import { isComparable } from "../status/file-listing.js";
import { lastingOutputs, OutdatedCheck } from "../status/outdated.js";
import type { SchedulerProvider } from "../status/queue.js";
import type { Stamp } from "../store/stamps.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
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
      const recorded = stampsOf(attempt, run.records)?.outputs ?? new Map<string, Stamp>();
      result.checked++;
      const hasRecord = attempt.array.calledScripts !== undefined;
      if (!hasRecord) result.unrecorded++;
      // An attempt of an older definition may have had other outputs than the task has now.
      const isCurrent = !outdated.changedDefinition(job, task, attempt);
      const outputs = isCurrent ? lastingOutputs(snapshot, job, task) : [];
      const files = [
        ...outputs.flatMap((path) => (snapshot.files.exists(path) ? [] : problem(path, "missing"))),
        ...(hasRecord ? compareOutputs(snapshot, job, task, outputs, recorded) : []),
      ];
      const distinct = new Map(files.map((file) => [file.path, file]));
      if (distinct.size === 0) return;
      result.tasks.push({
        id: job.taskIndex.id(task),
        job: job.name,
        files: [...distinct.values()],
      });
    });
  }
  return result;
}

function compareOutputs(
  { tasks, files, listing }: RunSnapshot,
  job: JobTasks,
  task: number,
  outputs: string[],
  recorded: Map<string, Stamp>,
): FileProblem[] {
  const index = tasks.outputIndex;
  const temp = job.temp(task).map((path) => index.canonical(path));
  const missing = outputs.filter((path) => !files.exists(path));
  // An output folder may hold another task's output, or a temp file.
  function counts(path: string): boolean {
    if (!isComparable(path) || missing.some((output) => isWithin(path, output))) return false;
    if (temp.some((each) => isWithin(index.canonical(path), each))) return false;
    const owner = index.ownerOf(path);
    return !owner || (owner.job === job && owner.task === task);
  }

  const problems: FileProblem[] = [];
  for (const [path, then] of recorded) {
    if (!counts(path)) continue;
    if (!files.stat(path)) problems.push(problem(path, "missing"));
    else if (!then.isFolder && files.differs(path, then)) problems.push(problem(path, "changed"));
  }
  // A folder with too many files to list is recorded as the folder alone.
  const listed = outputs.filter((path) => !recorded.get(path)?.isFolder);
  for (const path of listing.below(listed) ?? []) {
    if (!recorded.has(path) && counts(path)) problems.push(problem(path, "added"));
  }
  return problems;
}

function problem(path: string, what: FileProblem["problem"]): FileProblem {
  return { path, problem: what };
}
