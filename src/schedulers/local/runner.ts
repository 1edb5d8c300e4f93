// The local runner: the one process that runs a run's array elements on this machine. It takes new
// steps and cancel requests from files (see files.ts), and exits when it has nothing left to run.
import { readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { errorCode } from "../../system/errors.js";
import { listDir } from "../../system/files.js";
import { acquire } from "../../system/lock.js";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import type { Accounting } from "../scheduler.js";
import { appendExitLog, byStep, readExitLog, stepFolder } from "../shared/exit-log.js";
import {
  type CancelRequest,
  type Capacity,
  isSameProcess,
  type LocalPlan,
  readLocalPlan,
  readRunner,
  readUnfinished,
  runnerFile,
  runnerFolder,
} from "./files.js";
import { type ArrayElement, ReadyQueue } from "./ready-queue.js";
import { isRunning } from "./sessions.js";
import { Supervisor } from "./supervisor.js";

const TICK_MS = 100;
const HEARTBEAT_MS = 5_000;

export class LocalRunner {
  readonly #stateFolder: string;
  readonly #folder: string;
  readonly #self: ProcessId = identify(process.pid)!;
  readonly #readyQueue = new ReadyQueue();
  readonly #supervisor = new Supervisor((ended, accounting) => this.#recordEnd(ended, accounting));
  readonly #environmentByStepFolder = new Map<string, Environment>();
  readonly #exit: () => void;
  #capacity: Capacity = { cpus: 0, memoryMb: 0 };
  #lastStep = -1;
  #lastHeartbeat = 0;
  /** This is set while the runner waits for the run's lock in order to exit. */
  #pendingExit: AbortController | undefined;
  #abandoned = false;

  /** The runner calls `exit` when it has finished, and `exit` must end the process. */
  constructor(stateFolder: string, exit: () => void) {
    this.#stateFolder = stateFolder;
    this.#folder = runnerFolder(stateFolder);
    this.#exit = exit;
  }

  start(): void {
    setInterval(() => this.#tick(), TICK_MS);
    this.#tick();
  }

  #tick(): void {
    this.#unlessAbandoned(() => {
      if (!isSameProcess(readRunner(this.#folder), this.#self)) return this.#abandon();
      this.#heartbeat();
      // Requests are listed before steps are read, so a request never names an unknown step.
      const names = listDir(this.#folder);
      this.#readNewSteps();
      for (const name of names) {
        if (/^cancel-.*\.json$/.test(name)) this.#cancel(join(this.#folder, name));
        if (name.startsWith("start-")) this.#startNow(name);
      }
      this.#startReadyElements();
    });
    this.#supervisor.poll();
    if (this.#abandoned && this.#supervisor.isIdle) this.#exit();
  }

  /** A command on another host can tell that the runner is alive only by this file's time. */
  #heartbeat(): void {
    if (Math.abs(Date.now() - this.#lastHeartbeat) < HEARTBEAT_MS) return;
    this.#lastHeartbeat = Date.now();
    utimesSync(runnerFile(this.#folder), new Date(), new Date());
  }

  #readNewSteps(): void {
    const steps = join(this.#stateFolder, "steps");
    const newSteps = listDir(steps).filter((name) => Number(name) > this.#lastStep);
    for (const name of newSteps.sort((a, b) => Number(a) - Number(b))) {
      const folder = join(steps, name);
      const owner = readRunner(folder);
      if (owner) this.#lastStep = Number(name);
      if (!isSameProcess(owner, this.#self)) continue;
      const plan = readLocalPlan(folder);
      this.#capacity = plan.capacity;
      this.#environmentByStepFolder.set(folder, plan.env);
      this.#adoptOrphans(plan.earlier);
      this.#readyQueue.add(plan);
      for (const { token, delaySeconds } of plan.submissions) {
        if (delaySeconds) setTimeout(() => this.#readyQueue.endDelay(token), delaySeconds * 1000);
      }
    }
  }

  /**
   * Takes over the elements that a killed runner left running. New elements may depend on them,
   * and they count towards their job's limit and the machine's capacity.
   */
  #adoptOrphans(earlier: LocalPlan["earlier"]): void {
    const unknown = earlier.filter(({ token }) => !this.#readyQueue.array(token));
    for (const folder of byStep(this.#stateFolder, unknown).keys()) {
      const owner = readRunner(folder);
      if (owner?.host !== this.#self.host) continue;
      const stepOrphans = readUnfinished(folder, owner, readExitLog(folder)).filter(
        ({ wrapper }) => wrapper && isRunning(wrapper),
      );
      for (const submission of readLocalPlan(folder).submissions) {
        if (this.#readyQueue.array(submission.token)) continue;
        const orphans = stepOrphans.filter(({ token }) => token === submission.token);
        const numbers = orphans.map(({ element }) => element);
        for (const [index, adopted] of this.#readyQueue.adopt(submission, numbers).entries()) {
          this.#supervisor.adopt(adopted, orphans[index]!.wrapper!);
        }
      }
    }
  }

  /** Carries out a cancel request. Deleting its file tells the command that it has been done. */
  #cancel(requestFile: string): void {
    const requests = JSON.parse(readFileSync(requestFile, "utf8")) as CancelRequest[];
    const requested = new Map<string, Set<number>>();
    for (const { token, elements } of requests) {
      const array = this.#readyQueue.array(token);
      if (!array) continue;
      const numbers =
        elements ?? Array.from({ length: array.submission.size }, (_, index) => index + 1);
      requested.set(token, new Set([...(requested.get(token) ?? []), ...numbers]));
      const waiting = [...new Set(numbers)].filter((element) =>
        this.#readyQueue.isWaiting({ array, element }),
      );
      for (const element of waiting) this.#readyQueue.end({ array, element });
      const exits = waiting.map((element) => ({ token, element, cause: "cancelled" as const }));
      appendExitLog(stepFolder(this.#stateFolder, token), exits);
    }
    this.#supervisor.cancel(
      ({ array, element }) => requested.get(array.submission.token)?.has(element) ?? false,
    );
    rmSync(requestFile, { force: true });
  }

  #startNow(request: string): void {
    this.#readyQueue.skipBarriers(request.slice("start-".length));
    rmSync(join(this.#folder, request), { force: true });
  }

  #recordEnd(ended: ArrayElement, accounting: Accounting): void {
    this.#unlessAbandoned(() => {
      const { token } = ended.array.submission;
      const exit = { token, element: ended.element, ...accounting };
      appendExitLog(stepFolder(this.#stateFolder, token), [exit]);
      this.#readyQueue.end(ended);
      this.#startReadyElements();
    });
  }

  #startReadyElements(): void {
    while (true) {
      const next = this.#readyQueue.take(this.#capacity);
      if (!next) break;
      const folder = stepFolder(this.#stateFolder, next.array.submission.token);
      this.#supervisor.start(next, folder, this.#environmentByStepFolder.get(folder)!);
    }
    if (this.#readyQueue.isEmpty) {
      if (!this.#pendingExit) void this.#exitWhenIdle();
    } else {
      this.#pendingExit?.abort();
      this.#pendingExit = undefined;
    }
  }

  /**
   * Commands hand steps over while they hold the run's lock. The runner therefore takes that lock
   * to exit, so that no step can arrive between its last check and its exit.
   */
  async #exitWhenIdle(): Promise<void> {
    const pendingExit = new AbortController();
    this.#pendingExit = pendingExit;
    this.#supervisor.poll({ force: true });
    try {
      const lock = await acquire(join(this.#stateFolder, "lock"), { signal: pendingExit.signal });
      this.#readNewSteps();
      const isIdle = this.#readyQueue.isEmpty;
      if (isIdle && isSameProcess(readRunner(this.#folder), this.#self)) {
        rmSync(runnerFile(this.#folder));
      }
      lock.release();
      if (isIdle) return this.#exit();
      this.#pendingExit = undefined;
    } catch (error) {
      if (errorCode(error) === "ENOENT") this.#abandon();
      else if (!pendingExit.signal.aborted) throw error;
    }
  }

  /** Runs an action that uses the run's state. A missing file means that the state was deleted. */
  #unlessAbandoned(action: () => void): void {
    try {
      if (!this.#abandoned) action();
    } catch (error) {
      if (errorCode(error) !== "ENOENT") throw error;
      this.#abandon();
    }
  }

  /** Stops every task. The run's state was deleted, so no command could find them again. */
  #abandon(): void {
    this.#abandoned = true;
    this.#supervisor.cancel(() => true);
  }
}
