// Lists the files in folders and those that patterns match, as src/wrapper/listing.sh does.
import { listDir } from "../system/files.js";
import type { JobTasks, TaskGraph } from "../tasks/task-graph.js";
import type { FileStats } from "./file-stats.js";

/** The wrapper has the same limit. Folders count towards it, so a loop of links ends. */
export const MAX_LISTED = 5000;
const SKIPPED_FOLDERS = /(^|\/)\.(flow|git)$/;
/** These options make picomatch read one part of a path as bash does. */
const LIKE_BASH = { noglobstar: true, nobrace: true, noextglob: true, nonegate: true, posix: true };

type NameTest = (name: string) => boolean;
type Compile = (pattern: string, options: object) => NameTest;

export class FileListing {
  readonly #files: FileStats;
  readonly #compile: Compile | undefined;
  readonly #names = new Map<string, string[]>();
  readonly #tests = new Map<string, NameTest>();

  private constructor(files: FileStats, compile: Compile | undefined) {
    this.#files = files;
    this.#compile = compile;
  }

  /** The pattern library is slow to load, so it is loaded only for a pipeline that has patterns. */
  static async for(tasks: TaskGraph, files: FileStats): Promise<FileListing> {
    const hasPatterns = tasks.jobs.some((job) => job.hasInputPatterns);
    return new FileListing(files, hasPatterns ? (await import("picomatch")).default : undefined);
  }

  /**
   * The files in a task's input folders, and the matches of its patterns. Undefined if too many.
   */
  ofInputs(job: JobTasks, task: number): string[] | undefined {
    const folders = job.inputs(task).filter((path) => this.#files.stat(path)?.isFolder);
    const matches = job.inputPatterns(task).flatMap((pattern) => this.#expand(pattern));
    return this.below([...folders, ...matches]);
  }

  /** The files among these paths and below them. Undefined if there are too many. */
  below(roots: string[]): string[] | undefined {
    const paths = [...roots];
    const found: string[] = [];
    for (const path of paths) {
      const info = this.#files.stat(path);
      if (info && !info.isFolder) found.push(path);
      if (info?.isFolder && !SKIPPED_FOLDERS.test(path)) {
        const folder = path.replace(/\/$/, "");
        for (const name of this.#namesIn(path)) paths.push(`${folder}/${name}`);
      }
      if (paths.length > MAX_LISTED) return undefined;
    }
    return found;
  }

  /** Whether a pattern matches the path, or a folder that holds it. The file need not exist. */
  matches(pattern: string, path: string): boolean {
    const names = path.split("/");
    const parts = pattern.split("/").filter((part, index) => part !== "" || index === 0);
    if (names.length < parts.length) return false;
    return parts.every((part, index) => this.#test(part)(names[index]!));
  }

  #expand(pattern: string): string[] {
    let prefixes = [""];
    const parts = pattern.split("/");
    for (const [index, part] of parts.entries()) {
      const slash = index < parts.length - 1 ? "/" : "";
      prefixes = prefixes.flatMap((prefix) => {
        if (!hasWildcard(part)) return [prefix + withoutEscapes(part) + slash];
        const names = this.#namesIn(prefix || ".").filter(this.#test(part));
        return names.map((name) => prefix + name + slash);
      });
    }
    return prefixes;
  }

  #test(part: string): NameTest {
    let test = this.#tests.get(part);
    if (!test) {
      const isMatch = hasWildcard(part) ? this.#compile!(part, LIKE_BASH) : undefined;
      test = (name) => (isMatch ? isMatch(name) : name === withoutEscapes(part));
      this.#tests.set(part, test);
    }
    return test;
  }

  #namesIn(folder: string): string[] {
    if (!this.#names.has(folder)) {
      try {
        this.#names.set(folder, listDir(this.#files.absolute(folder)));
      } catch {
        // Bash finds nothing in a folder that cannot be read, so the wrapper recorded nothing.
        this.#names.set(folder, []);
      }
    }
    return this.#names.get(folder)!;
  }
}

function hasWildcard(part: string): boolean {
  return /[*?[]/.test(part.replace(/\\./gs, ""));
}

function withoutEscapes(part: string): string {
  return part.replace(/\\(.)/gs, "$1");
}

/** Node cannot open a file whose name is not UTF-8, so such a file is not compared. */
export function isComparable(path: string): boolean {
  return !path.includes("\ufffd");
}
