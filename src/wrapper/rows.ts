// Writes the lines of bash that tell the wrapper what to run. Every value goes through `quote` and
// is only ever assigned. A variable that a row does not name is unset.
import { basename, resolve } from "node:path";
import type { Resources } from "../pipeline/model.js";
import { FOLLOW_UP } from "../store/model.js";
import { quote } from "../system/quote.js";
import { isSecretName, secretValues } from "../system/secrets.js";
import { activatedSetup } from "../tasks/conda.js";
import type { PerTask } from "../tasks/scope.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { type FileStore, sourceCommand, valueParts } from "./value-parts.js";

/** A longer script goes to a file of its own, since an argument holds 128 KiB at most. */
const LONG_SCRIPT = 32_000;
/** A dependency on this many tasks is checked once for all the attempts that share it. */
const SHARED_FROM = 8;

export interface Store extends FileStore {
  workdir: string;
  /** The site's `scratch`. */
  scratch?: string;
  /** The site's `conda-dir`. */
  condaDir?: string;
  /** Set for `flow shell`, which writes no log and runs the task whatever became of its needs. */
  isStandAlone?: boolean;
  /** Where an upstream task's records will be, or `=state` for one that has ended. */
  address(job: JobTasks, task: number): string;
}

/** Row variables by their names less `row_`. One that is undefined stays unset. */
export type Fields = Record<string, string | number | string[] | undefined>;

export function fieldAssignments(fields: Fields): string[] {
  return Object.entries(fields).flatMap(([name, value]) => {
    if (value === undefined) return [];
    const word = Array.isArray(value) ? `(${value.map(quote).join(" ")})` : quote(String(value));
    return `row_${name}=${word}`;
  });
}

function assignments(fields: Fields): string {
  return fieldAssignments(fields).join(" ");
}

export function resourceFields({ cpus = 1, memoryMb, seconds, gpus }: Resources): Fields {
  return { cpus, memory: memoryMb, seconds, gpus: gpus?.count || undefined };
}

/** What the attempts of one array share, apart from their job. */
export interface ArraySettings {
  firstSlot: number;
  /** The start of each log's path, from the state folder. */
  logs: string;
  /** Lets the wrapper turn away a job of an earlier run that had the same folder. */
  token?: string;
  /** What one task asks for. */
  resources: Resources;
  /** The time that the scheduler is asked for, which for a pack is more than one task's. */
  allocationSeconds?: number;
  /** The step whose `environment.sh` the tasks get. */
  environmentStep: number;
  /** Seconds to wait for a parent's record that the file system does not show yet. */
  latencyWait: number;
  /** The wrapper lifts the dependency of the elements that waited only for its attempt. */
  lifts?: boolean;
  /** The record paths of the follow-ups that may still retry a parent. */
  followUps: string[];
}

/** The line that an array's rows share. A follow-up or a relay has no `job`. */
export function arrayLine(array: ArraySettings, job?: JobRows): string {
  const own = assignments({
    first_slot: array.firstSlot,
    logs: array.logs,
    token: array.token,
    allocation_seconds: array.allocationSeconds,
    ...resourceFields(array.resources),
    environment_step: array.environmentStep,
    latency_wait: array.latencyWait,
    lifts: array.lifts ? 1 : undefined,
    follow_ups: array.followUps,
  });
  return job ? `${own} ${assignments(job.fields)}` : own;
}

/** The only row of a follow-up or a relay. */
export function helperRow(helper: { job: string; id: string; script: string }): string {
  const { job, id, script } = helper;
  return assignments({ job, id, script, restartable: id === FOLLOW_UP ? 1 : undefined });
}

/** Where the count of a task that has had attempts before stands. */
export interface AttemptCounts {
  attempt: number;
  retriesLeft: number;
}

/** Writes one job's rows. */
export class JobRows {
  /** The part of an array's line that comes from the job. */
  readonly fields: Fields;
  readonly #job: JobTasks;
  readonly #writers: PerTask<string>[] = [];

