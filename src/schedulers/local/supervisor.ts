// Looks after the array elements that are running: starts their wrappers, watches their memory,
// stops them, and reports the end of each.

import type { Environment, ProcessId } from "../../system/process.js";
import type { Accounting } from "../scheduler.js";
import { listedGpus, withGpus } from "./allocation.js";
import { recordReuse, recordStart } from "./files.js";
import type { ArrayElement } from "./ready-queue.js";
import {
  environmentOf,
  GRACE_MS,
  isRunning,
  proportionalMb,
  readSessions,
  residentMb,
  signalSession,
} from "./sessions.js";
import { WrapperProcess } from "./wrapper-process.js";

const SAMPLE_MS = 250;
/** Reading /proc is slow when there are many processes, so it gets at most this part of a core. */
const MAX_SAMPLING_LOAD = 0.05;
/** A wrapper is used again only after an element as short as this. Others would gain nothing. */
const SHORT_ELEMENT_MS = 1_000;

interface RunningElement extends ArrayElement {
  accounting: Accounting;
  gpus: string[];
  wrapper?: WrapperProcess;
  startedAt?: number;
  /** The wrapper of an element that another runner started. Its exit sends this runner no event. */
  adopted?: ProcessId;
  wrapperExited?: boolean;
  /** The element is being stopped, and its processes get SIGKILL at this time. */
  killAt?: number;
}

export class Supervisor {
  /** The key is the wrapper's pid, which is also the id of the element's session. */
  readonly #running = new Map<number, RunningElement>();
  /** These sessions have ended since the last poll. As on a cluster, their leftovers are killed. */
  readonly #endedSessions = new Set<number>();
  readonly #onEnd: (ended: ArrayElement, accounting: Accounting) => void;
  /** This is set only during a call of `onEnd`, to the wrapper whose element has just ended. */
  #idle: WrapperProcess | undefined;
  #nextSample = 0;

  constructor(onEnd: (ended: ArrayElement, accounting: Accounting) => void) {
    this.#onEnd = onEnd;
  }

  get isIdle(): boolean {
    return this.#running.size === 0;
  }

  start(next: ArrayElement, stepFolder: string, env: Environment): void {
    const { submission } = next.array;
    const fail = (error: Error): void =>
      this.#onEnd(next, { cause: "lost", detail: `could not start: ${error.message}` });
    const gpus = this.#freeGpus(env).slice(0, submission.resources.gpus?.count ?? 0);
    const track = (wrapper: WrapperProcess): void => {
      const startedAt = performance.now();
      this.#running.set(wrapper.pid!, { ...next, accounting: {}, gpus, wrapper, startedAt });
    };
    const idle = this.#idle;
    if (idle?.id && idle.canRun(submission) && gpus.length === 0) {
      recordReuse(stepFolder, submission.token, next.element, idle.id);
      try {
        idle.run(submission, next.element);
        this.#idle = undefined;
        track(idle);
      } catch (error) {
        setImmediate(fail, error as Error);
      }
      return;
    }
    recordStart(stepFolder, submission.token, next.element, () => {
      try {
        const ownEnv = gpus.length > 0 ? withGpus(env, gpus) : env;
        const wrapper: WrapperProcess = new WrapperProcess(submission, next.element, ownEnv, {
          onIdle: () => this.#onWrapperIdle(wrapper),
          onExit: (signal) => this.#onWrapperExit(wrapper, signal),
          onError: fail,
        });
        if (wrapper.pid !== undefined) track(wrapper);
        return wrapper.id;
      } catch (error) {
        setImmediate(fail, error as Error);
        return undefined;
      }
    });
  }

  adopt(orphan: ArrayElement, wrapper: ProcessId): void {
    const hasGpus = orphan.array.submission.resources.gpus?.count;
    const gpus = hasGpus ? listedGpus(environmentOf(wrapper.pid)) : [];
    this.#running.set(wrapper.pid, { ...orphan, accounting: {}, gpus, adopted: wrapper });
  }

  #freeGpus(env: Environment): string[] {
    const isTaken = (id: string): boolean =>
      [...this.#running.values()].some(({ gpus }) => gpus.includes(id));
    return listedGpus(env).filter((id) => !isTaken(id));
  }

  /** Sends SIGTERM to the selected elements. `poll` sends SIGKILL once the grace period is over. */
  cancel(isSelected: (running: ArrayElement) => boolean): void {
    const sessions = readSessions();
    for (const [pid, running] of this.#running) {
      if (running.killAt !== undefined || !isSelected(running)) continue;
      running.accounting.cause = "cancelled";
      running.killAt = performance.now() + GRACE_MS;
      signalSession(pid, sessions.get(pid) ?? [], "SIGTERM");
    }
  }

