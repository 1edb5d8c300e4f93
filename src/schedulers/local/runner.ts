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
  isSame,
  type LocalPlan,
  readLocalPlan,
  readRunner,
  readUnended,
  runnerFile,
  runnerFolder,
} from "./files.js";
import { type Element, ReadyQueue } from "./ready-queue.js";
import { lives } from "./sessions.js";
import { Supervisor } from "./supervisor.js";

const TICK_MS = 100;
const HEARTBEAT_MS = 5_000;

/** The one process that runs a run's elements on this machine, for as many steps as it is given. */
export class LocalRunner {
  readonly #stateFolder: string;
  readonly #folder: string;
  readonly #self: ProcessId = identify(process.pid)!;
  readonly #readyQueue = new ReadyQueue();
  readonly #supervisor = new Supervisor((element, account) => this.#ended(element, account));
  /** By step folder. */
  readonly #environments = new Map<string, Environment>();
  readonly #onDone: () => void;
  #capacity: Capacity = { cpus: 0, memoryMb: 0 };
  #lastStep = -1;
  #lastBeat = 0;
  /** Set while it waits for the lock in order to exit. */
  #retiring: AbortController | undefined;
  #abandoned = false;

  /** `onDone` is to end the process. */
  constructor(stateFolder: string, onDone: () => void) {
    this.#stateFolder = stateFolder;
    this.#folder = runnerFolder(stateFolder);
    this.#onDone = onDone;
  }

  start(): void {
    setInterval(() => this.#tick(), TICK_MS);
    this.#tick();
  }

  #tick(): void {
    this.#unlessAbandoned(() => {
      if (!isSame(readRunner(this.#folder), this.#self)) return this.#abandon();
      this.#beat();
      // Listed before steps are taken, so that the step a request names is always known.
      const requests = listDir(this.#folder).filter((name) => /^cancel-.*\.json$/.test(name));
      this.#takeSteps();
      for (const name of requests) this.#cancel(join(this.#folder, name));
      this.#advance();
    });
    this.#supervisor.look();
    if (this.#abandoned && this.#supervisor.idle) this.#onDone();
  }

  #beat(): void {
    if (Math.abs(Date.now() - this.#lastBeat) < HEARTBEAT_MS) return;
    this.#lastBeat = Date.now();
    utimesSync(runnerFile(this.#folder), new Date(), new Date());
  }

  #takeSteps(): void {
    const steps = join(this.#stateFolder, "steps");
    const fresh = listDir(steps).filter((name) => Number(name) > this.#lastStep);
    for (const name of fresh.sort((a, b) => Number(a) - Number(b))) {
      const folder = join(steps, name);
      const owner = readRunner(folder);
      if (owner) this.#lastStep = Number(name);
      if (!isSame(owner, this.#self)) continue;
      const work = readLocalPlan(folder);
      this.#capacity = work.capacity;
      this.#environments.set(folder, work.env);
      this.#adopt(work.earlier);
      this.#readyQueue.add(work);
      for (const { token, delaySeconds } of work.submissions) {
        if (delaySeconds) setTimeout(() => this.#readyQueue.wake(token), delaySeconds * 1000);
      }
    }
  }

  /** What a killed runner left running holds its gates, its job's limit and its share of the machine. */
  #adopt(earlier: LocalPlan["earlier"]): void {
    const unknown = earlier.filter(({ token }) => !this.#readyQueue.lane(token));
    for (const folder of byStep(this.#stateFolder, unknown).keys()) {
      const owner = readRunner(folder);
      if (owner?.host !== this.#self.host) continue;
      const orphans = readUnended(folder, owner, readExitLog(folder)).filter(
        (one) => one.wrapper && lives(one.wrapper),
      );
      for (const submission of readLocalPlan(folder).submissions) {
        if (this.#readyQueue.lane(submission.token)) continue;
        const own = orphans.filter(({ token }) => token === submission.token);
        const numbers = own.map(({ element }) => element);
        for (const [index, element] of this.#readyQueue.adopt(submission, numbers).entries()) {
          this.#supervisor.adopt(element, own[index]!.wrapper!);
        }
      }
    }
  }

  #cancel(request: string): void {
    const chosen = new Map<string, Set<number>>();
    for (const { token, elements } of JSON.parse(
      readFileSync(request, "utf8"),
    ) as CancelRequest[]) {
      const lane = this.#readyQueue.lane(token);
      if (!lane) continue;
      const numbers =
        elements ?? Array.from({ length: lane.submission.size }, (_, index) => index + 1);
      chosen.set(token, new Set([...(chosen.get(token) ?? []), ...numbers]));
      const waiting = [...new Set(numbers)].filter((element) =>
        this.#readyQueue.isWaiting({ lane, element }),
      );
      for (const element of waiting) this.#readyQueue.end({ lane, element });
      const endings = waiting.map((element) => ({ token, element, cause: "cancelled" as const }));
      appendExitLog(stepFolder(this.#stateFolder, token), endings);
    }
    this.#supervisor.cancel(
      ({ lane, element }) => chosen.get(lane.submission.token)?.has(element) ?? false,
    );
    rmSync(request, { force: true });
  }

  #ended(one: Element, account: Accounting): void {
    this.#unlessAbandoned(() => {
      const { token } = one.lane.submission;
      appendExitLog(stepFolder(this.#stateFolder, token), [
        { token, element: one.element, ...account },
      ]);
      this.#readyQueue.end(one);
      this.#advance();
    });
  }

  #advance(): void {
    for (
      let one = this.#readyQueue.take(this.#capacity);
      one;
      one = this.#readyQueue.take(this.#capacity)
    ) {
      const folder = stepFolder(this.#stateFolder, one.lane.submission.token);
      this.#supervisor.start(one, folder, this.#environments.get(folder)!);
    }
    if (this.#readyQueue.drained) {
      if (!this.#retiring) void this.#exitWhenIdle();
    } else {
      this.#retiring?.abort();
      this.#retiring = undefined;
    }
  }

  /** Steps are handed over under the run's lock, so with it held none can arrive between the last look and the exit. */
  async #exitWhenIdle(): Promise<void> {
    const retiring = new AbortController();
    this.#retiring = retiring;
    this.#supervisor.look(true);
    try {
      const lock = await acquire(join(this.#stateFolder, "lock"), { signal: retiring.signal });
      this.#takeSteps();
      const done = this.#readyQueue.drained;
      if (done && isSame(readRunner(this.#folder), this.#self)) rmSync(runnerFile(this.#folder));
      lock.release();
      if (done) return this.#onDone();
      this.#retiring = undefined;
    } catch (error) {
      if (errorCode(error) === "ENOENT") this.#abandon();
      else if (!retiring.signal.aborted) throw error;
    }
  }

  #unlessAbandoned(act: () => void): void {
    try {
      if (!this.#abandoned) act();
    } catch (error) {
      if (errorCode(error) !== "ENOENT") throw error;
      this.#abandon();
    }
  }

  /** The state was deleted, so no command could find these tasks again. */
  #abandon(): void {
    this.#abandoned = true;
    this.#supervisor.cancel(() => true);
  }
}