  /** `values` is the same job under `resubmit --set`, and the number that each task has in it. */
  constructor(job: JobTasks, store: Store, values: { job: JobTasks; task: PerTask<number> }) {
    this.#job = job;
    const { run, retry, fresh, scratch, versions, warn, graceSeconds } = job.job;
    const script = (text: string): string =>
      text.length > LONG_SCRIPT ? sourceCommand(store, text) : text.replace(/\n$/, "");
    const columns = upstreamColumns(job);
    this.fields = {
      job: job.name,
      setup: script(activatedSetup(values.job, store)),
      // With a command, the script is there only to be shown in the log.
      script: run.interpreter ? run.text.slice(0, LONG_SCRIPT).trimEnd() : script(run.text),
      command: run.interpreter && interpreterCommand(run.interpreter, run.text, store),
      retries: retry?.times ?? 0,
      retry_on: retry?.for.join(" "),
      fresh: job.hasOutputs && fresh !== false ? 1 : undefined,
      pipeline_folder: resolve(store.workdir, job.folder),
      scratch: scratch ? 1 : undefined,
      scratch_parent: scratch ? store.scratch : undefined,
      versions: versions && script(versions.text),
      warn_signal: warn?.signal,
      warn_before: warn?.beforeSeconds,
      warn_exit_zero_is_done: warn?.exitZeroIsDone ? 1 : undefined,
      grace: graceSeconds,
      secret_names: job.exported.filter(isSecretName).join(" ") || undefined,
      unset: job.unset,
      columns: ["id", "state", ...columns].join("\t"),
    };
    const secrets = store.isStandAlone ? [] : secretsPart(values.job);
    for (const part of [...valueParts(values.job, store), ...secrets])
      this.#writers.push((task) => part(values.task(task)));
    if (job.job.needs.length === 0 && !job.serialPosition) return;
    const need = memoizeShared((dependency) => {
      const call = needCall(dependency, columns, store);
      const isShared = dependency.shared && dependency.tasks.length >= SHARED_FROM;
      const check = isShared ? `require_shared ${store.put(`${call}\n`)}` : call;
      return dependency.implied ? `unlisted ${check}` : check;
    });
    this.#writers.push(
      (task) => `row_needs=${quote(job.dependencies(task).map(need).join(" && ") || ":")}`,
    );
  }

  /** A task's first attempt needs no `counts`. */
  attemptRow(task: number, counts?: AttemptCounts): string {
    return this.commands(task, counts).join(" && ");
  }

  /** The commands that make up a row. */
  commands(task: number, counts?: AttemptCounts): string[] {
    let first = `row_id=${quote(this.#job.taskIndex.id(task))}`;
    if (counts) first += ` row_attempt=${counts.attempt} row_retries=${counts.retriesLeft}`;
    const commands = [first];
    for (const part of this.#writers) commands.push(part(task));
    return commands;
  }
}

/** The values that a log's header hides, also where another variable was built from one. */
function secretsPart({ scope }: JobTasks): PerTask<string>[] {
  const names = scope.names().filter((name) => isSecretName(name) && scope.hasOneValue(name));
  if (names.length === 0) return [];
  const readers = names.map((name) => [name, scope.value(name)] as const);
  return [
    (task) => {
      const secrets = secretValues(readers.map(([name, value]) => [name, value(task)]));
      return assignments({ secrets });
    },
  ];
}

/** The `each` variables of all the jobs whose tasks this job may wait for. */
function upstreamColumns(job: JobTasks): string[] {
  const jobs = new Set(job.parents);
  for (const parent of jobs)
    if (parent.taskIndex.excluded) for (const above of parent.parents) jobs.add(above);
  return [
    ...new Set(
      [...jobs, ...(job.serialPosition ? [job] : [])].flatMap(({ taskIndex }) => taskIndex.each),
    ),
  ];
}

const TSV_ESCAPES: Record<string, string> = { "\t": "\\t", "\n": "\\n", "\r": "\\r" };

function tsvCell(value: string): string {
  return value.replace(/[\t\n\r]/g, (found) => TSV_ESCAPES[found]!);
}

function needCall({ job, tasks, minDone }: Dependency, columns: string[], store: Store): string {
  const places = columns.map((name) => job.taskIndex.each.indexOf(name));
  let call = `require_done ${store.isStandAlone ? 0 : minDone}`;
  for (const task of tasks) {
    let cells = "";
    for (const nth of places)
      cells += `\t${nth < 0 ? "" : tsvCell(job.taskIndex.value(task, nth))}`;
    call += ` ${store.address(job, task)} ${quote(job.taskIndex.id(task))} ${quote(cells)}`;
  }
  return call;
}

/** Some programs go by a file's extension, and others show it in their messages. */
const EXTENSIONS: [program: RegExp, extension: string][] = [
  [/^(python|pypy|uv$)/, "py"],
  [/^Rscript$/, "R"],
  [/^perl/, "pl"],
  [/^julia$/, "jl"],
  [/^ruby/, "rb"],
  [/^(node|deno|bun)$/, "js"],
];

/**
 * The bash command that runs a `#!` script, where `interpreter` is the rest of that line.
 * The program is named in the command, and not left to
 * the kernel, so that the file system need not allow running files and each option is a word.
 */
function interpreterCommand(interpreter: string, text: string, store: FileStore): string {
  // `env -S` splits its argument itself, and knows quotes.
  const [, env, rest] = /^(\S*env)\s+(-S.*)$/.exec(interpreter.trim()) ?? [];
  const words = env ? [env, rest!] : interpreter.trim().split(/\s+/);
  const programs = interpreter.split(/\s+/).map((word) => basename(word));
  const extension = EXTENSIONS.find(([program]) =>
    programs.some((name) => program.test(name)),
  )?.[1];
  const path = store.put(text, extension ?? "script");
  const file = store.folderVariable
    ? `"$${store.folderVariable}"/${quote(path)}`
    : quote(`${store.folder}/${path}`);
  // Python looks for modules beside the script, which to its writer stands in the work directory.
  const modules = extension === "py" ? 'PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" ' : "";
  return `${modules}${words.map(quote).join(" ")} ${file}`;
}