  /**
   * Checks on every element. The runner calls this often, but it reads /proc only when a memory
   * sample is due, when an element is being stopped, or with `force`.
   */
  poll({ force = false } = {}): void {
    const now = performance.now();
    if (this.isIdle && this.#endedSessions.size === 0) return;
    if (!force && now < this.#nextSample && !this.#isStoppingAny()) return;
    const cpuBefore = process.cpuUsage();
    const sessions = readSessions();
    for (const pid of this.#endedSessions) {
      const members = sessions.get(pid) ?? [];
      // If the session has a leader again, an unrelated process has been given the same pid.
      if (!members.includes(pid)) signalSession(pid, members, "SIGKILL");
    }
    this.#endedSessions.clear();
    for (const [pid, running] of [...this.#running]) {
      this.#pollElement(pid, running, sessions.get(pid) ?? [], now);
    }
    // The pause goes by CPU time. By wall time, one slow poll on a busy machine would leave memory
    // unwatched for many seconds.
    const { user, system } = process.cpuUsage(cpuBefore);
    const cpuMs = (user + system) / 1000;
    this.#nextSample = now + Math.max(SAMPLE_MS, cpuMs / MAX_SAMPLING_LOAD);
  }

  #isStoppingAny(): boolean {
    return [...this.#running.values()].some(({ killAt }) => killAt !== undefined);
  }

  #pollElement(pid: number, running: RunningElement, members: number[], now: number): void {
    if (running.adopted && !isRunning(running.adopted)) running.wrapperExited = true;
    const { wrapperExited, killAt } = running;
    if (killAt === undefined) {
      if (wrapperExited) this.#finish(pid);
      else this.#checkMemory(pid, running, members);
    } else if (wrapperExited && (members.length === 0 || now > killAt + GRACE_MS)) {
      // A process that outlives SIGKILL by a whole grace period is not waited for any longer.
      this.#finish(pid);
    } else if (now > killAt) {
      signalSession(pid, members, "SIGKILL");
    }
  }

  #checkMemory(pid: number, running: RunningElement, members: number[]): void {
    if (members.length === 0) return;
    const { accounting } = running;
    const allowed = running.array.submission.resources.memoryMb ?? Infinity;
    const resident = residentMb(members);
    // The quick figure counts shared pages many times, so the slow one decides on a kill.
    const used = resident.now > allowed ? proportionalMb(members) : resident.now;
    accounting.peakMemoryMb = Math.ceil(
      Math.max(accounting.peakMemoryMb ?? 0, used, resident.peak),
    );
    if (used <= allowed) return;
    accounting.cause = "memory";
    accounting.detail = `used ${Math.ceil(used)}M of memory, and had asked for ${allowed}M`;
    running.killAt = performance.now() + GRACE_MS;
    // Only the wrapper gets a grace period, because the task would go on growing during one.
    signalSession(pid, members, "SIGTERM", "SIGKILL");
  }

  /** Ends the element, and offers its wrapper to whichever element that lets start. */
  #onWrapperIdle(wrapper: WrapperProcess): void {
    const pid = wrapper.pid!;
    const running = this.#running.get(pid);
    if (running?.wrapper !== wrapper) return;
    const isReusable =
      running.killAt === undefined &&
      running.gpus.length === 0 &&
      performance.now() - running.startedAt! < SHORT_ELEMENT_MS;
    if (!isReusable) {
      wrapper.dismiss();
      return;
    }
    this.#running.delete(pid);
    this.#idle = wrapper;
    this.#onEnd(running, running.accounting);
    this.#idle?.dismiss();
    this.#idle = undefined;
  }

  #onWrapperExit(wrapper: WrapperProcess, signal: NodeJS.Signals | null): void {
    const pid = wrapper.pid!;
    const running = this.#running.get(pid);
    if (running?.wrapper !== wrapper) return;
    running.wrapperExited = true;
    if (signal && running.killAt === undefined) {
      // The task may still be running, and it must be gone before its dependents start.
      running.accounting.cause = "lost";
      running.accounting.detail = `its wrapper was killed by ${signal}`;
      running.killAt = performance.now();
    }
    if (running.killAt === undefined) this.#finish(pid);
    else this.poll();
  }

  #finish(pid: number): void {
    const running = this.#running.get(pid)!;
    this.#running.delete(pid);
    this.#endedSessions.add(pid);
    const { accounting, startedAt } = running;
    // A wrapper that was killed could not record when its task ended.
    if (accounting.cause && accounting.cause !== "cancelled" && startedAt !== undefined) {
      accounting.runSeconds = Math.round(performance.now() - startedAt) / 1000;
    }
    this.#onEnd(running, accounting);
  }
}
