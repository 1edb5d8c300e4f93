// A work directory on a disk that a case can fill.
import { writeFileSync } from "node:fs";
import { execa } from "execa";
import { expect } from "vitest";
import { notRoot } from "./machine.js";
import type { Project } from "./project.js";

/** Runs a story with the work directory on a disk of 2 MB. */
export async function onSmallDisk(
  p: Project,
  story: (fill: () => void) => Promise<void>,
): Promise<void> {
  await execa("mount", ["-t", "tmpfs", "-o", "size=2m", "flow-test", p.dir]);
  try {
    await story(() =>
      expect(() => writeFileSync(p.path("ballast"), Buffer.alloc(3e6))).toThrow("ENOSPC"),
    );
  } finally {
    await execa("umount", ["--lazy", p.dir]);
  }
}

const cannotMount =
  notRoot ||
  ((await execa("unshare", ["-m", "true"], { reject: false })).failed && "may not mount");
export const withOwnDisk = { unless: cannotMount, needs: ["own disk" as const] };
