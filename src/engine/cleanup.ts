// What every step owes the queue and the journal, whatever it plans: noting what it has seen, and clearing away the dead.
import type { Scheduler } from "../schedulers/scheduler.js";
import type { Entry } from "../store/format.js";
import { stopWrappers } from "../store/journal.js";
import { judge, type Verdict } from "../status/attempt-state.js";
import { type Attempt, type Batch, elementsIn, type Ledger, numberOf, type Step } from "../store/history.js";
import { CLAIMED, ENDED, type Records } from "../store/records.js";
import type { Scene } from "./analyze.js";
import { type Observer, sentOf } from "../status/queue.js";

const ATTEMPTS_KEPT = 5;
/** A stalled scheduler may still make a job this long after the call was given up. */
const LATE_JOB_SECONDS = 3600;

type Seen = Pick<Scene, "ledger" | "records" | "observer">;
export type Doomed = { batch: Batch; id: string; elements?: number[] };

export function interruptedSteps(ledger: Ledger): Step[] {
  return ledger.steps.filter((step) => !step.released && step.abandoned === undefined && step.batches.length > 0);
}

export function followUps({ ledger, records, observer }: Seen): { batch: Batch; verdict: Verdict }[] {
  return ledger.batches
    .filter(({ kind }) => kind === "follow-up")
    .map((batch) => ({ batch, verdict: judge({ batch, index: 0, previous: undefined }, records, observer) }));
}

export function isQueued(observer: Observer, batch: Batch): boolean {
  return !batch.closed && (observer.sightings.get(batch.token!)?.entries.length ?? 0) > 0;
}

/** Journal entries for ids that were lost and are found, for elements that cannot start, and for submissions that have gone. */
export function findings({ ledger, observer }: Seen): Entry[] {
  const entries: Entry[] = [];
  const closed: string[] = [];
  for (const [token, batch] of ledger.byToken) {
    if (batch.closed) continue;
    const sighting = observer.sightings.get(token);
    if (sighting && batch.id === undefined) entries.push({ type: "sent", tokens: [token], id: sighting.id });
    for (const entry of new Set(sighting?.entries)) {
      if (entry?.state !== "error") continue;
      const elements = sighting!.entries.flatMap((each, element) => (each === entry ? [element] : []));
      entries.push({ type: "faulty", token, elements, detail: entry.trouble ?? "no reason given" });
    }
    const settled =
      batch.id !== undefined || !batch.intended || Date.now() / 1000 - batch.step.header.at > LATE_JOB_SECONDS;
    if (!sighting && settled && ["gone", "unsent"].includes(observer.presence(batch, 1))) closed.push(token);
  }
  return closed.length > 0 ? [...entries, { type: "closed", tokens: closed }] : entries;
}

/** What is in the queue and will never do anything, children first. With `everything`, all that is in it. */
export function deadWood({ ledger, records, observer }: Seen, everything: boolean = false): Doomed[] {
  const found: Doomed[] = [];
  for (const batch of ledger.byToken.values()) {
    const sighting = observer.sightings.get(batch.token!);
    if (!sighting) continue;
    const twins = sighting.twins.filter(({ state }) => everything || state !== "running");
    for (const id of new Set(twins.map((twin) => twin.id))) found.push({ batch, id });
    const elements: number[] = [];
    let live = 0;
    for (let element = 1; element <= elementsIn(batch); element++) {
      const state = sighting.entries[element]?.state;
      if (!state) continue;
      live++;
      const dead = everything || state === "error" || batch.step.abandoned !== undefined || batch.closed;
      if (dead || isSpent(batch, element, state === "running", records)) elements.push(element);
    }
    if (elements.length > 0)
      found.push({ batch, id: sighting.id, elements: elements.length === live ? undefined : elements });
  }
  return found.reverse();
}

/** One that is running is left to end by itself, unless its task was cancelled. */
function isSpent(batch: Batch, element: number, running: boolean, records: Records): boolean {
  const pack = batch.pack ?? 1;
  let cancelled = false;
  for (let index = (element - 1) * pack; index < Math.min(element * pack, batch.count); index++) {
    const flags = records.flags(batch.step.number, batch.first + index);
    if (flags & ENDED) continue;
    if (batch.step.cancelled.has(batch.first + index)) cancelled = true;
    else if (!(flags & CLAIMED && records.claim({ batch, index, previous: undefined }).withdrawn)) return false;
  }
  return cancelled || (!running && !(records.flags(batch.step.number, batch.first + (element - 1) * pack) & ENDED));
}

export async function clearAway({ ledger, observer }: Seen, doomed: Doomed[]): Promise<void> {
  const targets = new Map<Scheduler, Parameters<Scheduler["cancel"]>[0]>();
  for (const step of new Set(doomed.map(({ batch }) => batch.step)))
    if (step.abandoned !== undefined) stopWrappers(ledger, step);
  for (const { batch, id, elements } of doomed) {
    const scheduler = await observer.schedulerOf(batch);
    const target = { ...sentOf(batch, id), elements };
    if (!targets.get(scheduler)?.push(target)) targets.set(scheduler, [target]);
  }
  for (const [scheduler, own] of targets) await scheduler.cancel(own);
}

/** Makes room for a task's next attempt among those that are kept. */
export function prune(latest: Attempt | undefined, records: Records): void {
  const oldest = records.nextNumber(latest) - ATTEMPTS_KEPT + 1;
  for (let attempt = latest; attempt && oldest > 1; attempt = attempt.previous) {
    const tries = records.kept(attempt);
    if (tries > 0 && numberOf(attempt) + tries <= oldest) records.discard(attempt);
  }
}
