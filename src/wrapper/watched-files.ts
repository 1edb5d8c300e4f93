// Writes the part of a row that tells inputs.sh and stamps.sh which files to check and to stamp.
import { posix } from "node:path";
import type { FileContext } from "../files/manifest.js";
import { MAX_SHORT_LIST, mayBeMissing, type NamedFile, watchOf } from "../files/watched.js";
import { changedDuring } from "../files/written.js";
import { quote } from "../system/quote.js";
import type { TaskFile } from "../tasks/files.js";
import { compilePattern, escapeValue } from "../tasks/patterns.js";
import type { PerTask } from "../tasks/scope.js";
import { type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import { arrayAssignment, type FileStore, sharing } from "./value-parts.js";

/**
 * Gives text to add to the array's line, and to each row. `values` is the same job under `resubmit --set`, and the number that each task has in it.
 */
export function watchedFilesWriter(
  context: FileContext,
  job: JobTasks,
  values: { job: JobTasks; task: PerTask<number> },
  store: FileStore,
): { shared: string; of: PerTask<string> } {
  const { atSubmit } = watchOf(context, job);
  const watch = watchOf(context, values.job);
  const inputs = sharing(store, inputAssignments);
  const longNamed = sharing(store, (files: NamedFile[]) => add("row_named", pathsOf(files)));
  const folders = sharing(store, (paths: string[]) => add("row_parent_folders", paths));
  const foldersOf = memoizeShared(({ job: parent, tasks }) => outputFolders(parent, tasks));
  const hasParentOutputs = job.parents.some(({ hasOutputs }) => hasOutputs) || job.serialPosition;

  function of(ownTask: number): string {
    const task = values.task(ownTask);
    const parts = values.job.hasInputs ? values.job.inputParts(task) : [];
    const named = watch.named(task);
    const unstamped = pathsOf(named.short).filter((path) => !atSubmit.paths.has(path));
    const commands = parts.filter((part) => part.length <= MAX_SHORT_LIST).map(inputs);
    commands.push(add("row_named", unstamped), add("row_one_of", oneOf(values.job, parts)));
    // Each long list comes after the short ones, and the row notes where it starts.
    for (const part of parts.filter(({ length }) => length > MAX_SHORT_LIST)) {
      commands.push("row_input_starts+=(${#row_inputs[@]})", inputs(part));
    }
    for (const list of named.long.filter(({ length }) => length > 0)) {
      commands.push("row_named_starts+=(${#row_named[@]})", longNamed(list));
    }
    for (const dependency of hasParentOutputs ? job.dependencies(ownTask) : []) {
      commands.push(folders(foldersOf(dependency)));
    }
    if (job.job.ignore?.length) commands.push(add("row_ignored", watch.ignored(task)));
    if (job.job.keep?.length) commands.push(...checkpointKeyParts(context, job, ownTask));
    return commands.map((command) => command && ` && ${command}`).join("");
  }
  const stamped = add("row_stamped", [...atSubmit.paths]);
  return { shared: stamped && ` ${stamped}`, of };
}

/** What the key of a checkpoint takes in beside the files, and which named files it leaves out. */
function checkpointKeyParts(context: FileContext, job: JobTasks, task: number): string[] {
  const watch = watchOf(context, job);
  const attempt = context.latest.of(job.offset + task);
  const written = [
    ...pathsOf(watch.named(task).short.filter(({ looksWritten }) => looksWritten)),
    ...[...job.writtenPaths.shared, ...job.writtenPaths.of(task)].map(({ path }) => path),
    ...(attempt ? changedDuring(context, { job, task, attempt }) : []),
  ];
  const variables = Object.entries(watch.variables()).filter(
    ([name]) => !job.job.ignoreVariables?.includes(name),
  );
  return [add("row_written", written), `row_inherited=${quote(variables.join(" "))}`];
}

/**
 * In a `first` with a pattern, any one choice may be missing. This gives a pattern for each such
 * entry, which matches if any of its choices is there.
 */
function oneOf({ job }: JobTasks, parts: TaskFile[][]): string[] {
  return (job.inputEntries ?? []).flatMap(({ choices }) => {
    const written = choices.length > 1 ? choices.flat() : [];
    if (written.length === 0 || written.some(({ optional }) => optional)) return [];
    const files = parts.filter(([file]) => written.some(({ at }) => at === file?.at)).flat();
    if (!files.some(({ isPattern }) => isPattern) || files.at(-1)!.onlyIfDone) return [];
    const patterns = files.map(({ path, isPattern }) =>
      isPattern ? path : compilePattern(escapeValue(path)),
    );
    return patterns.join(" | ");
  });
}

function inputAssignments(files: TaskFile[]): string {
  const patterns = files.filter(({ isPattern }) => isPattern);
  const paths = files.filter(({ isPattern }) => !isPattern);
  const optional = files.filter(mayBeMissing);
  const assignments = [
    add("row_inputs", pathsOf(paths)),
    add("row_input_patterns", pathsOf(patterns)),
    add("row_optional", pathsOf(optional)),
  ];
  return assignments.filter(Boolean).join(" ");
}

/** The folders that hold these tasks' outputs, but for the work directory. */
function outputFolders(job: JobTasks, tasks: number[]): string[] {
  const folders = new Set<string>();
  for (const task of job.hasOutputs ? tasks : []) {
    for (const output of job.outputs(task)) {
      // An output that stays in place may be a folder with new files, or a file with a new size.
      folders.add(job.job.fresh === false ? output : posix.dirname(output));
    }
  }
  folders.delete(".");
  return [...folders];
}

/** Empty for an empty list, so that the wrapper can leave out the code for it. */
function add(name: string, words: string[]): string {
  return words.length > 0 ? arrayAssignment(`${name}+`, words) : "";
}

function pathsOf(files: { path: string }[]): string[] {
  return files.map(({ path }) => path);
}
