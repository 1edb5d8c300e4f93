// Expands input patterns, as src/wrapper/listing.sh does.
import type { Disk } from "../files/disk.js";
import { listDir } from "../system/files.js";
import type { TaskGraph } from "../tasks/task-graph.js";

/** These options make picomatch read one part of a path as bash does. */
const LIKE_BASH = { noglobstar: true, nobrace: true, noextglob: true, nonegate: true, posix: true };

type NameTest = (name: string) => boolean;
type Compile = (pattern: string, options: object) => NameTest;

export class FileListing {
  readonly #files: Disk;
  readonly #compile: Compile | undefined;
  readonly #names = new Map<string, string[]>();
  readonly #tests = new Map<string, NameTest>();

  private constructor(files: Disk, compile: Compile | undefined) {
    this.#files = files;
    this.#compile = compile;
  }

  /** The pattern library is slow to load, so it is loaded only for a pipeline that has patterns. */
  static async for(tasks: TaskGraph, files: Disk): Promise<FileListing> {
    const hasPatterns = tasks.jobs.some((job) => job.hasInputPatterns);
    return new FileListing(files, hasPatterns ? (await import("picomatch")).default : undefined);
  }

  /** Whether a pattern matches the path, or a folder that holds it. The file need not exist. */
  matches(pattern: string, path: string): boolean {
    const names = path.split("/");
    const parts = pattern.split("/").filter((part, index) => part !== "" || index === 0);
    if (names.length < parts.length) return false;
    return parts.every((part, index) => this.#test(part)(names[index]!));
  }

  expand(pattern: string): string[] {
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
