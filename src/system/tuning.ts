// Tunes V8 for a pipeline of very many jobs. That reaches the whole process, so it happens only in
// the `flow` command, and never in a program that uses the library.
let isAllowed = false;

export function allowTuning(): void {
  isAllowed = true;
}

/**
 * Node 20 optimizes any function that has run for a moment. With thousands of jobs, that is nearly
 * half of a command's CPU time, and the command ends before it pays. Other versions of V8 do not
 * know this flag, and would say so. Setting it costs a small pipeline more than it saves.
 */
export async function tuneForManyJobs(): Promise<void> {
  if (!isAllowed || !process.versions.v8.startsWith("11.3.")) return;
  (await import("node:v8")).setFlagsFromString("--interrupt-budget=1000000");
}
