// Reads and writes compacted.jsonl, which says in one file what the older steps still mean.
// The file is derived from the steps' own, so one that cannot be trusted is simply not used.
import { createHash } from "node:crypto";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { openIfThere } from "../system/shared-files.js";
import {
  arrayFromStored,
  arrayToStored,
  headerFromStored,
  headerToStored,
  type StoredArray,
  type StoredEntry,
  type StoredHeader,
} from "./format.js";
import {
  type Column,
  columnValue,
  compactColumn,
  type JobArray,
  NO_SLOTS,
  type Step,
  taskIdsIn,
} from "./model.js";
import type { RunPaths } from "./paths.js";

// Unlike the types of format.ts, these may change, together with `LAYOUT`.

/** The second line. The first has the checksum. */
export interface StoredCompacted {
  /** The file stands for the journals of all steps up to this one. */
  last: number;
  headerless: number[];
  /** The steps that may still have jobs in the queue. Their headers and plans are not copied. */
  open: number[];
  /** The other steps. */
  steps: StoredStepTable;
  /** The journals' entries that the tables do not express. */
  entries: StoredEntry[];
}

/** Every list but `templates` has an item for each step. */
export interface StoredStepTable {
  templates: (Omit<StoredHeader, "at" | "frozen" | "environment"> & {
    released: boolean;
    abandoned: boolean;
  })[];
  template: number[];
  number: number[];
  at: number[];
  frozen: number[];
  environment: number[];
  /** That of the last step that was not rolled back. No earlier one is ever compared. */
  digest: string;
}

/** The third and fourth line. Every list but `templates` has an item for each array. */
export interface StoredArrayTable {
  templates: (Omit<
    StoredArray,
    "first" | "count" | "ids" | "numbers" | "retried" | "values" | "needs"
  > & { sending: boolean; faulty?: [element: number, detail: string][] })[];
  template: number[];
  step: number[];
  first: number[];
  count: number[];
  id: (string | null)[];
  /** By row, unless all are: the indexes of the attempts that the lists below cover. */
  kept: Record<number, number[]>;
  ids: string[];
  numbers: (number | number[] | null)[];
  retried: (number | number[] | null)[];
  values: (string | string[] | null)[];
  needs: (number | number[] | null)[];
  /** model.ts explains these, as `doneClaims`. */
  done: (string | (string | null)[])[];
}

/** A file with another layout fails the check of its first line, and is then written anew. */
const LAYOUT = 2;
const NEWLINE = 10;

export interface CompactedFile {
  summary: StoredCompacted;
  /** The arrays that hold some task's latest attempt. */
  current(): StoredArrayTable;
  /** The arrays that hold only earlier attempts. Most commands never parse them. */
  earlier(): StoredArrayTable;
}

/** Undefined if the file is absent or damaged. */
export function readCompacted(paths: RunPaths): CompactedFile | undefined {
  const bytes = openIfThere(paths.compacted, () => readFileSync(paths.compacted));
  if (!bytes) return undefined;
  const body = bytes.subarray(bytes.indexOf(NEWLINE) + 1);
  if (bytes.toString("utf8", 0, bytes.length - body.length) !== firstLine(body)) return undefined;
  const second = body.indexOf(NEWLINE);
  const third = body.indexOf(NEWLINE, second + 1);
  return {
    summary: JSON.parse(body.toString("utf8", 0, second)) as StoredCompacted,
    current: () => JSON.parse(body.toString("utf8", second, third)) as StoredArrayTable,
    earlier: () => JSON.parse(body.toString("utf8", third)) as StoredArrayTable,
  };
}

/**
 * Only the holder of the run's lock may call this. Readers see the old file or the whole new one.
 */
