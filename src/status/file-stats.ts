// Looks at tasks' files on behalf of the analysis. Each file is looked at once.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Stamp } from "../store/stamps.js";
import { SharedFiles } from "../system/shared-files.js";

/** Larger files are compared by size and time alone. src/wrapper/listing.sh has the same limit. */
const MAX_HASHED_BYTES = 2 ** 20;
/** uutils' `stat` passes a time through a 64-bit float, which can carry it into the next second. */
const ROUNDING_NANOSECONDS = 250;
const DIGEST_MODULUS = 2147483647;

export interface FileInfo extends Stamp {
  isFile: boolean;
  isExecutable: boolean;
}

/** Paths are absolute, or start at the work directory. */
export class FileStats {
  readonly #workdir: string;
  readonly #disk = new SharedFiles();
  readonly #stats = new Map<string, FileInfo | undefined>();
  readonly #hashes = new Map<string, string | undefined>();

  constructor(workdir: string) {
    this.#workdir = workdir;
  }

  /** The path is not normalised, since `link/..` is not the folder that holds the link. */
  absolute(path: string): string {
    return path.startsWith("/") ? path : `${this.#workdir}/${path}`;
  }

  exists(path: string): boolean {
    return this.#disk.exists(this.absolute(path));
  }

  /** The first of these that does not exist. */
  missing(paths: string[]): string | undefined {
    return paths.find((path) => !this.exists(path));
  }

  /** Follows links. Undefined for a file that is missing or out of reach. */
  stat(path: string): FileInfo | undefined {
    if (this.#stats.has(path)) return this.#stats.get(path);
    const found = this.#disk.stat(this.absolute(path));
    const mode = Number(found?.mode);
    const info = found && {
      size: Number(found.size),
      seconds: Number(found.mtimeNs / 1_000_000_000n),
      nanoseconds: Number(found.mtimeNs % 1_000_000_000n),
      isFolder: (mode & 0o170000) === 0o040000,
      isFile: (mode & 0o170000) === 0o100000,
      isExecutable: (mode & 0o111) !== 0,
    };
    this.#stats.set(path, info);
    return info;
  }

  /** The start of a file's SHA-256. Undefined if it is not a file that can be read. */
  hash(path: string): string | undefined {
    if (!this.#hashes.has(path)) this.#hashes.set(path, this.#computeHash(path));
    return this.#hashes.get(path);
  }

  /** What a wrapper would record of the file now. */
  stamp(path: string): Stamp | undefined {
    const info = this.stat(path);
    if (!info || info.size > MAX_HASHED_BYTES) return info;
    return { ...info, hash: this.hash(path) };
  }

  /** Whether an existing file's contents may differ from what they were. */
  differs(path: string, then: Stamp): boolean {
    const now = this.stat(path)!;
    if (now.size !== then.size) return true;
    const apart = (now.seconds - then.seconds) * 1e9 + now.nanoseconds - then.nanoseconds;
    if (Math.abs(apart) <= ROUNDING_NANOSECONDS) return false;
    const hash = then.hash && this.hash(path);
    // Without a hash, whole seconds decide, because tar and some file systems keep no more.
    return hash ? hash !== then.hash : now.seconds !== then.seconds;
  }

  /**
   * Sums up the inputs' sizes and times, as `digest_inputs` in src/wrapper/stamps.sh does.
   * Undefined if none of them exists.
   */
  inputDigest(inputs: string[]): number | undefined {
    let digest: number | undefined;
    for (let index = 0; index < inputs.length; index++) {
      const info = this.stat(inputs[index]!);
      if (!info) continue;
      for (const term of [index + 1, info.size, info.seconds, info.nanoseconds]) {
        digest = ((digest ?? 0) * 1000003 + (term % DIGEST_MODULUS)) % DIGEST_MODULUS;
      }
    }
    return digest;
  }

  #computeHash(path: string): string | undefined {
    if (!this.stat(path)?.isFile) return undefined;
    try {
      const bytes = readFileSync(this.absolute(path));
      return createHash("sha256").update(bytes).digest("hex").slice(0, 32);
    } catch {
      // A colleague may be allowed to see a file's size and not its contents.
      return undefined;
    }
  }
}
