import { chunk } from "../../system/collections.js";
import type { Accounting, FinishedElement } from "../scheduler.js";
import type { Client } from "../shared/client.js";
import { type History, parseHistories } from "./history.js";

/** IBM's termination reasons. */
const CAUSES: [reason: RegExp, cause: Accounting["cause"]][] = [
  [/^TERM_(MEMLIMIT|SWAP)\b/, "memory"],
  [/^TERM_(RUNLIMIT|CPULIMIT|DEADLINE)\b/, "timeout"],
  [/^TERM_((FORCE_)?(OWNER|ADMIN)|BUCKET_KILL)\b/, "cancelled"],
  [/^TERM_/, "lost"],
];

/** 128 plus USR2 or XCPU, which LSF sends at the run limit and the CPU limit. */
const OUT_OF_TIME = [140, 152];
/** Limits are printed to a tenth of a minute. */
const ROUNDING_SECONDS = 3;
/** How many event logs bhist may search. All of them, `-n 0`, can take a busy site many minutes. */
const EVENT_LOGS = 10;

export async function readAccounting(
  client: Client,
  ended: FinishedElement[],
  now: Date,
): Promise<Accounting[]> {
  const ids = ended.map(({ id, element }) => `${id}[${element}]`);
  const recent = await read(client, ["bjobs", "-l"], ids, now);
  // bhist is slow, since it reads the event log, but it knows forgotten jobs and who killed one.
  const unexplained = ids.filter((id) => !recent.get(id)?.termination);
  const logged = await read(client, ["bhist", "-l"], unexplained, now);
  // bhist reads only the current event log, and LSF starts a new one every 1,000 jobs or so.
  const forgotten = unexplained.filter((id) => !recent.has(id) && !logged.has(id));
  const older = await read(client, ["bhist", "-l", "-n", String(EVENT_LOGS)], forgotten, now);
  for (const [id, history] of older) logged.set(id, history);
  return ids.map((id) => toAccounting(recent.get(id), logged.get(id)));
}

async function read(
  client: Client,
  command: string[],
  ids: string[],
  now: Date,
): Promise<Map<string, History>> {
  const histories = new Map<string, History>();
  for (const batch of chunk(ids, 1000)) {
    // Both print the jobs that they know, whatever their exit status.
    const { stdout } = await client([...command, ...batch], 30);
    for (const history of parseHistories(stdout, now)) histories.set(history.id, history);
  }
  return histories;
}

/**
 * `recent` is from bjobs and `logged` from bhist. volclava gives no reason, so it is worked out
 * from the limits.
 */
export function toAccounting(recent: History | undefined, logged: History | undefined): Accounting {
  const peakMemoryMb = recent?.peakMemoryMb ?? logged?.peakMemoryMb;
  const because = (cause?: Accounting["cause"], detail?: string): Accounting => ({
    cause,
    detail,
    peakMemoryMb,
  });
  const termination = recent?.termination ?? logged?.termination;
  if (termination)
    return because(CAUSES.find(([reason]) => reason.test(termination))?.[1], termination);
  if (logged?.killedBy) return because("cancelled", `bkill by ${logged.killedBy}`);

  const { limits: { memoryMb, run } = {}, started, ended, exitCode } = recent ?? logged ?? {};
  if (memoryMb && peakMemoryMb && peakMemoryMb >= memoryMb) {
    return because(
      "memory",
      `used ${Math.round(peakMemoryMb)}M, and MEMLIMIT is ${Math.round(memoryMb)}M`,
    );
  }
  if (run && started && ended && ended - started >= run.seconds - ROUNDING_SECONDS) {
    return because("timeout", `ran for ${ended - started}s, and RUNLIMIT is ${run.seconds}s`);
  }
  return exitCode && OUT_OF_TIME.includes(exitCode)
    ? because("timeout", `exit code ${exitCode}`)
    : because();
}