export function writeCompacted(
  paths: RunPaths,
  lines: [summary: StoredCompacted, current: StoredArrayTable, earlier: StoredArrayTable],
): void {
  const body = lines.map((line) => `${JSON.stringify(line)}\n`).join("");
  const draft = `${paths.compacted}.draft`;
  // A killed flow may have left a draft, which only its maker could write over.
  rmSync(draft, { force: true });
  try {
    writeFileSync(draft, firstLine(body) + body, { flush: true });
    renameSync(draft, paths.compacted);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

export function removeCompacted(paths: RunPaths): void {
  rmSync(paths.compacted, { force: true });
}

function firstLine(body: string | Buffer): string {
  const sha1 = createHash("sha1").update(body).digest("hex");
  return `${JSON.stringify({ layout: LAYOUT, sha1 })}\n`;
}

// Converts between steps or arrays and the tables of compacted.jsonl. A table has a column for each
// field that differs from row to row. The other fields form a template, which many rows share.

/** What is kept of one array. */
export interface KeptArray {
  array: JobArray;
  /** The indexes of the attempts that are kept, ascending. */
  indexes: number[];
  /** For each of them: its claim's suffix if it is done, and otherwise null. */
  doneClaims: (string | null)[];
}

/** Stands for the step's number in a template's token and log prefix. */
const STEP = "*";
const NO_ARRAYS: JobArray[] = [];

/** Gives each distinct template a number. */
function templateAdder<T>(templates: T[]): (template: T) => number {
  const numbers = new Map<string, number>();
  return (template) => {
    const text = JSON.stringify(template);
    if (!numbers.has(text)) numbers.set(text, templates.push(template) - 1);
    return numbers.get(text)!;
  };
}

export function stepsToTable(steps: Step[]): StoredStepTable {
  const templates: StoredStepTable["templates"] = [];
  const addTemplate = templateAdder(templates);
  return {
    templates,
    template: steps.map(({ header, released, rolledBack }) => {
      const { at, frozen, environment, ...settings } = headerToStored(header);
      return addTemplate({ ...settings, released, abandoned: rolledBack });
    }),
    number: steps.map(({ number }) => number),
    at: steps.map(({ header }) => header.startedAt),
    frozen: steps.map(({ header }) => header.frozen.step),
    digest: steps.findLast(({ rolledBack }) => !rolledBack)?.header.frozen.digest ?? "",
    environment: steps.map(({ header }) => header.environmentStep),
  };
}

export function stepsFromTable(table: StoredStepTable): Step[] {
  const headers = table.templates.map((template) =>
    headerFromStored({ ...template, at: 0, frozen: { step: 0, digest: "" }, environment: 0 }),
  );
  const newest = table.template.findLastIndex((template) => !table.templates[template]!.abandoned);
  return table.template.map((template, row): Step => {
    const header = { ...headers[template]! };
    header.startedAt = table.at[row]!;
    header.frozen = { step: table.frozen[row]!, digest: row === newest ? table.digest : "" };
    header.environmentStep = table.environment[row]!;
    return {
      number: table.number[row]!,
      header,
      arrays: NO_ARRAYS,
      isCompacted: true,
      released: table.templates[template]!.released,
      rolledBack: table.templates[template]!.abandoned,
      cancelled: NO_SLOTS,
      withdrawn: NO_SLOTS,
      overwritten: NO_SLOTS,
    };
  });
}

export function arraysToTable(arrays: KeptArray[]): StoredArrayTable {
  const templates: StoredArrayTable["templates"] = [];
  const addTemplate = templateAdder(templates);
  function column<T extends string | number>(
    of: (array: JobArray) => Column<T> | undefined,
  ): (T | T[] | null)[] {
    return arrays.map(({ array, indexes }) => {
      const whole = of(array);
      if (whole === undefined) return null;
      return compactColumn(indexes.map((index) => columnValue(whole, index)));
    });
  }

  return {
    templates,
    template: arrays.map((kept) => addTemplate(templateOf(kept))),
    step: arrays.map(({ array }) => array.step.number),
    first: arrays.map(({ array }) => array.firstSlot),
    count: arrays.map(({ array }) => array.count),
    id: arrays.map(({ array }) => array.id ?? null),
    ids: arrays.map(keptIds),
    numbers: column((array) => array.attemptNumbers),
    retried: column((array) => array.retriesUsed),
    values: column((array) => array.fingerprintValues),
    needs: column((array) => array.dependencyDigests),
    done: arrays.map(({ doneClaims }) => {
      const [first] = doneClaims;
      return first !== null && doneClaims.every((each) => each === first) ? first! : doneClaims;
    }),
    kept: Object.fromEntries(
      arrays.flatMap(({ array, indexes }, row) =>
        indexes.length < array.count ? [[row, indexes]] : [],
      ),
    ),
  };
}

function templateOf({ array, doneClaims }: KeptArray): StoredArrayTable["templates"][number] {
  const { first, count, ids, numbers, retried, values, needs, ...rest } = arrayToStored(array);
  const step = array.step.number;
  return {
    ...rest,
    token: rest.token?.replace(`-${step}-`, `-${STEP}-`),
    logs: rest.logs?.replace(`/${step}`, `/${STEP}`),
    // These tokens differ in every step, and only explain an attempt that was blocked.
    guards: doneClaims.includes(null) ? rest.guards : undefined,
    sending: array.submitAttempted,
    faulty: array.startErrors && [...array.startErrors],
  };
}

function keptIds({ array, indexes }: KeptArray): string {
  if (indexes.length === (array.keptIndexes?.length ?? array.count)) return array.taskIds;
  const wanted = new Set(indexes);
  const ids = taskIdsIn(array);
  return ids.filter((_, nth) => wanted.has(array.keptIndexes?.[nth] ?? nth)).join(" ");
}

/** What `arraysFromTable` needs of a `RunHistory`. */
interface Lookup {
  step(number: number): Step | undefined;
  arrayOf(token: string): JobArray | undefined;
}

export function arraysFromTable(table: StoredArrayTable, history: Lookup): JobArray[] {
  const templates = table.templates.map((template) => {
    const stored = { ...template, first: 0, count: 0, ids: "", numbers: 0, retried: 0 };
    const array = arrayFromStored(stored, history.step(table.step[0]!)!);
    array.submitAttempted = template.sending;
    array.leftQueue = array.token !== undefined;
    array.startErrors = template.faulty && new Map(template.faulty);
    return { array, token: aroundStep(array.token), logs: aroundStep(array.logPrefix) };
  });
  return table.template.map((template, row) => {
    const { array: shared, token, logs } = templates[template]!;
    const step = table.step[row]!;
    const kept = table.kept[row];
    const array = { ...shared };
    array.step = history.step(step)!;
    array.firstSlot = table.first[row]!;
    array.count = table.count[row]!;
    array.id = table.id[row] ?? undefined;
    array.token = token && token[0] + step + token[1];
    array.logPrefix = logs && logs[0] + step + logs[1];
    array.keptIndexes = kept;
    array.taskIds = table.ids[row]!;
    array.attemptNumbers = byIndex(table.numbers[row]!, kept);
    array.retriesUsed = byIndex(table.retried[row]!, kept);
    array.fingerprintValues = byIndex<string>(table.values[row]!, kept) ?? undefined;
    array.dependencyDigests = byIndex<number>(table.needs[row]!, kept) ?? undefined;
    array.doneClaims = byIndex(table.done[row]!, kept);
    // The rest of a pack is not kept, and only explains why an attempt did not succeed.
    if (array.elements !== undefined && typeof array.doneClaims !== "string") {
      Object.defineProperty(array, "joined", { get: () => history.arrayOf(array.token!) });
    }
    return array;
  });
}

function aroundStep(text: string | undefined): [before: string, after: string] | undefined {
  if (text === undefined) return undefined;
  const at = text.indexOf(STEP);
  return [text.slice(0, at), text.slice(at + STEP.length)];
}

/** A stored list has an item for each attempt that is kept. */
function byIndex<T>(stored: T | T[], kept: number[] | undefined): Column<T> {
  if (!kept || !Array.isArray(stored)) return stored;
  return new Map(kept.map((index, nth) => [index, stored[nth]!]));
}
