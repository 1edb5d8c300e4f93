// Refuses a submit that would lose a user's file, or call a missing or unfit file a result.
import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { problemAt } from "../pipeline/diagnostics.js";
import { varTextsOf, withoutAllPrefix } from "../pipeline/references.js";
import type { Analysis } from "../rerun/analysis.js";
import { finalTaskTest } from "../rerun/intermediates.js";
import type { LaterOutput, LaterRead } from "../rerun/later-outputs.js";
import type { LeftoverRead } from "../rerun/leftover-readers.js";
import type { Leftovers } from "../rerun/leftovers.js";
import type { FileInTheWay, OldOutputs } from "../rerun/old-outputs.js";
import { lastingOutputs } from "../rerun/outdated.js";
import { readerTest } from "../rerun/temp-files.js";
import type { TaskRef } from "../status/task-states.js";
import { RunHistory } from "../store/history.js";
import { attemptsIn, wasCancelled } from "../store/model.js";
import { readOutputs } from "../store/outputs-file.js";
import { RunPaths } from "../store/paths.js";
import { ENDED, Records } from "../store/records.js";
import { groupBy } from "../system/collections.js";
import { errorCode, FlowError, type Problem } from "../system/errors.js";
import { listDir } from "../system/files.js";
import { commandLine } from "../system/quote.js";
import { withoutEscapes } from "../tasks/patterns.js";
import { forEachTask, type JobTasks } from "../tasks/task-graph.js";
import { runsIn } from "./locate.js";

const MAX_NAMED = 5;

/** A reason not to run some tasks. `tasks` are their numbers. */
export interface Refusal {
  tasks: number[];
  problem: Problem;
}

export function outputRefusals(
  analysis: Analysis,
  leftovers: Leftovers,
  old: OldOutputs,
): Refusal[] {
  const refused = old.inTheWay.filter(
    (file) => file.kind !== "added" && !mayOverwrite(analysis, file),
  );
  const byCause = groupBy(refused, ({ job, kind }) => `${kind} ${job.name}`);
  return [
    ...[...byCause.values()].map((files) => filesInTheWay(analysis, files)),
    ...outputsOfOtherRuns(analysis),
    ...acceptedWithoutOutputs(analysis),
    ...acceptedOverRandomValues(analysis, leftovers),
  ];
}

/** The submit that deferred a job speaks for the command that expands it. */
function mayOverwrite({ request, run }: Analysis, { job, kind }: FileInTheWay): boolean {
  const { header } = run.history;
  // A file that --accept-existing cannot take, as when a parent must run, is made again.
  if (request.acceptExisting && kind === "foreign") return true;
  return request.overwrite === true || (header?.overwrite?.includes(job.name) ?? false);
}

/** `files` are of one job and one kind. */
function filesInTheWay(analysis: Analysis, files: FileInTheWay[]): Refusal {
  const { tasks, states } = analysis;
  const { job, kind } = files[0]!;
  const numbers = [...new Set(files.map(({ task }) => job.offset + task))];
  const ids = numbers.map((number) => job.taskIndex.id(number - job.offset));
  const paths = named(files.map(({ path }) => path));
  const [it, has] = files.length === 1 ? ["it", "has"] : ["them", "have"];
  const message =
    kind === "changed"
      ? `${paths} ${has} changed since ${named(ids)} made ${it}`
      : `${named(ids)} would write over ${paths}, which this run has no record of making`;
  const areNew = kind === "foreign" && numbers.every((number) => states[number] === "new");
  const selectors = ids.length > MAX_NAMED ? ["TASK"] : ids;
  const accept = areNew ? ["--accept-existing"] : selectors.flatMap((id) => ["--accept", id]);
  const hint =
    `Take ${it} as the result: ${command(analysis, "submit", ...accept)}\n` +
    `Set ${it} aside and run:  ${command(analysis, "submit", "--overwrite")}` +
    (kind === "changed"
      ? `\nIf another job is meant to change ${it}, list ${it} in the "ignore" of both jobs.`
      : renamedRunHint(analysis));
  return { tasks: numbers, problem: problemAt(tasks.pipeline, outputsAt(job), message, hint) };
}

/** A run is named after its pipeline file, so a renamed file starts a new one. */
function renamedRunHint(analysis: Analysis): string {
  const { paths, history } = analysis.run;
  const earlier = (history.header ? [] : runsIn(paths.workdir)).find(
    ({ file }) => file !== "" && !existsSync(resolve(paths.workdir, file)),
  );
  if (!earlier) return "";
  const adopt = command(analysis, "submit", "--name", earlier.name, "--adopt");
  return `\nIf this file was ${earlier.file}, go on with its run: ${adopt}`;
}

