// Made-up runs, for the views to draw.

import { groupFailures } from "../../src/api/failures.js";
import type { AttemptRecord, History, TaskHistory as Task } from "../../src/api/history.js";
import type { Counts, State } from "../../src/types.js";

export const START = 1_800_000_000;

/** What the report is told beside the history. */
export const CONTEXT = {
  now: START + 200,
  nextSteps: [["Run them again:", "flow resubmit demo.yaml"]] as [string, string][],
  folder: "/data/demo",
};

/** `{ b: "a", c: "a b" }`: each job with what it needs, parents first. */
export function graphOf(needs: Record<string, string>, counts?: Record<string, Counts>) {
  const jobs = Object.entries(needs).map(([job, parents]) => {
    const own = counts?.[job] ?? { new: 1 };
    const state = Object.keys(own).at(-1) as State;
    return {
      job,
      needs: parents.split(" ").filter(Boolean),
      state,
      counts: own,
      retried: 0,
      after: [] as string[],
    };
  });
  return { pipeline: "demo", scheduler: counts ? ("slurm" as const) : null, jobs };
}

export function attempt(changes: Partial<AttemptRecord> = {}): AttemptRecord {
  return {
    attempt: 1,
    state: "done",
    reason: null,
    exitCode: 0,
    log: "/nowhere/1.log",
    host: "node1",
    queuedAt: START,
    startedAt: START + 10,
    endedAt: START + 110,
    asked: { cpus: 1, memoryMb: 1024, seconds: 300 },
    used: { cpuSeconds: 100, memoryMb: 800 },
    ...changes,
  };
}

/** A task in the state of its last attempt. */
export function task(id: string, attempts: AttemptRecord[], changes: Partial<Task> = {}): Task {
  const {
    state = "new",
    reason = null,
    exitCode = null,
    log = null,
    attempt = 0,
  } = attempts.at(-1) ?? {};
  const job = id.split("[")[0]!;
  return {
    id,
    job,
    vars: {},
    state,
    reason,
    exitCode,
    attempt,
    schedulerId: null,
    log,
    detail: null,
    attempts,
    request: attempts[0]?.asked ?? {},
    queuedAt: null,
    blockedBy: null,
    ...changes,
  };
}

/** Each job needs the one before it, unless `needs` says otherwise. */
export function historyOf(tasks: Task[], needs: Record<string, string> = {}): History {
  const counts: Counts = {};
  const byJob: Record<string, Counts> = {};
  for (const { job, state } of tasks) {
    byJob[job] ??= {};
    for (const into of [counts, byJob[job]]) into[state] = (into[state] ?? 0) + 1;
  }
  const chain = Object.fromEntries(
    Object.keys(byJob).map((job, i, all) => [job, needs[job] ?? all[i - 1] ?? ""]),
  );
  const state = counts.failed ? "failed" : "done";
  const failures = groupFailures(
    tasks
      .filter(({ state }) => state === "failed")
      .map((one) => ({ ...one, asked: one.attempts.at(-1)?.asked ?? {} })),
  );
  const blockedJobs = new Map<string, string[]>();
  for (const { job, blockedBy } of tasks.filter(({ blockedBy }) => blockedBy)) {
    const blocker = blockedBy.id.split("[")[0];
    blockedJobs.set(blocker, [...new Set([...(blockedJobs.get(blocker) ?? []), job])]);
  }
  const facts = {
    workdir: "/data/demo",
    state,
    counts,
    tasks,
    failures,
    estimate: null,
    notes: [],
  };
  return {
    status: { ...graphOf(chain, byJob), ...facts },
    blockedJobs,
    mask: (data) => data,
    tasks,
    jobs: Object.keys(byJob).map((name) => ({ name, run: { at: 0, text: "true" }, resources: {} })),
    file: "demo.yaml",
    submittedAt: START,
    stalled: false,
  };
}

export function failed(changes: Partial<AttemptRecord> = {}): AttemptRecord {
  return attempt({ state: "failed", reason: "exit", exitCode: 1, ...changes });
}
