import { lchownSync, lstatSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ifExists } from "../../../src/system/files.js";
import { type Account, accounts } from "./clusters.js";

/**
 * Gives an account whatever root has written under `path`, except flow's state. It looks through
 * `uncached`, and so touches a cache only for the files that it changes.
 */
export function giveTo(account: Account, path: string, uncached: (path: string) => string): void {
  // A running task may remove a file at any moment.
  ifExists(() => {
    const stats = lstatSync(uncached(path));
    const id = accounts[account];
    if (stats.uid === 0) lchownSync(path, id, id);
    if (!stats.isDirectory()) return;
    for (const name of readdirSync(uncached(path))) {
      const child = join(path, name);
      if (name !== ".flow") giveTo(account, name === "rig" ? uncached(child) : child, uncached);
    }
  });
}
