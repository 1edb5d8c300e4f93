// A model of what one NFS client remembers, put in place of node:fs for flow's code in this process.
// It follows test/clusters/nfs-like.c, except that nothing is ever forgotten by age:
//   - a name that was missing stays missing, until this host opens or changes its folder;
//   - `stat` gives the same answer, until this host opens or writes the file.
// The wrappers are other processes and see the disk itself. The three-node Slurm tests their side.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, resolve } from "node:path";
import { WRITES } from "./file-writes.js";

const NFS_TYPE = 0x6969;
const disk = { ...fs };

export class HostCache {
  #root: string;
  #missing = new Set<string>();
  /** By path, then by the kind of call. */
  #stats = new Map<string, Map<string, fs.Stats>>();

  constructor(root: string) {
    this.#root = root;
  }

  /** Runs `work` on this host. */
  async during<T>(work: () => Promise<T>): Promise<T> {
    const before = { ...fs };
    let isInCall = false;
    for (const [name, model] of Object.entries(this.#models())) {
      fs[name] = (...args) => {
        const path = typeof args[0] === "string" ? resolve(args[0]) : "";
        // Some of these functions call each other.
        if (isInCall || !this.#covers(path)) return before[name](...args);
        isInCall = true;
        try {
          return model(path, () => before[name](...args), args[1], args[2]);
        } finally {
          isInCall = false;
        }
      };
    }
    syncBuiltinESMExports();
    try {
      return await work();
    } finally {
      Object.assign(fs, Object.fromEntries(Object.keys(this.#models()).map((n) => [n, before[n]])));
      syncBuiltinESMExports();
    }
  }

  #models() {
    const stat = (kind) => (path, call, options) => {
      const found = this.#stat(path, `${kind} ${Boolean(options?.bigint)}`, call);
      if (!found && options?.throwIfNoEntry !== false) throw noEntry(path);
      return found;
    };
    const open = (path, call) => this.#open(path, call);
    const write = (path, call) => this.#write([path], call);
    const move = (path, call, target) => this.#write([path, resolve(target)], call);
    return {
      ...Object.fromEntries(WRITES.map((name) => [name, write])),
      renameSync: move,
      linkSync: move,
      copyFileSync: move,
      statSync: stat("stat"),
      lstatSync: stat("lstat"),
      existsSync: (path) => Boolean(this.#stat(path, "stat false", () => disk.statSync(path))),
      statfsSync: () => ({ type: NFS_TYPE }),
      openSync: (path, call, flags) => (/^[wa]/.test(flags) ? write : open)(path, call),
      readFileSync: open,
      readdirSync: open,
      readdir: (path, call, options, callback = options) => {
        if (this.#seemsMissing(path)) return queueMicrotask(() => callback(noEntry(path)));
        this.#refresh(path);
        return call();
      },
    };
  }

  #covers(path: string): boolean {
    return path === this.#root || path.startsWith(`${this.#root}/`);
  }

  #seemsMissing(path: string): boolean {
    for (let part = path; this.#covers(part); part = dirname(part)) {
      if (this.#missing.has(part)) return true;
    }
    return false;
  }

  #stat(path: string, kind: string, call) {
    if (this.#seemsMissing(path)) return undefined;
    const known = this.#stats.get(path)?.get(kind);
    if (known) return known;
    if (!disk.existsSync(path)) return this.#rememberMissing(path);
    const found = call();
    this.#stats.set(path, (this.#stats.get(path) ?? new Map()).set(kind, found));
    return found;
  }

  #open(path: string, call) {
    if (this.#seemsMissing(path)) throw noEntry(path);
    this.#refresh(path);
    if (!disk.existsSync(path)) this.#rememberMissing(path);
    return call();
  }

  #write(paths: string[], call) {
    try {
      return call();
    } finally {
      for (const path of paths) {
        // The write may have made the folders above the path, and moved those below it.
        const isAffected = (other) => `${other}/`.startsWith(`${path}/`);
        for (const other of this.#missing) {
          if (isAffected(other) || path.startsWith(`${other}/`)) this.#missing.delete(other);
        }
        for (const other of this.#stats.keys()) if (isAffected(other)) this.#stats.delete(other);
        this.#refresh(dirname(path));
      }
    }
  }

  #rememberMissing(path: string): undefined {
    let first = path;
    while (!disk.existsSync(dirname(first))) first = dirname(first);
    this.#missing.add(first);
  }

  /** A folder's names are looked up again, but a file that is still there keeps its attributes. */
  #refresh(path: string): void {
    this.#stats.delete(path);
    for (const name of this.#missing) if (dirname(name) === path) this.#missing.delete(name);
    for (const [name, stats] of this.#stats) {
      if (dirname(name) !== path) continue;
      const now = disk.statSync(name, { throwIfNoEntry: false });
      if (now?.ino !== Number([...stats.values()][0].ino)) this.#stats.delete(name);
    }
  }
}

function noEntry(path: string): Error {
  return Object.assign(new Error(`ENOENT: no such file or directory, ${path}`), { code: "ENOENT" });
}
