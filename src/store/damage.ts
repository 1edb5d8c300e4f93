// What flow says of state that it cannot trust. Damage is never taken to mean "nothing has run".
import { dirname } from "node:path";
import { InputError } from "../system/errors.js";

/** `how` completes the sentence "the file is damaged: …". */
export function damagedStepFile(path: string, how: string): InputError {
  const hint = [
    "Restore it from a backup or a snapshot. If you have none:",
    "1. Cancel this run's jobs with the scheduler's own command, if any are left.",
    `2. Delete the folder ${dirname(path)}.`,
    "3. Run flow submit --dry-run. Tasks that only this folder recorded are listed to run again.",
  ];
  return new InputError(`${path} is damaged: ${how}`, hint.join("\n"));
}

export function damagedRunFile(path: string, how: string): InputError {
  const hint = "Restore it from a backup or a snapshot, or start a separate run with --name.";
  return new InputError(`${path} is damaged: ${how}`, hint);
}

/** Undefined unless the text is a JSON object. */
export function parseObject<T extends object>(text: string): T | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "object" && value !== null ? (value as T) : undefined;
  } catch {
    return undefined;
  }
}
