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
