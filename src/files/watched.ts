// Which files a task watches now, and which changes never count.
import type { JobTasks } from "../tasks/task-graph.js";
import { isWithin } from "./disk.js";
import type { FileContext } from "./manifest.js";

/**
 * Python's caches, NFS's and macOS's own files, and what vim, Emacs and nano keep beside a file.
 * Node cannot open a file whose name is not UTF-8, so such a name never counts either.
 */
const NEVER_COUNTS =
  /(^|\/)(__pycache__(\/|$)|(\.nfs[^/]*|\.DS_Store|\.[^/]*\.sw[a-p]|\.#[^/]*|#[^/]*#|[^/]*~)$)|\ufffd/;

/** Whether no change to this file counts, because of its name or the job's `ignore`. */
export function isIgnored(
  { tasks }: Pick<FileContext, "tasks">,
  job: JobTasks,
  task: number,
  path: string,
): boolean {
  if (NEVER_COUNTS.test(path)) return true;
  if (!job.job.ignore?.length) return false;
  const canonical = (each: string): string => tasks.outputIndex.canonical(each);
  const ignored = job.scope.list(job.job.ignore)(task);
  return ignored.some((each) => isWithin(canonical(path), canonical(each)));
}

const NO_FILES: string[] = [];
const listings = new WeakMap<object, Map<string, string[]>>();

/**
 * The files in a task's input folders, and those that its patterns match. Tasks with the same
 * folders and patterns get the same array.
 */
export function listedFiles(context: FileContext, job: JobTasks, task: number): string[] {
  const { files, listing } = context;
  const folders = job.inputs(task).filter((path) => files.stat(path)?.isFolder);
  const patterns = job.inputPatterns(task);
  if (folders.length + patterns.length === 0) return NO_FILES;
  if (!listings.has(listing)) listings.set(listing, new Map());
  const known = listings.get(listing)!;
  const key = JSON.stringify([folders, patterns]);
  if (!known.has(key)) {
    known.set(key, files.below([...folders, ...patterns.flatMap((each) => listing.expand(each))]));
  }
  return known.get(key)!;
}
