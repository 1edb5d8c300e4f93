// Looks after the array elements that are running: starts their wrappers, watches their memory,
// stops them, and reports the end of each.

import { type ChildProcess, spawn } from "node:child_process";
import { closeSync, openSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { dirname, join } from "node:path";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import { quote } from "../../system/quote.js";
import type { Accounting, Submission } from "../scheduler.js";
import { listedGpus, withGpus } from "./allocation.js";
import { bashArguments, recordReuse, recordStart } from "./files.js";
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
    this.#onEnd(running, running.accounting);
  }
}

interface WrapperEvents {
  /** The element has ended, and the process waits for another. */
  onIdle(): void;
  onExit(signal: NodeJS.Signals | null): void;
  onError(error: Error): void;
}

/**
 * A wrapper that the runner has started. Starting bash and reading the wrapper cost more than a
 * short task does, so the process may go on to another element of its step.
 *
 * Its descriptor 3 is a socket, and run_as_worker in src/wrapper/wrapper.sh is the other end. When an element has
 * ended, the wrapper sends a line that names the temporary files to remove. It then gets a line of
 * bash that names its next element, or the end of its input.
 */
class WrapperProcess {
  /** This is undefined if the process could not be started, and `onError` will then be called. */
  readonly pid: number | undefined;
  readonly id: ProcessId | undefined;
  readonly #script: string;
  readonly #socket: Socket | null;
  /** The array whose settings the process has been sent. */
  #submission: Submission | undefined;

  constructor(submission: Submission, element: number, env: Environment, events: WrapperEvents) {
    const output = openOutput(submission, element);
    let child: ChildProcess;
    try {
      child = spawn("bash", bashArguments(submission, element), {
        cwd: "/",
        env: isPack(submission) ? env : { ...env, __flow_worker: "1" },
        detached: true,
        stdio: ["ignore", output, output, isPack(submission) ? "ignore" : "pipe"],
      });
    } finally {
      closeSync(output);
    }
    child.once("error", events.onError).once("exit", (_, signal) => events.onExit(signal));
    this.pid = child.pid;
    this.id = child.pid === undefined ? undefined : identify(child.pid);
    this.#script = submission.wrapper[0]!;
    this.#socket = child.stdio[3] as Socket | null;
    let received = "";
    // The socket fails only when the process has ended, which its exit reports.
    this.#socket?.on("error", () => {});
    this.#socket?.setEncoding("utf8").on("data", (text: string) => {
      received += text;
      if (!received.endsWith("\n")) return;
      this.#removeFiles(received.match(/\d+\/\d+\.\w+/g) ?? []);
      received = "";
      events.onIdle();
    });
  }

  canRun(submission: Submission): boolean {
    return submission.wrapper[0] === this.#script && !isPack(submission);
  }

  run(submission: Submission, element: number): void {
    // The file is made here, so that a failure can be reported with its cause.
    closeSync(openOutput(submission, element));
    let request = `GIVEN_ELEMENT=${element}`;
    // Bash reads a socket a byte at a time, so an array's settings are sent only once.
    if (submission !== this.#submission) {
      const { folder, prefix, suffix } = submission.output;
      const words = [...submission.wrapper.slice(1), join(folder, prefix), suffix];
      request += `; set_array ${words.map(quote).join(" ")}`;
    }
    this.#submission = submission;
    this.#socket!.write(`${request}\n`);
  }

  /** The process exits when it next waits for an element. */
  dismiss(): void {
    this.#socket?.destroy();
  }

  #removeFiles(paths: string[]): void {
    for (const path of paths) {
      try {
        unlinkSync(join(dirname(this.#script), path));
      } catch {
        // A temporary file that stays does no harm.
      }
    }
  }
}

/** A pack changes its wrapper's traps, so it gets a process of its own. */
function isPack({ wrapper: [, , , tasksInElement] }: Submission): boolean {
  return tasksInElement !== "1";
}

function openOutput({ output }: Submission, element: number): number {
  return openSync(join(output.folder, `${output.prefix}${element}${output.suffix}`), "a");
}
