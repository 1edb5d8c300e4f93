// A test double of a batch scheduler, which the test steps forward. It runs the real wrapper, and each task asks it on
// file descriptor 3 how to end. Its quirks are those of Slurm, Grid Engine and LSF.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createInterface } from "node:readline";
import { readSessions, signalSession } from "../../src/schedulers/local/sessions.js";
import { SchedulerError } from "../../src/system/errors.js";

/** A job for which this file exists starts without its dependencies. */
const startFile = ({ wrapper, id }) => `${wrapper[0]}.start-${id}`;

export class SchedulerDouble {
  static last;
  jobs = [];
  down = false;
  /** Called around each call that changes something. It may throw, or never return. */
  around = async (_point) => {};
  /** Called when a script starts and ends. */
  onStart = (_element) => {};
  onEnd = (_element, _ok) => {};

  constructor(quirks) {
    this.quirks = quirks;
    SchedulerDouble.last = this;
  }

  get live() {
    return this.jobs.flatMap((job) => job.elements.filter(({ state }) => state !== "ended"));
  }

  get running() {
    return this.live.filter(({ state }) => state === "running");
  }

  get startable() {
    for (const job of this.jobs) {
      const broken = job.after.some(
        ({ kind, id }) =>
          kind === "ok" && this.jobs[id].elements.some((e) => e.state === "ended" && !e.ok),
      );
      if (broken && this.quirks.cancelsOrphans) {
        for (const element of job.elements)
          if (element.state === "pending") element.state = "ended";
      }
    }
    return this.live.filter(({ job, number, state }) => {
      const busy = job.elements.filter((other) => other.state === "running").length;
      if (state !== "pending" || job.held || busy >= (job.limit ?? Infinity)) return false;
      if (this.quirks.startsEarly && existsSync(startFile(job))) return true;
      return job.after.every(({ kind, id, elements }) => {
        const wanted =
          kind === "pair" ? [number] : this.quirks.knowsElements ? elements : undefined;
        return this.jobs[id].elements.every(
          (e) => e.state === "ended" || (wanted && !wanted.includes(e.number)),
        );
      });
    });
  }

  async start(element) {
    const child = spawn(
      process.env.FLOW_TEST_BASH ?? "bash",
      [...element.job.wrapper, String(element.number)],
      {
        stdio: ["ignore", "ignore", "inherit", "pipe"],
        env: { PATH: process.env.PATH },
        detached: true,
      },
    );
    child.stdio[3].on("error", () => {});
    const lines = createInterface({ input: child.stdio[3] })
      .on("error", () => {})
      [Symbol.asyncIterator]();
    Object.assign(element, { state: "running", child, lines, exit: once(child, "exit") });
    await this.#listen(element);
  }

  /** Ends the script that is running. A pack, or a retry in place, goes on to its next. */
  async finish(element, code) {
    this.onEnd(element, code === 0);
    element.child.stdio[3].write(`${code}\n`);
    await this.#listen(element);
  }

  async kill(element, cause) {
    element.cause = cause;
    if (element.state === "running") {
      this.onEnd(element, false);
      const { pid } = element.child;
      if (cause === "cancelled") element.child.kill("SIGTERM");
      else {
        // All are stopped first, so that none lives to record the death of another.
        const members = readSessions().get(pid) ?? [];
        for (const signal of ["SIGSTOP", "SIGKILL"] as const) signalSession(pid, members, signal);
      }
      await element.exit;
      element.child.stdio[3].destroy();
    }
    element.state = "ended";
  }

  async #listen(element) {
    const { value } = await element.lines.next().catch(() => ({}));
    element.says = value;
    if (value !== undefined) return this.onStart(element);
    const [code] = await element.exit;
    Object.assign(element, { state: "ended", ok: code === 0 });
  }

  scheduler(runId = "") {
    const { quirks } = this;
    const reach = () => {
      if (this.down) throw new SchedulerError("unreachable", "the controller is down");
    };
    const call = async (name, work) => {
      reach();
      await this.around(`before ${name}`);
      const result = await work();
      await this.around(`after ${name}`);
      return result;
    };
    return {
      name: "slurm",
      takes: "submissions",
      limits: async () => ({
        maxArray: quirks.maxArray,
        maxDependencies: quirks.maxDependencies,
        maxQueued: quirks.tellsCap ? quirks.cap : undefined,
        counts: "elements",
        ceiling: () => quirks.ceiling ?? {},
      }),
      check() {},
      command: ({ name }) => ["submit", name],
      startNowCommand: quirks.startsEarly
        ? ({ id }) => ["bash", "-c", 'echo >> "$0"', startFile(this.jobs[id])]
        : undefined,
      elementId: ({ id }, element) => `${id}_${element}`,
      submit: (submission, { hold, after }) =>
        call("submit", () => {
          if (submission.size > quirks.maxArray || after.length > quirks.maxDependencies)
            throw new Error("too large");
          if (this.live.length + submission.size > quirks.cap)
            throw new SchedulerError("full", "the queue is full");
          const job = { ...submission, id: String(this.jobs.length), held: hold, after };
          job.elements = Array.from({ length: job.size }, (_, n) => ({
            job,
            number: n + 1,
            state: "pending",
          }));
          this.jobs.push(job);
          return job.id;
        }),
      release: (ids) =>
        call("release", () => {
          for (const id of ids) this.jobs[id].held = false;
        }),
      cancel: (targets) =>
        call("cancel", async () => {
          for (const { id, elements } of targets) {
            const chosen = this.jobs[id].elements.filter(
              (e) => e.state !== "ended" && (elements?.includes(e.number) ?? true),
            );
            for (const element of chosen) await this.kill(element, "cancelled");
          }
        }),
      // Jobs that have ended are forgotten at once.
      query: async () => {
        reach();
        const own = this.live.filter(({ job }) => job.token.startsWith(runId));
        const entries = own.map(({ job, number, state }) => ({
          token: job.token,
          id: job.id,
          elements: [[number, number]],
          state: job.held ? "held" : state,
        }));
        return { entries, used: this.live.length };
      },
      accounting: async (ended) =>
        ended.map(({ id, element }) =>
          quirks.accounting ? { cause: this.jobs[id].elements[element - 1].cause } : {},
        ),
    };
  }
}
