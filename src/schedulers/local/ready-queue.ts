import type { Resources } from "../../pipeline/model.js";
import type { Graph, Submission } from "../scheduler.js";
import type { Capacity } from "./files.js";

// Which element may start next. It touches no process and no file, and its work is linear in elements and gates.

/** A submission, and how far its elements have come. */
export interface ArrayProgress {
  readonly submission: Submission;
  readonly states: Uint8Array;
  /** For each element, the gates that are still shut; a delay counts as one. */
  readonly openBarriers: Uint32Array;
  /** The gates that wait for an element. */
  readonly dependents: Map<number, Barrier[]>;
  /** Elements in the order they became ready. Those before `next` have been dealt with. */
  readonly ready: number[];
  next: number;
}

export interface Element {
  lane: ArrayProgress;
  element: number;
}

interface Barrier {
  unended: number;
  waiting: Element[];
}

const WAITING = 0;
const RUNNING = 1;
const ENDED = 2;

/** What an element asks for. No memory request reserves none. */
export function request({ cpus, ranks, memoryMb }: Resources): Capacity {
  return { cpus: cpus ?? ranks ?? 1, memoryMb: memoryMb ?? 0 };
}

export class ReadyQueue {
  readonly #lanes = new Map<string, ArrayProgress>();
  /** Lanes with ready elements, by job. Both are in order of arrival. */
  readonly #queue = new Map<string, Set<ArrayProgress>>();
  readonly #runningByJob = new Map<string, number>();
  readonly #used: Capacity = { cpus: 0, memoryMb: 0 };
  #unended = 0;

  get drained(): boolean {
    return this.#unended === 0;
  }

  lane(token: string): ArrayProgress | undefined {
    return this.#lanes.get(token);
  }

  /** A gate does not wait for a token that was never added. A submission with a delay waits for `wake`. */
  add({ submissions, gates }: Pick<Graph, "submissions" | "gates">): void {
    const lanes = submissions.map(({ gates: _, ...submission }) => this.#open(submission));
    const built = gates.map((members) => this.#gate(members));
    for (const [index, lane] of lanes.entries()) {
      const { gates: waits, delaySeconds, size } = submissions[index]!;
      this.#unended += size;
      for (let element = 1; element <= size; element++) {
        const openBarriers = (waits[element - 1] ?? [])
          .map((gate) => built[gate]!)
          .filter((gate) => gate.unended > 0);
        for (const gate of openBarriers) gate.waiting.push({ lane, element });
        lane.openBarriers[element] = openBarriers.length + 1;
        if (!delaySeconds) this.#pass({ lane, element });
      }
    }
  }

  wake(token: string): void {
    const lane = this.#lanes.get(token)!;
    for (let element = 1; element <= lane.submission.size; element++) this.#pass({ lane, element });
  }

  /** Takes on what is still running of a dead runner's submission. The rest of it counts as ended. */
  adopt(submission: Submission, running: number[]): Element[] {
    const lane = this.#open(submission);
    lane.states.fill(ENDED);
    this.#unended += running.length;
    return running.map((element) => this.#begin(lane, element));
  }

  /**
   * The next element to start, now counted as running. One that does not fit yet keeps its place: what it asks for
   * is set aside, and later ones get only the rest.
   */
  take(capacity: Capacity): Element | undefined {
    let cpus = capacity.cpus - this.#used.cpus;
    let memoryMb = capacity.memoryMb - this.#used.memoryMb;
    for (const job of this.#queue.keys()) {
      if (cpus <= 0 || this.#used.memoryMb > capacity.memoryMb) break;
      const lane = this.#firstReady(job);
      if (!lane || (this.#runningByJob.get(job) ?? 0) >= (lane.submission.limit ?? Infinity))
        continue;
      const asked = request(lane.submission.resources);
      const wanted =
        asked.cpus > capacity.cpus || asked.memoryMb > capacity.memoryMb ? capacity : asked;
      if (wanted.cpus <= cpus && wanted.memoryMb <= Math.max(memoryMb, 0)) {
        return this.#begin(lane, lane.ready[lane.next++]!);
      }
      cpus -= wanted.cpus;
      memoryMb -= wanted.memoryMb;
    }
    return undefined;
  }

  isWaiting({ lane, element }: Element): boolean {
    return lane.states[element] === WAITING;
  }

  /** For an element that is running or waiting. */
  end({ lane, element }: Element): void {
    if (lane.states[element] === RUNNING) this.#count(lane, -1);
    lane.states[element] = ENDED;
    this.#unended--;
    for (const gate of lane.dependents.get(element) ?? []) {
      if (--gate.unended === 0) for (const waiting of gate.waiting) this.#pass(waiting);
    }
    lane.dependents.delete(element);
  }

  #open(submission: Submission): ArrayProgress {
    const length = submission.size + 1;
    const lane: ArrayProgress = {
      submission,
      states: new Uint8Array(length),
      openBarriers: new Uint32Array(length),
      dependents: new Map(),
      ready: [],
      next: 0,
    };
    this.#lanes.set(submission.token, lane);
    return lane;
  }

  #gate(members: Graph["gates"][number]): Barrier {
    const gate: Barrier = { unended: 0, waiting: [] };
    for (const [token, element] of members) {
      const lane = this.#lanes.get(token);
      if (!lane || lane.states[element] === ENDED) continue;
      gate.unended++;
      if (!lane.dependents.get(element)?.push(gate)) lane.dependents.set(element, [gate]);
    }
    return gate;
  }

  #pass({ lane, element }: Element): void {
    if (--lane.openBarriers[element]! > 0) return;
    lane.ready.push(element);
    const { job } = lane.submission;
    if (!this.#queue.get(job)?.add(lane)) this.#queue.set(job, new Set([lane]));
  }

  /** Drops from the queue what has started or been cancelled. */
  #firstReady(job: string): ArrayProgress | undefined {
    const lanes = this.#queue.get(job)!;
    for (const lane of lanes) {
      while (lane.next < lane.ready.length && lane.states[lane.ready[lane.next]!] !== WAITING)
        lane.next++;
      if (lane.next < lane.ready.length) return lane;
      lanes.delete(lane);
    }
    this.#queue.delete(job);
    return undefined;
  }

  #begin(lane: ArrayProgress, element: number): Element {
    lane.states[element] = RUNNING;
    this.#count(lane, 1);
    // At once, or a job that becomes ready again and again would keep its old place ahead of one that waits.
    if (this.#queue.has(lane.submission.job)) this.#firstReady(lane.submission.job);
    return { lane, element };
  }

  #count({ submission: { job, resources } }: ArrayProgress, change: 1 | -1): void {
    const { cpus, memoryMb } = request(resources);
    this.#used.cpus += change * cpus;
    this.#used.memoryMb += change * memoryMb;
    this.#runningByJob.set(job, (this.#runningByJob.get(job) ?? 0) + change);
  }
}
