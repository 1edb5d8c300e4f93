// A scheduler that takes the graph whole has no accounting of its own, so its runner writes
// `ended.tsv` in each step's folder. One line an element: token, element, cause or nothing, peak
// megabytes or nothing, detail, and perhaps the seconds that it ran.
import { closeSync, fstatSync, openSync, readSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { groupBy } from "../../system/collections.js";
import { readIfThere } from "../../system/files.js";
import type { Accounting, FinishedElement, QueueEntry, SubmissionRef } from "../scheduler.js";

export const ENDED_FILE: string = "ended.tsv";

export interface Ending extends Accounting {
  token: string;
  element: number;
}

/** How each element ended, by token and then by element. */
export type ExitLog = Map<string, Map<number, Accounting>>;

const CAUSES: readonly Accounting["cause"][] = ["memory", "timeout", "lost", "cancelled"];
const NOTHING_TO_REPORT: Accounting = Object.freeze({});

/** The folder of the step that made a token, which is `<runId>-<step>-<number>`. */
export function stepFolder(stateFolder: string, token: string): string {
  return join(stateFolder, "steps", token.split("-")[1]!);
}

/** Submissions, or their elements, under their step's folder. */
export function byStep<T extends { token: string }>(
  stateFolder: string,
  items: T[],
): Map<string, T[]> {
  return groupBy(items, ({ token }) => stepFolder(stateFolder, token));
}

/** Appends to a step's file, in one write. */
export function appendExitLog(folder: string, endings: Ending[]): void {
  const lines = endings.map(({ token, element, cause, peakMemoryMb, detail, runSeconds }) => {
    const fields = [token, element, cause, peakMemoryMb, detail?.replace(/\s+/g, " ")];
    return `${[...fields, ...(runSeconds === undefined ? [] : [runSeconds])].join("\t")}\n`;
  });
  const file = openSync(join(folder, ENDED_FILE), "a+");
  try {
    writeFileSync(file, (isTorn(file) ? "\n" : "") + lines.join(""));
  } finally {
    closeSync(file);
  }
}

/**
 * What has ended in a step. A torn line does not count; of two lines for one element, one with a
 * cause wins.
 */
export function readExitLog(folder: string): ExitLog {
  const endings: ExitLog = new Map();
  for (const line of (readIfThere(join(folder, ENDED_FILE)) ?? "").split("\n").slice(0, -1)) {
    const [token, number, cause, peak, detail, seconds] = line.split("\t");
    if (token === undefined || detail === undefined) continue;
    const elements = endings.get(token) ?? new Map<number, Accounting>();
    if (elements.size === 0) endings.set(token, elements);
    if (elements.get(Number(number))?.cause) continue;
    elements.set(
      Number(number),
      cause || peak || detail ? toAccounting(cause, peak, detail, seconds) : NOTHING_TO_REPORT,
    );
  }
  return endings;
}

/**
 * A submission's elements that have not ended, by state. `stateOf` gives undefined for one that is
 * gone.
 */
export function liveEntries(
  { token, id, size }: SubmissionRef,
  endings: ExitLog,
  stateOf: (element: number) => QueueEntry["state"] | undefined,
): QueueEntry[] {
  const ended = endings.get(token);
  const entries = new Map<QueueEntry["state"], QueueEntry>();
  for (let element = 1; element <= size; element++) {
    const state = ended?.has(element) ? undefined : stateOf(element);
    if (!state) continue;
    const entry = entries.get(state) ?? { token, id, state, elements: [] };
    entries.set(state, entry);
    const last = entry.elements.at(-1);
    if (last?.[1] === element - 1) last[1] = element;
    else entry.elements.push([element, element]);
  }
  return [...entries.values()];
}

/**
 * Implements `Scheduler.accounting`, reading each step's file once. `unrecorded` answers for an
 * element that has no line.
 */
export function accountingFor(
  stateFolder: string,
  ended: FinishedElement[],
  unrecorded: (element: FinishedElement) => Accounting = () => ({}),
): Accounting[] {
  const steps = new Map<string, ExitLog>();
  return ended.map((one) => {
    try {
      const folder = stepFolder(stateFolder, one.token);
      if (!steps.has(folder)) steps.set(folder, readExitLog(folder));
      return { ...(steps.get(folder)!.get(one.token)?.get(one.element) ?? unrecorded(one)) };
    } catch {
      return {};
    }
  });
}

function toAccounting(
  written: string | undefined,
  peak: string | undefined,
  detail: string,
  seconds: string | undefined,
): Accounting {
  const cause = CAUSES.find((known) => known === written);
  return {
    ...(cause && { cause }),
    ...(peak && { peakMemoryMb: Number(peak) }),
    ...(detail && { detail }),
    ...(seconds && { runSeconds: Number(seconds) }),
  };
}

function isTorn(file: number): boolean {
  const { size } = fstatSync(file);
  const last = Buffer.alloc(1);
  return size > 0 && readSync(file, last, 0, 1, size - 1) === 1 && last.toString() !== "\n";
}
