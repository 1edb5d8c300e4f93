// Finds the script files that a job's `run` and `setup` name, and tells when one has changed.
import { closeSync, openSync, readSync } from "node:fs";
import { join, normalize, resolve } from "node:path";
import type { CalledScript } from "../store/model.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";
import type { FileStats } from "./file-stats.js";

const PIPELINE_DIR = "$FLOW_PIPELINE_DIR/";
const SCRIPT_ENDING = /\.(sh|bash|zsh|csh|py|r|rmd|qmd|pl|pm|rb|jl|awk|sed|m?js|lua|tcl|sql)$/i;
/** A larger file is data that happens to be executable, and would be slow to hash. */
const MAX_SCRIPT_BYTES = 64 * 2 ** 20;
const MAX_PATH = 4096;

/** The path of a script, which is absolute or starts at the work directory. */
export function scriptPath(job: JobTasks, name: string): string {
  return name.startsWith(PIPELINE_DIR) ? join(job.folder, name.slice(PIPELINE_DIR.length)) : name;
}

/**
 * The scripts that exist, with their hashes. After them come the names that look like scripts and
 * do not exist yet, since a parent may write them.
 */
export function findCalledScripts(
  job: JobTasks,
  { outputIndex }: TaskGraph,
  files: FileStats,
): CalledScript[] {
  const existing: CalledScript[] = [];
  const expected: CalledScript[] = [];
  const folders = [".", job.folder].map((folder) => `${resolve(files.absolute(folder))}/`);
  for (const { name, isCommand } of fileNamesIn(job)) {
    const path = scriptPath(job, name);
    const info = files.stat(path);
    const hasEnding = SCRIPT_ENDING.test(name);
    if (info ? !info.isFile || info.size > MAX_SCRIPT_BYTES : !hasEnding && !isCommand) continue;
    const full = resolve(files.absolute(path));
    if (!folders.some((folder) => full.startsWith(folder))) continue;
    if (info && !hasEnding && !info.isExecutable && !startsWithShebang(full)) continue;
    if (outputIndex.ownerOf(path)?.job === job) continue;
    const hash = files.hash(path);
    if (hash) existing.push({ name, hash });
    else expected.push({ name });
  }
  return [...existing, ...expected];
}

/** Every word that could be a file's name. Most are not, and the caller finds that out. */
function fileNamesIn({ job }: JobTasks): { name: string; isCommand: boolean }[] {
  const text = `${job.setup?.text ?? ""}\n${job.run.text}`
    .replace(/^\s*#.*/gm, "")
    .replace(/\$(\{FLOW_PIPELINE_DIR\}|FLOW_PIPELINE_DIR)"?\//g, () => PIPELINE_DIR)
    .replace(/\$(\{PWD\}|PWD)"?\//g, "./");
  const words = text.split(/[\s;&|()<>=`"',]+/);
  const quoted = Array.from(text.matchAll(/"([^"\n]*)"|'([^'\n]*)'/g), ([, a, b]) => a ?? b!);
  const redirections = text.matchAll(/>\s*["']?([^\s;&|()<>"']+)/g);
  const written = new Set(Array.from(redirections, ([, path]) => normalize(path!)));
  const names = new Map<string, boolean>();
  for (const word of [...words, ...quoted]) {
    const isInPipelineDir = word.startsWith(PIPELINE_DIR);
    const path = isInPipelineDir ? word.slice(PIPELINE_DIR.length) : word;
    if (path === "" || path.length > MAX_PATH || /[$*?{\0]|^-|:\/\//.test(path)) continue;
    const name = (isInPipelineDir ? PIPELINE_DIR : "") + normalize(path);
    if (!written.has(name)) names.set(name, names.get(name) || word.startsWith("./"));
  }
  return Array.from(names, ([name, isCommand]) => ({ name, isCommand }));
}

function startsWithShebang(path: string): boolean {
  const start = Buffer.alloc(2);
  try {
    const file = openSync(path, "r");
    readSync(file, start);
    closeSync(file);
  } catch {
    return false;
  }
  return start.toString() === "#!";
}
