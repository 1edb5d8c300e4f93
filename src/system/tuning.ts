// Tunes V8 for a pipeline of very many jobs. That reaches the whole process, so it happens only in
// the `flow` command, and never in a program that uses the library.
let isAllowed = false;

export function allowTuning(): void {
  isAllowed = true;
}

/**
 * With thousands of jobs, much code runs a few thousand times and nearly all objects live on. So the
 * quick compiler is used at once, the optimizing one late, and the young heap grows in one step.
 * These flags are those of Node 20, and they cost a small pipeline more than they save.
 */
export async function tuneForManyJobs(): Promise<void> {
  if (!isAllowed || !process.versions.v8.startsWith("11.3.")) return;
  const { setFlagsFromString } = await import("node:v8");
  setFlagsFromString("--always-sparkplug");
  setFlagsFromString("--interrupt-budget=1000000");
  setFlagsFromString("--semi-space-growth-factor=16");
}
