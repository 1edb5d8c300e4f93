// What each kind of journal entry changes in the steps and arrays in memory.
import { type JobArray, type JournalEntry, NO_SLOTS, type Step } from "./model.js";

type SlotSet = "cancelled" | "withdrawn" | "overwritten";

/** An entry about an unknown step or token is ignored. */
export function applyEntry(
  entry: JournalEntry,
  byToken: Map<string, JobArray>,
  stepOf: (number: number) => Step | undefined,
): void {
  const tokens = "tokens" in entry ? entry.tokens : [];
  const arrays = tokens.flatMap((token) => arraysWith(token, byToken));
  const step = "step" in entry ? stepOf(entry.step) : undefined;
  switch (entry.type) {
    case "submitting":
      for (const array of arrays) array.submitAttempted = true;
      break;
    case "submitted":
      for (const array of arrays) {
        array.submitAttempted = true;
        array.id = entry.id;
      }
      break;
    case "left-queue":
      for (const array of arrays) array.leftQueue = true;
      break;
    case "released":
      if (step) step.released = true;
      break;
    case "rolled-back":
      if (step) step.rolledBack = true;
      break;
    case "cancelled":
    case "withdrawn":
    case "overwritten":
      if (step) changeSlots(step, entry.type, entry.slots, "add");
      break;
    case "cancel-refused":
      if (step) changeSlots(step, "cancelled", entry.slots, "delete");
      break;
    case "start-error":
      for (const array of arraysWith(entry.token, byToken)) {
        array.startErrors ??= new Map();
        for (const element of entry.elements) array.startErrors.set(element, entry.detail);
      }
      break;
  }
}

/** The array that has the token, and its parts if several share it. */
export function arraysWith(token: string, byToken: Map<string, JobArray>): JobArray[] {
  const array = byToken.get(token);
  return array ? [array, ...(array.parts ?? [])] : [];
}

function changeSlots(
  step: Step,
  name: SlotSet,
  ranges: [from: number, to: number][],
  change: "add" | "delete",
): void {
  const slots = step[name] === NO_SLOTS ? new Set<number>() : (step[name] as Set<number>);
  step[name] = slots;
  for (const [from, to] of ranges) for (let slot = from; slot <= to; slot++) slots[change](slot);
}
