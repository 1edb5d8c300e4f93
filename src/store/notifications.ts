// The records of `notify`. Each time that the run comes to rest is named after the last step that
// submitted a task, and whoever creates that step's record is the one to run the script.
import { mkdirSync, rmSync } from "node:fs";
import { createExclusively, listDir, readIfThere, writeAtomically } from "../system/files.js";
import type { StoredNotification } from "./format.js";
import { parseObject, type RunPaths } from "./paths.js";

export type Notification = StoredNotification & { step: number };

const KEPT = 5;

/** The step of the newest record, or 0. */
export function lastNotifiedStep(paths: RunPaths): number {
  return notifiedSteps(paths)[0] ?? 0;
}

/** Undefined too if the newest record cannot be read, as while it is being created. */
export function lastNotification(paths: RunPaths): Notification | undefined {
  const step = lastNotifiedStep(paths);
  const text = step > 0 ? readIfThere(paths.notification(step, "json")) : undefined;
  const stored = text === undefined ? undefined : parseObject<StoredNotification>(text);
  return stored && { ...stored, step };
}

/** True for the one caller that may run the script. It also removes the oldest records. */
export function claimNotification(paths: RunPaths, { step, ...stored }: Notification): boolean {
  mkdirSync(paths.notifications, { recursive: true });
  if (!createExclusively(paths.notification(step, "json"), `${JSON.stringify(stored)}\n`)) {
    return false;
  }
  for (const old of notifiedSteps(paths).slice(KEPT)) {
    for (const ending of ["sh", "txt", "log", "json"] as const) {
      rmSync(paths.notification(old, ending), { force: true });
    }
  }
  return true;
}

export function finishNotification(paths: RunPaths, { step, ...stored }: Notification): void {
  writeAtomically(paths.notification(step, "json"), `${JSON.stringify(stored)}\n`);
}

/** Newest first. */
function notifiedSteps(paths: RunPaths): number[] {
  const names = listDir(paths.notifications).filter((name) => /^\d+\.json$/.test(name));
  return names.map((name) => Number.parseInt(name, 10)).sort((a, b) => b - a);
}