/** What a submit says of the files that its tasks will set aside, and that are not theirs. */
export function keptFilesNotes(analysis: Analysis, { inTheWay }: OldOutputs): string[] {
  const kept = inTheWay.filter((file) => file.kind === "added" || mayOverwrite(analysis, file));
  return [...groupBy(kept, ({ job }) => job)].map(([job, files]) => {
    const what = named(files.map(({ path }) => path));
    const it = files.length === 1 ? "it" : "them";
    return `"${job.name}" will set aside ${what}, and flow keeps ${it} until: flow clean --set-aside`;
  });
}

export function laterOutputNotes(later: LaterOutput[]): string[] {
  return [...groupBy(later, ({ reader }) => reader.job)].map(([job, own]) => {
    const what = named(own.map(({ path }) => path));
    const through = withoutEscapes(own[0]!.glob);
    return `"${job.name}" would read the old ${what} through ${through}, so the submit sets ${own.length === 1 ? "it" : "them"} aside`;
  });
}

/** Two runs that start at once find no file in their way, and each would take the other's for its own. */
function outputsOfOtherRuns(analysis: Analysis): Refusal[] {
  const { run, tasks, reasons, states, request } = analysis;
  const hasOutputs = [...reasons.countByJob.keys()].some((job) => job.hasOutputs);
  if (!hasOutputs || request.overwrite) return [];
  const names = listDir(dirname(run.paths.folder));
  return names
    .filter((name) => name !== run.paths.name && !name.startsWith("."))
    .flatMap((name) => {
      const shared = outputsUnderWay(new RunPaths(run.paths.workdir, name))
        .flatMap((path) =>
          [tasks.outputIndex.ownerOf(path) ?? [], tasks.outputIndex.ownersUnder(path)].flat(),
        )
        .filter(
          ({ job, task }) => reasons.of[job.offset + task] && states[job.offset + task] === "new",
        )
        .filter(({ job }) => job.job.fresh !== false);
      if (shared.length === 0) return [];
      const { job, task, path } = shared[0]!;
      const message = `${job.taskIndex.id(task)} would write ${path}, as the run "${name}" is about to`;
      const hint =
        "Give each run outputs of its own, or stop that one: " +
        commandLine(["flow", "cancel", "--name", name]);
      const problem = problemAt(tasks.pipeline, outputsAt(job), message, hint);
      return { tasks: shared.map((each) => each.job.offset + each.task), problem };
    });
}

/** By its records alone, since another run may be on another scheduler. */
function outputsUnderWay(paths: RunPaths): string[] {
  try {
    const records = new Records(paths);
    const open = new RunHistory(paths).currentArrays.filter(
      (array) => array.kind === "tasks" && !array.leftQueue && !array.belongsToOriginal,
    );
    return [...groupBy(open, ({ step }) => step)].flatMap(([step, arrays]) => {
      const unfinished = arrays
        .flatMap(attemptsIn)
        .filter((attempt) => !(records.flags(attempt) & ENDED) && !wasCancelled(attempt));
      if (unfinished.length === 0) return [];
      const outputs = readOutputs(paths, step.number);
      return unfinished.flatMap(
        ({ array, index }) => outputs.get(array.firstSlot)?.paths[index] ?? [],
      );
    });
  } catch (error) {
    // A run that is damaged or private is its owner's concern.
    if (error instanceof FlowError || errorCode(error)) return [];
    throw error;
  }
}

export function leftoverRefusals(analysis: Analysis, reads: LeftoverRead[]): Refusal[] {
  return [...groupBy(reads, ({ job }) => job)].map(([job, own]) => {
    const { leftover, through } = own[0]!;
    const ids = named(own.map(({ task }) => job.taskIndex.id(task)));
    const why = leftover.number === undefined ? "which no longer makes it" : "which is not done";
    const message =
      `${ids} would read ${leftover.path} through ${withoutEscapes(through)}, ` +
      `and it is left over from ${leftover.taskId}, ${why}`;
    const hint = `Set such files aside with: ${command(analysis, "clean", "--leftovers")}`;
    const problem = problemAt(analysis.tasks.pipeline, job.job.run.at, message, hint);
    return { tasks: own.map(({ task }) => job.offset + task), problem };
  });
}

export function laterReadRefusals({ tasks }: Analysis, reads: LaterRead[]): Refusal[] {
  return [...groupBy(reads, ({ reader }) => reader.job)].map(([job, own]) => {
    const { reader, path, glob, taskId } = own[0]!;
    const message =
      `${job.taskIndex.id(reader.task)} would read ${path} through ${withoutEscapes(glob)}, ` +
      `though ${taskId} makes that file after it`;
    const hint = 'Narrow the pattern. If the script may find that file, list it in "ignore".';
    const problem = problemAt(tasks.pipeline, job.job.run.at, message, hint);
    return { tasks: own.map((each) => job.offset + each.reader.task), problem };
  });
}

