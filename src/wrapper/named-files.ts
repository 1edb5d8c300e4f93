// Writes the bash that gives a script its named inputs and outputs.
import { quote } from "../system/quote.js";
import type { TaskFile } from "../tasks/files.js";

interface NamedFiles {
  name: string;
  isArray: boolean;
  choices: TaskFile[][];
}

/**
 * The files of a name, if they are known at submit. They are not if a pattern or a parent that may
 * fail has a say.
 */
export function knownFiles({ choices }: NamedFiles): TaskFile[] | undefined {
  const files = choices.find((choice) => choice.length > 0) ?? NO_FILES;
  if (!certain.has(files)) {
    certain.set(files, !files.some((file) => file.isPattern || file.onlyIfDone));
  }
  return certain.get(files) ? files : undefined;
}

const NO_FILES: TaskFile[] = [];
/** Many tasks may share one long list, which is then gone through once. */
const certain = new WeakMap<TaskFile[], boolean>();

/** The calls of named-files.sh that add these files to a name's list. */
export function addCalls(files: TaskFile[]): string {
  const calls = files.map(({ path, isPattern, onlyIfDone }) => {
    const call = `${isPattern ? "add_matches" : "add_files"} ${quote(path)}; `;
    if (!onlyIfDone) return call;
    return `add_if_done ${quote(onlyIfDone.job.taskIndex.id(onlyIfDone.task))} ${call}`;
  });
  return calls.join("");
}

/** The calls that set a name to the first of its choices that gives any file. */
export function nameCalls(named: NamedFiles, add: (files: TaskFile[]) => string): string {
  const choices = named.choices.map((files) => `{ ${add(files)}has_files; }`);
  return `${choices.join(" || ")}; ${named.isArray ? "name_array" : "name_text"} ${named.name}; `;
}
