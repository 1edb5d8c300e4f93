// The types that compacted.jsonl holds. The file is derived from the steps, so unlike the types of
// format.ts these may change, together with `LAYOUT` in compacted-file.ts.
import type { StoredArray, StoredEntry, StoredHeader } from "./format.js";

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
