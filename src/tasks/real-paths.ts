// Says where a path really is, through links and `..`, whether or not the file exists yet.
import { lstatSync, readlinkSync } from "node:fs";

/** Linux gives up after this many links in one path. */
const MAX_LINKS = 40;

/** One name in one real folder. All the paths that lead there give the same object. */
export class Place {
  /** Undefined for the root of the file system. */
  readonly parent: Place | undefined;
  readonly name: string;
  #children: Map<string, Place> | undefined;
  #kind: "missing" | "link" | "other" | undefined;

  constructor(parent: Place | undefined, name: string) {
    this.parent = parent;
    this.name = name;
  }

  child(name: string): Place {
    if (name === "" || name === ".") return this;
    if (name === "..") return this.parent ?? this;
    this.#children ??= new Map();
    let child = this.#children.get(name);
    if (!child) {
      child = new Place(this, name);
      this.#children.set(name, child);
    }
    return child;
  }

  /** Whether this is one of the places, or lies inside one. */
  isWithin(places: Place[]): boolean {
    for (let place: Place | undefined = this; place; place = place.parent) {
      if (places.includes(place)) return true;
    }
    return false;
  }

  /** Undefined unless this is a link. Nothing inside a missing folder is looked at. */
  linkTarget(): string | undefined {
    if (!this.parent) return undefined;
    try {
      if (this.#kind === undefined) {
        const isInMissing = this.parent.#kind === "missing";
        const stats = isInMissing ? undefined : lstatSync(this.path(), { throwIfNoEntry: false });
        this.#kind = "missing";
        if (stats) this.#kind = stats.isSymbolicLink() ? "link" : "other";
      }
      return this.#kind === "link" ? readlinkSync(this.path()) : undefined;
    } catch {
      // What cannot be looked at, such as a path inside a file, cannot be followed either.
      this.#kind = "missing";
      return undefined;
    }
  }

  /** Absolute, and empty for the root. */
  path(): string {
    return this.parent ? `${this.parent.path()}/${this.name}` : "";
  }
}

export interface Route {
  end: Place;
  /** The links that were followed. Removing one of them would cut the path off from its file. */
  links: Place[];
}

/** Relative paths start at the work directory. Each folder is looked at once. */
export class RealPaths {
  readonly #root = new Place(undefined, "");
  readonly #workdir: Place;
  readonly #folders = new Map<string, Route>();

  /** `workdir` is absolute. */
  constructor(workdir: string) {
    this.#workdir = this.#walk(this.#root, workdir, []);
  }

  /** Leads to what removing the path would remove: a link at its end is not followed. */
  toEntry(path: string): Route {
    let length = path.length;
    while (length > 1 && path[length - 1] === "/") length--;
    const nameStart = path.lastIndexOf("/", length - 1) + 1;
    const folderPath = path.slice(0, nameStart);
    let folder = this.#folders.get(folderPath);
    if (!folder) {
      const links: Place[] = [];
      folder = { end: this.#walk(this.#workdir, folderPath, links), links };
      this.#folders.set(folderPath, folder);
    }
    return { end: folder.end.child(path.slice(nameStart, length)), links: folder.links };
  }

  /** Leads to what reading the path would read. */
  toFile(path: string): Route {
    const entry = this.toEntry(path);
    const links = [...entry.links];
    return { end: this.#follow(entry.end, links), links };
  }

  #walk(from: Place, path: string, links: Place[]): Place {
    let place = path.startsWith("/") ? this.#root : from;
    for (const name of path.split("/")) place = this.#follow(place.child(name), links);
    return place;
  }

  #follow(place: Place, links: Place[]): Place {
    const target = links.length < MAX_LINKS ? place.linkTarget() : undefined;
    if (target === undefined) return place;
    links.push(place);
    return this.#walk(place.parent!, target, links);
  }
}
