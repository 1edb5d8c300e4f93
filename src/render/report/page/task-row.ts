// The task table's columns, which the page and its script share.
import { showMemory, showTime } from "../../quantities.js";

/** A task as the page's data holds it: a value for each column of the task table. */
export type TaskRow = [
  id: string,
  state: string,
  attempt: number | null,
  queuedSeconds: number | null,
  ranSeconds: number | null,
  memoryMb: number | null,
  cpuPercent: number | null,
  host: string,
  detail: string,
];

export interface Column {
  title: string;
  /** Present for a column of numbers. */
  show?: (value: number) => string;
}

/** In the order of a row's values. */
export const COLUMNS: Column[] = [
  { title: "Task" },
  { title: "State" },
  { title: "Attempt", show: String },
  { title: "Queued for", show: showTime },
  { title: "Ran for", show: showTime },
  { title: "Memory", show: showMemory },
  { title: "CPU eff.", show: (percent: number): string => `${percent}%` },
  { title: "Host" },
  { title: "Detail" },
];
