// Writes the parts of a row that come from a task's values: variables, paths and patterns.
import type { VarText } from "../pipeline/model.js";
import { quote } from "../system/quote.js";
import { fitsEnvironment, type PerTask } from "../tasks/scope.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { NamedFileRows } from "./named-files.js";

/** Where the rows of a job keep what is too long for a table. */
export interface FileStore {
  /** Writes a file near the attempt being written, and returns its path from the step's folder. */
  put(text: string, extension?: string): string;
  /** The step's folder, as a full path, since `setup` may change directory. */
  folder: string;
  /** The bash variable that holds that path instead, if it is not known yet. */
  folderVariable?: string;
  /** Where an upstream task's records will be, or `=state` for one that has ended. */
  address(job: JobTasks, task: number): string;
}

// A longer text goes to a file of its own, since a wrapper reads 200 rows to find one, and an
// argument holds 128 KiB at most.
const LONG_LIST = 2_000;
const LONG_SHARED_LIST = 250;

/** Each part gives one or more commands of a row. */
export function valueParts(tasks: JobTasks, store: FileStore): PerTask<string>[] {
  const { job, scope } = tasks;
  const parts: PerTask<string>[] = [];
  const array = (name: string, wanted: unknown[], words: PerTask<string[]>): void => {
    if (wanted.length > 0) parts.push((task) => arrayAssignment(`row_${name}`, words(task)));
  };
  const vars = tasks.exported.map((name) => [name, scope.value(name)] as const);
  const env = job.env.map(([name, varText]) => [name, scope.text(varText)] as const);
  array("vars", vars, (task) =>
    vars.map(([name, value]) => `${name}=${value(task)}`).filter(fitsEnvironment),
  );
  array("env", env, (task) => env.map(([name, value]) => `${name}=${value(task)}`));
  array("outputs", job.outputs, tasks.outputs);
  if (job.fresh !== false) array("keep", job.keep ?? [], tasks.keep);
  for (const key of ["pass", "fail"] as const) {
    const patterns = job[key].map((varText) =>
      scope.text(varText, isOneVariable(varText) ? undefined : escapePattern),
    );
    array(key, patterns, (task) => patterns.map((pattern) => pattern(task)).filter(Boolean));
  }
  if (job.container) {
    const image = scope.text(job.container);
    parts.push((task) => `row_image=${quote(image(task).replace(/^-/, "./-"))}`);
  }
  if (tasks.lists.length > 0) parts.push(listsPart(tasks, store));
  if (tasks.exported.some((name) => scope.hasLongValue(name)))
    parts.push(longValuesPart(tasks, store));
  if (tasks.namedFiles.length > 0 || tasks.getsValuesFile) parts.push(namedFilesPart(tasks, store));
  if (tasks.rows) parts.push(rowsPart(tasks.rows, store));
  return parts;
}

/** A command that runs this bash from a file. */
export function sourceCommand(store: FileStore, text: string): string {
  const path = store.put(text);
  if (store.folderVariable) return `. "$${store.folderVariable}"/${quote(path)}`;
  return `. ${quote(`${store.folder}/${path}`)}`;
}

export function arrayAssignment(name: string, words: string[]): string {
  return `${name}=(${words.map(quote).join(" ")})`;
}

/** An array for the task's own shell. task.sh says why that must know of an empty one. */
function taskArray(name: string, words: string[]): string {
  return words.length === 0 ? `${name}=() __flow_empty=1` : arrayAssignment(name, words);
}

/** Turns lists into bash. A long list that a second task has too is written once, to a file. */
export function sharing<T>(store: FileStore, write: (list: T[]) => string): (list: T[]) => string {
  const seen = new WeakMap<T[], string | undefined>();
  return (list) => {
    const known = seen.get(list);
    if (known) return known;
    const text = write(list);
    if (text.length <= LONG_SHARED_LIST) return text;
    const goesToFile = seen.has(list) || text.length > LONG_LIST * 4;
    seen.set(list, goesToFile ? sourceCommand(store, text) : undefined);
    return seen.get(list) ?? text;
  };
}

/** The `all_NAME` arrays. */
function listsPart({ lists, scope }: JobTasks, store: FileStore): PerTask<string> {
  const arrays = lists.map((name) =>
    scope.all(name, (values, shared) => {
      const text = taskArray(name, values);
      const isLong = text.length > (shared ? LONG_SHARED_LIST : LONG_LIST);
      return `${isLong ? sourceCommand(store, text) : text}; `;
    }),
  );
  return (task) => `row_lists=${quote(arrays.map((array) => array(task)).join(""))}`;
}

/** A value that is too long for the environment is a variable of the script's own shell. */
function longValuesPart({ exported, scope }: JobTasks, store: FileStore): PerTask<string> {
  const commands = new Map<string, string>();
  return (task) => {
    let text = "";
    for (const name of exported) {
      const value = scope.value(name)(task);
      const entry = `${name}=${value}`;
      if (fitsEnvironment(entry)) continue;
      if (!commands.has(entry)) {
        commands.set(entry, sourceCommand(store, `unset -v ${name}; ${name}=${quote(value)}`));
      }
      text += `${commands.get(entry)} || exit; `;
    }
    return `row_lists+=${quote(text)}`;
  };
}

function namedFilesPart(tasks: JobTasks, store: FileStore): PerTask<string> {
  const rows = new NamedFileRows(tasks, {
    sharing: (write) => sharing(store, write),
    address: (job, task) => store.address(job, task),
  });
  return (task) => rows.commands(task);
}

/** `$FLOW_ROWS`. The wrapper writes a short text to a file itself, for as long as the task runs. */
function rowsPart(rows: PerTask<string>, store: FileStore): PerTask<string> {
  const files = new Map<string, string | undefined>();
  return (task) => {
    const text = rows(task);
    if (text.length > LONG_SHARED_LIST && !files.get(text)) {
      const goesToFile = files.has(text) || text.length > LONG_LIST;
      files.set(text, goesToFile ? store.put(text, "tsv") : undefined);
    }
    const file = files.get(text);
    return file ? `row_rows_file=${quote(file)}` : `row_has_rows=1 row_rows=${quote(text)}`;
  };
}

/** A column of patterns is taken as patterns. A value inside a pattern is text. */
function isOneVariable({ literals }: VarText): boolean {
  return literals.length === 2 && literals.every((literal) => literal === "");
}

function escapePattern(value: string): string {
  return value.replace(/[\\^$.*+?()[{|]/g, "\\$&");
}
