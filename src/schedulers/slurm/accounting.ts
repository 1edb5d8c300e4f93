// Why an element left the queue. The controller knows for a few minutes, accounting (where there is
// any) knows a few seconds late, and only the job's output tells a kill by memory polling from a
// failure.

import { chunk, groupBy } from "../../system/collections.js";
import type { Range } from "../../system/ranges.js";
import type { Accounting, FinishedElement } from "../scheduler.js";
import type { Client } from "../shared/client.js";
import { rows } from "./client.js";
import { type JobRecord, parseJobId } from "./squeue.js";

type Cause = NonNullable<Accounting["cause"]>;

const STATES: Record<string, Cause> = {
  OUT_OF_MEMORY: "memory",
  TIMEOUT: "timeout",
  NODE_FAIL: "lost",
  BOOT_FAIL: "lost",
  PREEMPTED: "lost",
  DEADLINE: "lost",
};

/**
 * What slurmstepd writes to a job's output. A kill for memory is followed by a plain CANCELLED, so
 * order matters.
 */
const KILL_MESSAGES: [RegExp, Cause][] = [
  [
    /error: (StepId=\S+ exceeded (virtual )?memory limit.*|Exceeded job memory limit|Detected \d+ oom.kill event.*)/,
    "memory",
  ],
  [/^srun: error: (\S+: tasks? [\d,-]+: Out Of Memory)/m, "memory"],
  [/error: \*\*\* (JOB \d+ ON \S+ CANCELLED AT \S+ DUE TO TIME LIMIT)/, "timeout"],
  [
    /error: \*\*\* (JOB \d+ ON \S+ CANCELLED AT \S+ DUE TO (NODE FAILURE|PREEMPTION|JOB REQUEUE))/,
    "lost",
  ],
  [/error: \*\*\* (JOB \d+ ON \S+ CANCELLED AT \S+( DUE to SIGNAL \w+)?) \*\*\*/, "cancelled"],
];

const IDS_PER_CALL = 500;
/** Up to this many elements of an array are asked for by name; for more, the whole array is. */
const FEW = 10;

/** What the controller or accounting holds about some elements. */
interface Entry {
  elements: Range[];
  state: string;
  reason?: string;
  peakMemoryMb?: number;
}

/** Entries by element. Most name one element; the few that name more are searched. */
class AccountingIndex {
  readonly #single = new Map<string, Entry>();
  readonly #several = new Map<string, Entry[]>();

  add(id: string, entry: Entry): void {
    const [from, to] = entry.elements[0] ?? [];
    if (entry.elements.length === 1 && from === to) this.#single.set(`${id}_${from}`, entry);
    else this.#several.set(id, [...(this.#several.get(id) ?? []), entry]);
  }

  find(id: string, element: number): Entry | undefined {
    const holds = ({ elements }: Entry): boolean =>
      elements.some(([from, to]) => from <= element && element <= to);
    return this.#single.get(`${id}_${element}`) ?? this.#several.get(id)?.find(holds);
  }
}

/** `listed` is the last answer of squeue. `cluster` is set if the jobs are on another cluster. */
export async function readAccounting(
  client: Client,
  ended: FinishedElement[],
  listed: JobRecord[],
  cluster: string | undefined,
): Promise<Accounting[]> {
  const controller = new AccountingIndex();
  for (const record of listed) controller.add(record.id, record);
  const accounting = await readSacct(client, ended, cluster);
  return ended.map((one) => {
    const stored = accounting.find(one.id, one.element);
    const result = toAccounting(one, controller.find(one.id, one.element), stored);
    return stored?.peakMemoryMb ? { ...result, peakMemoryMb: stored.peakMemoryMb } : result;
  });
}

function toAccounting(
  ended: FinishedElement,
  recent: Entry | undefined,
  stored: Entry | undefined,
): Accounting {
  const state = recent?.state ?? stored?.state ?? "";
  if (state === "COMPLETED") return {};
  if (STATES[state]) return { cause: STATES[state], detail: state };
  const output = ended.output();
  for (const [pattern, cause] of KILL_MESSAGES) {
    const detail = pattern.exec(output)?.[1];
    if (detail) return { cause, detail };
  }
  // A job that Slurm cancelled for a failed dependency has no "by", and is not a person's doing.
  if (stored?.state.startsWith("CANCELLED by "))
    return { cause: "cancelled", detail: stored.state };
  if (recent?.state === "CANCELLED" && !recent.reason?.startsWith("DependencyNever")) {
    return { cause: "cancelled", detail: recent.state };
  }
  if (recent?.reason === "JobLaunchFailure") return { cause: "lost", detail: recent.reason };
  return {};
}

async function readSacct(
  client: Client,
  ended: FinishedElement[],
  cluster: string | undefined,
): Promise<AccountingIndex> {
  const jobs = groupBy(ended, ({ id }) => id);
  const ids = [...jobs].flatMap(([id, group]) =>
    group[0]!.size > 1 && group.length <= FEW
      ? group.map(({ element }) => `${id}_${element}`)
      : [id],
  );
  const index = new AccountingIndex();
  for (const batch of chunk(ids.filter(Boolean), IDS_PER_CALL)) {
    const options = [
      "--noheader",
      "--parsable2",
      "--noconvert",
      "--format=jobid,state,maxrss,jobname",
      // Unlike the other commands, sacct does not read SLURM_CLUSTERS.
      ...(cluster ? [`--clusters=${cluster}`] : []),
    ];
    const { status, stdout } = await client(["sacct", ...options, `--jobs=${batch.join(",")}`], 20);
    if (status !== 0) break;
    let last: { jobId: string; entry: Entry } | undefined;
    for (const [text = "", state = "", memory = "", name = ""] of rows(stdout)) {
      const [jobId = "", step] = text.split(".");
      const job = parseJobId(jobId);
      if (step !== undefined && last?.jobId === jobId) {
        last.entry.peakMemoryMb = Math.max(last.entry.peakMemoryMb ?? 0, megabytes(memory));
      } else if (step === undefined && job && name.endsWith(`.${jobs.get(job.id)?.[0]?.token}`)) {
        // The name is checked because ids wrap around.
        last = { jobId, entry: { elements: job.elements, state } };
        index.add(job.id, last.entry);
      }
    }
  }
  return index;
}

/** sacct prints bytes, though some versions print a unit even with `--noconvert`. */
function megabytes(text: string): number {
  const [, number = 0, unit = ""] = /^([\d.]+)([KMGT]?)$/.exec(text) ?? [];
  return Math.ceil((Number(number) * 1024 ** ["", "K", "M", "G", "T"].indexOf(unit)) / 2 ** 20);
}