/** An intermediate file may be missing, as long as nothing is left to read it. */
function acceptedWithoutOutputs(analysis: Analysis): Refusal[] {
  const { tasks, files, states, reasons, request } = analysis;
  const lacking = acceptedTasks(analysis).filter(
    ({ job, task }) => files.missing(job.outputs(task)) !== undefined,
  );
  if (lacking.length === 0) return [];
  const isLeft = (number: number): boolean =>
    !request.accept![number] && (states[number] !== "done" || reasons.of[number] !== undefined);
  const readerOf = readerTest(analysis, lacking, isLeft);
  const isFinal = finalTaskTest(tasks);
  const wanted = lacking.flatMap(({ job, task }) => {
    const results = isFinal(job, task) ? lastingOutputs(analysis, job, task) : [];
    for (const path of job.outputs(task).filter((output) => !files.exists(output))) {
      const reader = readerOf({ job, task }, path);
      if (reader || results.includes(path)) return { job, task, path, reader };
    }
    return [];
  });
  return [...groupBy(wanted, ({ job }) => job)].map(([job, cases]) => {
    const { task, path, reader } = cases[0]!;
    const others = cases.length > 1 ? ` (and ${cases.length - 1} more)` : "";
    const why = reader ? `, and ${reader} is still to read it` : "";
    const message = `--accept: ${job.taskIndex.id(task)}${others} has no ${path}${why}`;
    const hint =
      "Put the file there, or accept only the other tasks. " +
      "--accept-existing takes just the new tasks whose outputs exist.";
    const problem = problemAt(tasks.pipeline, outputsAt(job), message, hint);
    return { tasks: cases.map((each) => job.offset + each.task), problem };
  });
}

/** Each run draws its own random values, so a file from elsewhere was made with others. */
function acceptedOverRandomValues(analysis: Analysis, leftovers: Leftovers): Refusal[] {
  const { tasks, request } = analysis;
  const random = request.acceptExisting ? randomVariables(analysis) : [];
  if (random.length === 0) return [];
  const isFromElsewhere = ({ job, task }: TaskRef): boolean =>
    !request.acceptNamed?.[job.offset + task] &&
    job.outputs(task).some((output) => leftovers.formerAt(output).length === 0);
  const byJob = groupBy(acceptedTasks(analysis).filter(isFromElsewhere), ({ job }) => job);
  return [...byJob].flatMap(([job, own]) => {
    const { constants, names } = job.fingerprint.recipe;
    const columns = job.rows ? job.rows(own[0]!.task).split("\n", 1)[0]!.split("\t") : [];
    const used = [...Object.keys(constants), ...names, ...job.taskIndex.each, ...columns];
    const name = used.map(withoutAllPrefix).find((each) => random.includes(each));
    if (!name) return [];
    const message =
      `--accept-existing: the outputs of "${job.name}" were not made with ` +
      `the random values that this run has drawn for "${name}"`;
    const hint =
      `Make them again:  ${command(analysis, "submit", "--overwrite")}\n` +
      `Take them anyway: ${command(analysis, "submit", "--accept-existing", "--accept", job.name)}`;
    const problem = problemAt(tasks.pipeline, outputsAt(job), message, hint);
    return { tasks: own.map(({ task }) => job.offset + task), problem };
  });
}

/** The random variables, and those that are made from them. */
function randomVariables({ tasks: { pipeline } }: Analysis): string[] {
  const random = new Set<string>();
  for (let size = -1; size < random.size; ) {
    size = random.size;
    for (const source of pipeline.sources) {
      const uses = varTextsOf(source).flatMap(({ names }) => names.map(withoutAllPrefix));
      if (source.kind === "random" || uses.some((name) => random.has(name)))
        random.add(source.name);
    }
  }
  return [...random];
}

function acceptedTasks({ tasks, request: { accept } }: Analysis): TaskRef[] {
  const found: TaskRef[] = [];
  for (const job of accept ? tasks.jobs.filter(({ hasOutputs }) => hasOutputs) : []) {
    forEachTask(job, (task) => {
      if (accept![job.offset + task]) found.push({ job, task });
    });
  }
  return found;
}

/** A way out, as the user can paste it. */
function command({ request }: Analysis, verb: "submit" | "clean", ...more: string[]): string {
  const same = request.sameRun?.[verb] ?? [];
  // To accept a task and to run it again contradict each other.
  const accepts = more.some((word) => word.startsWith("--accept"));
  const kept = same.filter(
    (word, n) => !accepts || (word !== "--from" && same[n - 1] !== "--from"),
  );
  return commandLine(["flow", verb, ...kept, ...more]);
}

function outputsAt({ job }: JobTasks): number {
  return job.outputs[0]?.at ?? job.at;
}

export function named(names: string[]): string {
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  return names.slice(0, MAX_NAMED).join(", ") + more;
}
