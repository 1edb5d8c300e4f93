import { spawn } from "node:child_process";
import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import type { Environment, ProcessId } from "../../system/process.js";
import type { Accounting } from "../scheduler.js";
import { bashArguments, recordStart } from "./files.js";
import type { Element } from "./ready-queue.js";
import { GRACE_MS, lives, ownMb, readSessions, residentMb, signalSession } from "./sessions.js";

// The elements that are running: starts them, watches their memory, stops them, and says when each has ended.

const SAMPLE_MS = 250;
/** On a machine with very many processes, reading /proc takes at most one part in this many of a core. */
const SAMPLE_SHARE = 20;

interface Running extends Element {
  account: Accounting;
  /** Set for another runner's element, whose exit this one is not told of. */
  adopted?: ProcessId;
  exited?: boolean;
  killAt?: number;
}

export class Supervisor {
  /** By the wrapper's pid, which is also the session's id. */
  readonly #running = new Map<number, Running>();
  /** Sessions whose wrapper has ended since the last look. As on a cluster, what they left behind is killed. */
  readonly #left = new Set<number>();
  readonly #onEnd: (element: Element, account: Accounting) => void;
  #nextSample = 0;

  constructor(onEnd: (element: Element, account: Accounting) => void) {
    this.#onEnd = onEnd;
  }

  get idle(): boolean {
    return this.#running.size === 0;
  }

  start(one: Element, stepFolder: string, env: Environment): void {
    const { submission } = one.lane;
    const fail = (error: Error): void =>
      this.#onEnd(one, { cause: "lost", detail: `could not start: ${error.message}` });
    recordStart(stepFolder, submission.token, one.element, () => {
      let output: number | undefined;
      try {
        const { folder, prefix, suffix } = submission.output;
        output = openSync(join(folder, `${prefix}${one.element}${suffix}`), "a");
        const child = spawn("bash", bashArguments(submission, one.element), {
          cwd: "/",
          env,
          detached: true,
          stdio: ["ignore", output, output],
        });
        const { pid } = child.once("error", fail);
        if (pid === undefined) return undefined;
        this.#running.set(pid, { ...one, account: {} });
        child.once("exit", (_, signal) => this.#exited(pid, signal));
        return pid;
      } catch (error) {
        setImmediate(fail, error as Error);
        return undefined;
      } finally {
        if (output !== undefined) closeSync(output);
      }
    });
  }

  adopt(one: Element, wrapper: ProcessId): void {
    this.#running.set(wrapper.pid, { ...one, account: {}, adopted: wrapper });
  }

  /** TERM now, and KILL from `look` once the grace is over. */
  cancel(isChosen: (one: Element) => boolean): void {
    const sessions = readSessions();
    for (const [pid, one] of this.#running) {
      if (one.killAt !== undefined || !isChosen(one)) continue;
      one.account.cause = "cancelled";
      one.killAt = performance.now() + GRACE_MS;
      signalSession(pid, sessions.get(pid) ?? [], "SIGTERM");
    }
  }

  /** To be called often. Reads /proc when a sample is due, when something is being stopped, or if told to. */
  look(now = false): void {
    const began = performance.now();
    if (this.idle && this.#left.size === 0) return;
    if (!now && began < this.#nextSample && ![...this.#running.values()].some((one) => one.killAt))
      return;
    const before = process.cpuUsage();
    const sessions = readSessions();
    for (const pid of this.#left) {
      const members = sessions.get(pid) ?? [];
      // A session that has a leader again is a stranger's, who was given the same pid.
      if (!members.includes(pid)) signalSession(pid, members, "SIGKILL");
    }
    this.#left.clear();
    for (const [pid, one] of [...this.#running]) {
      const members = sessions.get(pid) ?? [];
      if (one.adopted && !lives(one.adopted)) one.exited = true;
      if (one.killAt === undefined) {
        if (one.exited) this.#finish(pid);
        else this.#measure(pid, one, members);
      } else if (one.exited && (members.length === 0 || began > one.killAt + GRACE_MS))
        this.#finish(pid);
      else if (began > one.killAt) signalSession(pid, members, "SIGKILL");
    }
    // By CPU time: on a busy machine one slow look would otherwise leave memory unwatched for many seconds.
    const { user, system } = process.cpuUsage(before);
    this.#nextSample = began + Math.max(SAMPLE_MS, (SAMPLE_SHARE * (user + system)) / 1000);
  }

  #measure(pid: number, one: Running, members: number[]): void {
    if (members.length === 0) return;
    const allowed = one.lane.submission.resources.memoryMb ?? Infinity;
    const resident = residentMb(members);
    const used = resident.now > allowed ? ownMb(members) : resident.now;
    one.account.peakMemoryMb = Math.ceil(
      Math.max(one.account.peakMemoryMb ?? 0, used, resident.highest),
    );
    if (used <= allowed) return;
    one.account.cause = "memory";
    one.account.detail = `used ${Math.ceil(used)}M of memory, and had asked for ${allowed}M`;
    one.killAt = performance.now() + GRACE_MS;
    // The task gets no grace, in which it would go on growing.
    signalSession(pid, members, "SIGTERM", "SIGKILL");
  }

  #exited(pid: number, signal: NodeJS.Signals | null): void {
    const one = this.#running.get(pid)!;
    one.exited = true;
    if (signal && one.killAt === undefined) {
      // Its task may still be running, and must be gone before anything that waits for it starts.
      Object.assign(one.account, { cause: "lost", detail: `its wrapper was killed by ${signal}` });
      one.killAt = performance.now();
    }
    if (one.killAt === undefined) this.#finish(pid);
    else this.look();
  }

  #finish(pid: number): void {
    const one = this.#running.get(pid)!;
    this.#running.delete(pid);
    this.#left.add(pid);
    this.#onEnd(one, one.account);
  }
}
