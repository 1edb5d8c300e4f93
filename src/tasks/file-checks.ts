// Checks of the tasks' files that look at every task, and so are made only before a submit.
import { inputPathAt, isReference } from "../pipeline/references.js";
import type { TaskFile } from "./files.js";
import type { Report } from "./job-tasks.js";
import type { Owner } from "./output-index.js";
import type { JobTasks, TaskGraph } from "./task-graph.js";

export function checkFiles(tasks: TaskGraph, report: Report): void {
  for (const [first, second] of tasks.outputIndex.clashes()) {
    report(
      second.job.job.outputs[0]!.at,
      `${idOf(first)} and ${idOf(second)} both have the output ${second.path}`,
      first.job === second.job ? `Put each variable of "each" in the path.` : undefined,
    );
  }
  const hasOutputs = tasks.jobs.some((job) => job.hasOutputs);
  for (const job of tasks.jobs) {
    if (hasOutputs && job.job.inputs.length > 0) warnOfMissingNeeds(tasks, job, report);
    if (job.job.inputEntries || job.job.namedOutputs) warnOfArraysUsedAsText(job, report);
    if (job.job.inputEntries) warnOfSkippedMakers(tasks, job, report);
  }
}

export function idOf({ job, task }: Pick<Owner, "job" | "task">): string {
  return job.taskIndex.id(task);
}

/** Without a need, a task may read an input before or while another job writes it. */
function warnOfMissingNeeds(
  { jobs, jobGraph, outputIndex }: TaskGraph,
  job: JobTasks,
  report: Report,
): void {
  const settled = new Set([job.name, ...job.job.needs.map((need) => need.job)]);
  let related: Set<string> | undefined;
  function isRelated(name: string): boolean {
    related ??= new Set([
      ...jobGraph.withAncestors([job.name]),
      ...jobGraph.withDescendants([job.name]),
    ]);
    return related.has(name);
  }
  // With more tasks than there are jobs, it is quicker to look at the jobs first.
  const isSuspect = ({ name, hasOutputs }: JobTasks): boolean => hasOutputs && !isRelated(name);
  if (job.count > jobs.length && !jobs.some(isSuspect)) return;

  const seen = new WeakSet<TaskFile[]>();
  for (const task of job.taskIndex.tasksFrom(0, job.count)) {
    for (const [entry, files] of job.inputLists(task).entries()) {
      if (seen.has(files)) continue;
      if (files.length > 1) seen.add(files);
      for (const file of files) {
        const path = file.literal ?? file.path;
        const owner = outputIndex.ownerOf(path);
        for (const maker of owner ? [owner] : outputIndex.ownersUnder(path)) {
          const { name } = maker.job;
          if (settled.has(name)) continue;
          settled.add(name);
          if (isRelated(name)) continue;
          const what = owner ? "is made by" : `holds ${maker.path}, which is made by`;
          report(
            inputPathAt(job.job, entry),
            `the input ${path} ${what} ${idOf(maker)}, but "${job.name}" does not need "${name}"`,
            `The two may run at the same time. Add "needs: ${name}".`,
            "warning",
          );
        }
      }
    }
  }
}

/** In bash, `$name` is only the first element of an array, and the others are silently lost. */
function warnOfArraysUsedAsText(job: JobTasks, report: Report): void {
  const tasks = job.taskIndex.tasksFrom(0, job.count);
  if (tasks.length === 0) return;
  const { run, setup } = job.job;
  for (const [index, { name, isArray }] of job.namedFiles(tasks[0]!).entries()) {
    const asText = new RegExp(`\\$${name}\\b|\\$\\{${name}\\}`);
    const script = [setup, run].find((script) => script && asText.test(script.text));
    if (!isArray || !script) continue;
    const several = tasks.find((task) => {
      const { choices } = job.namedFiles(task)[index]!;
      return (choices.find((files) => files.length > 0)?.length ?? 0) > 1;
    });
    if (several === undefined) continue;
    report(
      script.at,
      `"${name}" has several files in ${job.taskIndex.id(several)}, and $${name} is only the first`,
      `Write "\${${name}[@]}" for all of them, or "\${${name}[0]}" for the first.`,
      "warning",
    );
  }
}

/** A name for the output of a skipped task is empty, and many programs then read no data at all. */
function warnOfSkippedMakers({ byName }: TaskGraph, job: JobTasks, report: Report): void {
  const { run, setup, inputEntries = [] } = job.job;
  for (const [entry, { at, name, choices }] of inputEntries.entries()) {
    const last = choices.at(-1)?.[0];
    if (name === undefined || !last || !isReference(last)) continue;
    const maker = byName.get(last.job);
    if (!maker || maker === job || (maker.count > 0 && !maker.taskIndex.excluded)) continue;
    const testsForEmpty = new RegExp(`\\$\\{${name}:?[-+?]|(-[nz]|\\[) "?\\$\\{?${name}\\b`);
    if (testsForEmpty.test(`${setup?.text}\n${run.text}`)) continue;
    const task = job.taskIndex
      .tasksFrom(0, job.count)
      .find((each) => job.inputLists(each)[entry]!.length === 0);
    if (task === undefined) continue;
    // An empty array is the right value for a gather over a step that is switched off.
    if (job.namedFiles(task).find((named) => named.name === name)?.isArray !== false) continue;
    report(
      at,
      `$${name} is empty in ${job.taskIndex.id(task)}, since "${maker.name}" is skipped for it`,
      `Name a file to use instead: ${name}: { first: ["\${${last.job}.${last.output}}", OTHER] }`,
      "warning",
    );
  }
}
