// Decides which array element may start next on this machine. Nothing here touches a process or a
// file, and the work is linear in the number of elements and barriers.
import type { Resources } from "../../pipeline/model.js";
import { addTo } from "../../system/collections.js";
import type { Graph, Submission } from "../scheduler.js";
import type { Capacity } from "./files.js";

/** One submitted array, and the progress of its elements. Elements are numbered from 1. */
export interface ArrayProgress {
  readonly submission: Submission;
  /** Each element is WAITING, RUNNING or ENDED. */
  readonly states: Uint8Array;
  /** Each element waits for this many more barriers. The array's start delay counts as one. */
  readonly barriersLeft: Uint32Array;
  /** These barriers wait for an element of this array, by that element's number. */
  readonly dependents: Map<number, Barrier[]>;
  /** Elements are listed here in the order in which they became ready. */
  readonly ready: number[];
  /** The elements of `ready` before this index have started or been cancelled. */
  next: number;
}

export interface ArrayElement {
  array: ArrayProgress;
  element: number;
}

/**
 * A set of elements that others wait for. The barrier is passed when all its members have ended,
 * in any way. `Graph` and local.json store barriers under the key `gates`.
 */
interface Barrier {
  membersLeft: number;
  waiting: ArrayElement[];
}

const WAITING = 0;
const RUNNING = 1;
const ENDED = 2;

/** An element reserves this much. Without a memory request it reserves no memory. */
export function reservationOf({ cpus, ranks, memoryMb, gpus }: Resources): Required<Capacity> {
  return { cpus: cpus ?? ranks ?? 1, memoryMb: memoryMb ?? 0, gpus: gpus?.count ?? 0 };
}

export class ReadyQueue {
  readonly #arraysByToken = new Map<string, ArrayProgress>();
  /** The arrays that have ready elements. Jobs, and each job's arrays, are in order of arrival. */
  readonly #readyByJob = new Map<string, Set<ArrayProgress>>();
  readonly #runningByJob = new Map<string, number>();
  readonly #reserved: Required<Capacity> = { cpus: 0, memoryMb: 0, gpus: 0 };
  #elementsLeft = 0;

  /** True when no element is waiting or running. */
  get isEmpty(): boolean {
    return this.#elementsLeft === 0;
  }

  array(token: string): ArrayProgress | undefined {
    return this.#arraysByToken.get(token);
  }

