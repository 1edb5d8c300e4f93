// Looks after the array elements that are running: starts their wrappers, watches their memory,
// stops them, and reports the end of each.
import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import type { Environment, ProcessId } from "../../system/process.js";
import type { Accounting } from "../scheduler.js";
import { bashArguments, recordStart } from "./files.js";
import type { ArrayElement } from "./ready-queue.js";
import {
  GRACE_MS,
  isRunning,
  proportionalMb,
  readSessions,
  residentMb,
  signalSession,
} from "./sessions.js";

const SAMPLE_MS = 250;
/** Reading /proc is slow when there are many processes, so it gets at most this part of a core. */
const MAX_SAMPLING_LOAD = 0.05;

interface RunningElement extends ArrayElement {
  accounting: Accounting;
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
    recordStart(stepFolder, submission.token, next.element, () => {
      let output: number | undefined;
      try {
        const { folder, prefix, suffix } = submission.output;
        output = openSync(join(folder, `${prefix}${next.element}${suffix}`), "a");
        const child = spawn("bash", bashArguments(submission, next.element), {
          cwd: "/",
          env,
          detached: true,
          stdio: ["ignore", output, output],
        });
        const { pid } = child.once("error", fail);
        if (pid === undefined) return undefined;
        this.#running.set(pid, { ...next, accounting: {} });
        child.once("exit", (_, signal) => this.#onWrapperExit(pid, signal));
        return pid;
      } catch (error) {
        setImmediate(fail, error as Error);
        return undefined;
      } finally {
        if (output !== undefined) closeSync(output);
      }
    });
  }

  adopt(orphan: ArrayElement, wrapper: ProcessId): void {
    this.#running.set(wrapper.pid, { ...orphan, accounting: {}, adopted: wrapper });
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

  #onWrapperExit(pid: number, signal: NodeJS.Signals | null): void {
    const running = this.#running.get(pid)!;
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
    this.#onEnd(running, running.accounting);
  }
}
