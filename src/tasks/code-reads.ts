// The files that a job's code reads by a literal name or pattern: its called scripts with their
// imports, and the Python or R in its own text. edges.ts takes needs from them.
import type { Job } from "../pipeline/model.js";
import { bashScriptsOf } from "../pipeline/script.js";
import type { SourceReader } from "./file-cache.js";
import {
  type Code,
  type CodeFile,
  ImportFinder,
  languageOfProgram,
  surroundingsOf,
} from "./imports.js";
import type { ExpandContext } from "./job-tasks.js";
import { globsAmong, mentionsFrom } from "./mentions.js";
import { folderOf } from "./variables.js";

/** A job without any of these runs no such code, and no file need be opened for it. */
const MAY_HAVE_CODE = /\.(sh|bash|py|r|rmd|qmd|jl)\b|\.\/|python|Rscript|julia/i;

interface JobCode {
  files: CodeFile[];
  inline: Code[];
  folders: string[];
}

/**
 * By job. A file of code that several jobs use is left out, since each may run another part of it.
 * The result is frozen with the pipeline, so a follow-up job finds the same needs as the submit.
 */
export function readsOfCode(
  jobs: Job[],
  context: ExpandContext & { reader: SourceReader },
): Map<string, string[]> {
  const { reader } = context;
  const callers = jobs.filter(({ setup, run }) => MAY_HAVE_CODE.test(`${setup?.text} ${run.text}`));
  const code = new Map(reader.isFrozen ? [] : callers.map((job) => [job, codeOf(job, context)]));
  const users = new Map<string, number>();
  for (const { files } of code.values()) {
    for (const path of new Set(files.map((file) => file.path)))
      users.set(path, (users.get(path) ?? 0) + 1);
  }
  function pathsReadBy(job: Job, old: () => string[]): string[] | undefined {
    const { files, inline, folders } = code.get(job)!;
    // A script that has been deleted is no change, so what it read still holds.
    if (files.length + inline.length === 0) return undefined;
    const isOwn = ({ path }: CodeFile): boolean => users.get(path) === 1;
    const own = readBy([...files.filter(isOwn), ...inline], folders);
    // A job keeps its needs when a second job comes to use its code, or it would run again.
    const shared = files.every(isOwn) || old().length === 0 ? [] : readBy(files, folders);
    return [...new Set([...own, ...shared.filter((path) => old().includes(path))])].sort();
  }
  return new Map(
    callers.map((job) => [
      job.name,
      reader.rememberNames(["read by", job.name], (old) => pathsReadBy(job, old)),
    ]),
  );
}

function readBy(code: Code[], folders: string[]): string[] {
  return code
    .flatMap((each) => mentionsFrom(each, folders))
    .filter(
      ({ path, use }) => use === "read" || (use === "unknown" && globsAmong([path]).length > 0),
    )
    .map(({ path }) => path);
}

function codeOf(job: Job, { pipeline, variables: { tables }, workdir }: ExpandContext): JobCode {
  const singleValue = (name: string): string | undefined =>
    tables.get(name)?.scalar ? tables.get(name)!.column(name)[0] : undefined;
  const around = surroundingsOf(job, workdir, folderOf(pipeline, job.run.at), singleValue);
  const finder = new ImportFinder(around);
  const own = bashScriptsOf(job).map(({ script }) => script);
  const files = own.flatMap((script) => finder.ofScript(script));
  const inline: Code[] = own.flatMap((script) => finder.inlineCode(script));
  const language = languageOfProgram(job.run.interpreter ?? "");
  if (language) {
    files.push(...finder.ofText(job.run.text, language, "run"));
    inline.push(job.run);
  }
  return { files, inline, folders: around.folders };
}