  /**
   * Adds one step's arrays. A barrier does not wait for an array that was never added. An array
   * with a start delay waits until the caller calls `endDelay`.
   */
  add({ submissions, gates }: Pick<Graph, "submissions" | "gates">): void {
    const arrays = submissions.map(({ gates: _, ...submission }) => this.#addArray(submission));
    const barriers = gates.map((members) => this.#addBarrier(members));
    for (const [index, array] of arrays.entries()) {
      const { gates: barriersByElement, delaySeconds, size } = submissions[index]!;
      this.#elementsLeft += size;
      for (let element = 1; element <= size; element++) {
        const unpassed = (barriersByElement[element - 1] ?? [])
          .map((number) => barriers[number]!)
          .filter((barrier) => barrier.membersLeft > 0);
        for (const barrier of unpassed) barrier.waiting.push({ array, element });
        array.barriersLeft[element] = unpassed.length + 1;
        if (!delaySeconds) this.#passBarrier({ array, element });
      }
    }
  }

  endDelay(token: string): void {
    const array = this.#arraysByToken.get(token)!;
    for (let element = 1; element <= array.submission.size; element++) {
      this.#passBarrier({ array, element });
    }
  }

  /** Makes the only element of an array ready, whatever it waits for. */
  skipBarriers(token: string): void {
    const array = this.#arraysByToken.get(token);
    if (!array?.barriersLeft[1]) return;
    array.barriersLeft[1] = 1;
    this.#passBarrier({ array, element: 1 });
  }

  /** Adds a dead runner's array. The given elements are running, and the rest count as ended. */
  adopt(submission: Submission, running: number[]): ArrayElement[] {
    const array = this.#addArray(submission);
    array.states.fill(ENDED);
    this.#elementsLeft += running.length;
    return running.map((element) => this.#markRunning(array, element));
  }

  /**
   * Returns the next element to start, and counts it as running. An element that does not fit yet
   * keeps its place: its request is set aside, and later elements may use only the rest.
   */
  take(capacity: Capacity): ArrayElement | undefined {
    let freeCpus = capacity.cpus - this.#reserved.cpus;
    let freeMemoryMb = capacity.memoryMb - this.#reserved.memoryMb;
    const allGpus = capacity.gpus ?? Infinity;
    let freeGpus = allGpus - this.#reserved.gpus;
    for (const job of this.#readyByJob.keys()) {
      if (freeCpus <= 0 || this.#reserved.memoryMb > capacity.memoryMb) break;
      const array = this.#firstReadyArray(job);
      if (!array) continue;
      const { limit = Infinity, resources } = array.submission;
      if ((this.#runningByJob.get(job) ?? 0) >= limit) continue;
      // An element that is larger than the machine waits for the whole machine, and runs alone.
      const asked = reservationOf(resources);
      const isTooLarge = asked.cpus > capacity.cpus || asked.memoryMb > capacity.memoryMb;
      const needed = isTooLarge ? capacity : asked;
      const gpus = Math.min(asked.gpus, allGpus);
      if (gpus > Math.max(freeGpus, 0)) {
        // Only GPUs are set aside for it, or the cores would stay idle for as long as it waits.
        freeGpus -= gpus;
        continue;
      }
      if (needed.cpus <= freeCpus && needed.memoryMb <= Math.max(freeMemoryMb, 0)) {
        return this.#markRunning(array, array.ready[array.next++]!);
      }
      freeGpus -= gpus;
      freeCpus -= needed.cpus;
      freeMemoryMb -= needed.memoryMb;
    }
    return undefined;
  }

  isWaiting({ array, element }: ArrayElement): boolean {
    return array.states[element] === WAITING;
  }

  /** Marks a running or waiting element as ended, which may make other elements ready. */
  end({ array, element }: ArrayElement): void {
    if (array.states[element] === RUNNING) this.#countRunning(array, -1);
    array.states[element] = ENDED;
    this.#elementsLeft--;
    for (const barrier of array.dependents.get(element) ?? []) {
      barrier.membersLeft--;
      if (barrier.membersLeft > 0) continue;
      for (const waiting of barrier.waiting) this.#passBarrier(waiting);
    }
    array.dependents.delete(element);
  }

  #addArray(submission: Submission): ArrayProgress {
    const length = submission.size + 1;
    const array: ArrayProgress = {
      submission,
      states: new Uint8Array(length),
      barriersLeft: new Uint32Array(length),
      dependents: new Map(),
      ready: [],
      next: 0,
    };
    this.#arraysByToken.set(submission.token, array);
    return array;
  }

  #addBarrier(members: Graph["gates"][number]): Barrier {
    const barrier: Barrier = { membersLeft: 0, waiting: [] };
    for (const [token, element] of members) {
      const array = this.#arraysByToken.get(token);
      if (!array || array.states[element] === ENDED) continue;
      barrier.membersLeft++;
      addTo(array.dependents, element, barrier);
    }
    return barrier;
  }

  /** Counts one of an element's barriers as passed. After the last one, the element is ready. */
  #passBarrier({ array, element }: ArrayElement): void {
    if (array.barriersLeft[element] === 0 || --array.barriersLeft[element]! > 0) return;
    array.ready.push(element);
    const { job } = array.submission;
    const arrays = this.#readyByJob.get(job);
    if (arrays) arrays.add(array);
    else this.#readyByJob.set(job, new Set([array]));
  }

  /**
   * Finds the job's first array that has a ready element. On the way it drops elements that have
   * started or been cancelled, and it drops the job from the queue if nothing is left.
   */
  #firstReadyArray(job: string): ArrayProgress | undefined {
    const arrays = this.#readyByJob.get(job)!;
    for (const array of arrays) {
      const { ready, states } = array;
      while (array.next < ready.length && states[ready[array.next]!] !== WAITING) array.next++;
      if (array.next < ready.length) return array;
      arrays.delete(array);
    }
    this.#readyByJob.delete(job);
    return undefined;
  }

  #markRunning(array: ArrayProgress, element: number): ArrayElement {
    array.states[element] = RUNNING;
    this.#countRunning(array, 1);
    // A job with nothing else ready leaves the queue now. Otherwise a job that becomes ready again
    // and again would keep its old place, ahead of a job that has been waiting.
    if (this.#readyByJob.has(array.submission.job)) this.#firstReadyArray(array.submission.job);
    return { array, element };
  }

  #countRunning({ submission: { job, resources } }: ArrayProgress, change: 1 | -1): void {
    const { cpus, memoryMb, gpus } = reservationOf(resources);
    this.#reserved.gpus += change * gpus;
    this.#reserved.cpus += change * cpus;
    this.#reserved.memoryMb += change * memoryMb;
    this.#runningByJob.set(job, (this.#runningByJob.get(job) ?? 0) + change);
  }
}
