// Says where a path really is, through links and `..`, whether or not the file exists yet.
import { lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";

/** Linux gives up after this many links in one path. */
const MAX_LINKS = 40;

/** Relative paths start at the work directory. Each folder is looked at once. */
export class RealPaths {
  readonly #workdir: string;
  readonly #folders = new Map<string, string>();

  constructor(workdir: string) {
    this.#workdir = workdir;
  }

  /** What removing the path would remove: a link at its end is not followed. */
  entry(path: string, links: number = 0): string {
    const full = (path.startsWith("/") ? path : `${this.#workdir}/${path}`).replace(/\/+$/, "");
    if (full === "") return "/";
    const slash = full.lastIndexOf("/");
    const folder = this.#folder(full.slice(0, slash) || "/", links);
    const name = full.slice(slash + 1);
    if (name === ".") return folder;
    if (name === "..") return dirname(folder);
    return folder === "/" ? `/${name}` : `${folder}/${name}`;
  }

  /** The path's entry, then each link's target in turn. The last is the file that is read. */
  chain(path: string, links: number = 0): string[] {
    const entry = this.entry(path, links);
    const target = links < MAX_LINKS ? linkTarget(entry) : undefined;
    if (target === undefined) return [entry];
    const next = target.startsWith("/") ? target : `${dirname(entry)}/${target}`;
    return [entry, ...this.chain(next, links + 1)];
  }

  #folder(path: string, links: number): string {
    let real = this.#folders.get(path);
    if (real === undefined) {
      // A loop of links leads back here, and then the path stands for itself.
      this.#folders.set(path, path);
      real = this.chain(path, links).at(-1)!;
      this.#folders.set(path, real);
    }
    return real;
  }
}

function linkTarget(path: string): string | undefined {
  try {
    const isLink = lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink();
    return isLink ? readlinkSync(path) : undefined;
  } catch {
    // What cannot be looked at, such as a path inside a file, cannot be followed either.
    return undefined;
  }
}
