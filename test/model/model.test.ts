// Random pipelines meet random failures, edits, cancels, kills and resubmits. FLOW_TEST_SEEDS=from-to runs other seeds.
import { existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { RunPaths } from "../../src/store/paths.js";
import { FlowError, SchedulerError } from "../../src/system/errors.js";
import { cancel, followUp, resubmit, status, submit } from "./api.js";
import { SchedulerDouble } from "./scheduler-double.js";

let double: SchedulerDouble;

function dice(seed) {
  let state = Math.imul(seed, 2654435761);
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return (Math.imul(state ^ (state >>> 15), 2246822507) >>> 0) / 2 ** 32;
  };
  return { chance: (p) => next() < p, pick: (list) => list[Math.floor(next() * list.length)] };
}

class World {
  values = { sample: ["a", "b", "c"], chrom: ["x", "y"], part: ["p", "q"] };
  jobs = [];
  /** Every start of a script, in order. */
  runs = [];
  faults = [];
  log = [];
  clock = 0;
  /** Something was cancelled or replaced, after which a lenient task may meet a parent's older attempt still running. */
  meddled = false;

  constructor(seed) {
    this.dice = dice(seed);
    const { chance, pick } = this.dice;
    this.folder = mkdtempSync(join(tmpdir(), "flow-model-"));
    this.target = { file: join(this.folder, "p.yaml") };
    this.layout = new RunPaths(this.folder, "p");
    const fansOut = chance(0.3);
    for (let n = 0, count = pick([3, 4, 5]); n < count; n++) {
      const each = pick([
        [],
        ["sample"],
        ["sample"],
        ["chrom"],
        ["sample", "chrom"],
        n > 0 && fansOut ? ["part"] : [],
      ]);
      const needs = this.jobs
        .filter(({ name }) => chance(0.5) || (name === "j0" && each.includes("part")))
        .map(({ name }) => ({
          job: name,
          ...pick([{}, {}, {}, {}, { when: "always" }, { "at-least": "50%" }]),
        }));
      const keys = {
        retry: chance(0.35) ? { times: pick([1, 2]) } : undefined,
        limit: each.length > 0 && chance(0.25) ? 1 : undefined,
        pack: each.length > 0 && chance(0.2) ? 2 : undefined,
        serial: each.length > 0 && chance(0.15) ? each.at(-1) : undefined,
      };
      this.jobs.push({ name: `j${n}`, each, needs, keys, version: 0 });
    }
    double = new SchedulerDouble({
      cancelsOrphans: chance(0.6),
      knowsElements: chance(0.5),
      accounting: chance(0.7),
      maxArray: pick([2, 3, 100, 100]),
      maxDependencies: pick([3, 100, 100]),
      cap: pick([9, 14, Infinity, Infinity]),
      tellsCap: chance(0.6),
    });
    double.onStart = (element) => this.started(element);
    double.onEnd = ({ run }, ok) => run && Object.assign(run, { ok, end: ++this.clock });
    const node = join(this.folder, "node-double");
    writeFileSync(node, '#!/bin/bash\necho "follow-up $4" >&3; read -r code <&3; exit "$code"\n', {
      mode: 0o755,
    });
    writeFileSync(
      join(this.folder, "flow.site.yaml"),
      JSON.stringify({ "record-wait": "0s", "max-calls": 1, "follow-up": { node } }),
    );
    writeFileSync(join(this.folder, "parts.txt"), this.values.part.join("\n"));
    this.write();
  }

  write() {
    const jobs = this.jobs.map(({ name, each, needs, keys, version }) => {
      const run = `echo "$FLOW_TASK $FLOW_ATTEMPT ${version} $(cut -f1,2 "$FLOW_UPSTREAM" | tr '\\t\\n' '= ')" >&3; read -r code <&3; exit "$code"`;
      const lists = {
        each: each.length ? each : undefined,
        needs: needs.length ? needs : undefined,
      };
      return [name, { ...lists, ...keys, run, resources: { memory: "100M" } }];
    });
    const { sample, chrom } = this.values;
    const part = this.jobs.some(({ each }) => each.includes("part"))
      ? { lines: "parts.txt", after: "j0" }
      : undefined;
    writeFileSync(
      this.target.file,
      JSON.stringify({ vars: { sample, chrom, part }, jobs: Object.fromEntries(jobs) }),
    );
  }

  tasksOf(job) {
    const rows = job.each.reduce(
      (heads, name) =>
        heads.flatMap((head) => this.values[name].map((value) => ({ ...head, [name]: value }))),
      [{}],
    );
    return rows.map((vars) => ({
      job,
      vars,
      id: job.each.length ? `${job.name}[${Object.values(vars)}]` : job.name,
    }));
  }

  get tasks() {
    return this.jobs.flatMap((job) => this.tasksOf(job));
  }

  parentsOf({ job, vars }) {
    const parents = job.needs.flatMap((need) =>
      this.tasksOf(this.jobs.find(({ name }) => name === need.job))
        .filter((other) =>
          Object.keys(other.vars).every(
            (name) => !(name in vars) || vars[name] === other.vars[name],
          ),
        )
        .map(({ id }) => ({ id, strict: Object.keys(need).length === 1 })),
    );
    const { serial } = job.keys;
    const before = serial && this.values[serial][this.values[serial].indexOf(vars[serial]) - 1];
    return before
      ? [
          ...parents,
          { id: `${job.name}[${Object.values({ ...vars, [serial]: before })}]`, strict: true },
        ]
      : parents;
  }

  lastRun(id) {
    return this.runs.findLast((run) => run.id === id);
  }

  started(element) {
    const [id, attempt, version, , ...upstream] = element.says.trim().split(" ");
    element.run = undefined;
    this.log.push(`start ${element.job.name}[${element.number}]: ${element.says}`);
    if (id === "follow-up") return;
    const task = this.tasks.find((each) => each.id === id);
    const must = (holds, fault) => holds || this.faults.push(`${id}, attempt ${attempt}: ${fault}`);
    must(!this.runs.some((run) => run.id === id && run.attempt === attempt), "runs twice");
    must(!this.runs.some((run) => run.id === id && !run.end), "runs beside another attempt");
    must(
      !task.job.keys.limit || !this.runs.some((run) => run.job === task.job && !run.end),
      "breaks the limit",
    );
    // Samples added since it was queued are not its parents.
    const parents = this.parentsOf(task).filter((parent) =>
      upstream.some((row) => row.startsWith(`${parent.id}=`)),
    );
    for (const parent of parents) {
      const last = this.lastRun(parent.id);
      if (parent.strict) must(last?.ok, `starts though ${parent.id} has not succeeded`);
      else if (!this.meddled) must(!last || last.end, `starts while ${parent.id} runs`);
    }
    element.run = {
      id,
      job: task.job,
      attempt,
      version: Number(version),
      start: ++this.clock,
      upstream,
    };
    this.runs.push(element.run);
  }

  /** Runs a command. With `perils`, it may be killed, time out or be refused at any scheduler call. */
  async command(name, run, perils = false) {
    const { chance, pick } = this.dice;
    const peril = perils && chance(0.4) ? pick(["kill", "kill", "timeout", "refusal"]) : undefined;
    this.log.push(name);
    const killed = {};
    killed.promise = new Promise((resolve) => Object.assign(killed, { resolve }));
    double.around = async (point) => {
      if (!peril || !chance(0.2) || (peril === "refusal" && point !== "before submit")) return;
      this.log.push(`  ${peril} ${point}`);
      this.meddled = true;
      if (peril !== "kill")
        throw new SchedulerError(peril === "timeout" ? "unreachable" : "refused", peril);
      // What the next flow would find: the holder of the lock is dead.
      for (const turn of readdirSync(this.layout.lock))
        writeFileSync(join(this.layout.lock, turn, "owner"), "released\n");
      // Wrappers wait some minutes for a submit that was killed, and those minutes have passed.
      if (existsSync(this.layout.replacing)) writeFileSync(this.layout.replacing, "0\n");
      killed.resolve(false);
      await new Promise(() => {});
    };
    const done = run().then(
      (result) =>
        this.log.push(
          `  ${JSON.stringify(result?.jobs?.map(({ job, reasons }) => [job, reasons]))}`,
        ) > 0,
      (error) => {
        const expected =
          error instanceof SchedulerError || /has not been submitted|^no task/.test(error.message);
        if (!(error instanceof FlowError) || !expected) throw error;
        return this.log.push(`  ${error.message}`) < 0;
      },
    );
    return Promise.race([done, killed.promise]);
  }

  /** Moves one element on. False if nothing can move. */
  async tick(perils) {
    const { chance, pick } = this.dice;
    const element = pick([...double.startable, ...double.running]);
    if (!element) return false;
    if (element.state === "pending") await double.start(element);
    else if (perils && chance(0.08)) {
      this.log.push(`kill ${element.says}`);
      await double.kill(element, pick(["memory", "timeout", "lost"]));
    } else if (element.says.startsWith("follow-up")) {
      const ok = await this.command(
        element.says,
        () => followUp(this.layout, element.says.split(" ")[1], {}),
        perils,
      );
      if (element.state === "running") await double.finish(element, ok ? 0 : 1);
    } else {
      const code = perils && chance(0.15) ? 3 : 0;
      this.log.push(`end ${element.run.id} ${code}`);
      await double.finish(element, code);
    }
    return true;
  }

  async meddle() {
    const { pick } = this.dice;
    const { id, job } = pick(this.tasks);
    const selectors = [pick([id, job.name])];
    this.meddled = true;
    await pick([
      () => this.command("submit", () => submit(this.target), true),
      () => this.command("resubmit", () => resubmit(this.target), true),
      () =>
        this.command(
          `resubmit ${selectors}`,
          () => resubmit(this.target, { selectors, memory: "1G" }),
          true,
        ),
      () =>
        this.command(
          `submit --from ${selectors}`,
          () => submit(this.target, { from: selectors }),
          true,
        ),
      () => this.command(`cancel ${selectors}`, () => cancel(this.target, { selectors }), true),
      () => this.command("cancel", () => cancel(this.target), true),
      () => {
        job.version++;
        this.write();
        return this.command(`edit ${job.name}, submit`, () => submit(this.target), true);
      },
      () => {
        if (this.values.sample.length < 5) this.values.sample.push(`s${this.values.sample.length}`);
        this.write();
        return this.command("add a sample, submit", () => submit(this.target), true);
      },
      async () => {
        const element = pick(double.live);
        this.log.push(`cancel by hand ${element?.job.name}[${element?.number}]`);
        // Its descendants may then start early, which only a cancel by flow prevents.
        if (element && !this.jobs.some(({ keys }) => keys.limit) && element.job.job !== "(relay)")
          await double.kill(element, "cancelled");
      },
      async () => {
        const before = double.jobs.length;
        double.down = true;
        await this.command("submit in an outage", () => submit(this.target));
        await status(this.target);
        double.down = false;
        expect(double.jobs.length).toBe(before);
      },
    ])();
  }

  async drain(perils) {
    for (let ticks = 0; await this.tick(perils); ticks++) expect(ticks).toBeLessThan(3000);
  }

  async close() {
    for (const element of double.running) await double.kill(element, "lost");
    rmSync(this.folder, { recursive: true, force: true });
  }
}

async function inWorld(seed, story) {
  const world = new World(seed);
  try {
    await story(world);
    expect(world.faults).toEqual([]);
  } catch (error) {
    const jobs = world.jobs.map((job) => JSON.stringify(job));
    error.message += `\n${[JSON.stringify(double.quirks), ...jobs, ...world.log, ...world.faults].join("\n")}`;
    throw error;
  } finally {
    await world.close();
  }
}

const [from, to] = (process.env.FLOW_TEST_SEEDS ?? "1-20").split("-").map(Number);
const seeds = Array.from({ length: to - from + 1 }, (_, n) => from + n);

test.each(seeds)(
  "after any mishaps, a last submit ends with all done and nothing stale (seed %i)",
  (seed) =>
    inWorld(seed, async (world) => {
      await world.command("submit", () => submit(world.target), true);
      for (let turn = 0; turn < 50; turn++)
        if (world.dice.chance(0.15) || !(await world.tick(true))) await world.meddle();
      // With no room even for a follow-up, a submit says to try again later.
      while (!(await world.command("last submit", () => submit(world.target))))
        expect(await world.tick(false)).toBe(true);
      await world.drain(false);

      expect(double.live.map(({ job }) => job.name)).toEqual([]);
      expect((await status(world.target)).counts).toEqual({ done: world.tasks.length });
      expect((await submit(world.target, { dryRun: true })).tasks).toEqual([]);
      for (const task of world.tasks) {
        const run = world.lastRun(task.id);
        expect(run).toMatchObject({ id: task.id, ok: true, version: task.job.version });
        expect(run.upstream.toSorted()).toEqual(
          world
            .parentsOf(task)
            .map(({ id }) => `${id}=done`)
            .sort(),
        );
        for (const parent of world.parentsOf(task))
          expect(world.lastRun(parent.id).end).toBeLessThan(run.start);
      }
    }),
);

test.each(seeds)(
  "one submit is enough: follow-ups see to retries, waves and fan-out (seed %i)",
  (seed) =>
    inWorld(seed, async (world) => {
      await world.command("submit", () => submit(world.target));
      for (
        let element = double.startable[0];
        element;
        element = world.dice.pick([...double.startable, ...double.running])
      ) {
        const isTask = element.state === "running" && element.run;
        if (isTask && world.dice.chance(0.12)) await double.kill(element, "memory");
        else if (isTask) await double.finish(element, world.dice.chance(0.12) ? 3 : 0);
        else if (element.state === "pending") await double.start(element);
        else
          await double.finish(
            element,
            (await world.command(element.says, () =>
              followUp(world.layout, element.says.split(" ")[1], {}),
            ))
              ? 0
              : 1,
          );
      }

      const { tasks, notes } = await status(world.target);
      expect({ notes, queue: double.live.length }).toEqual({ notes: [], queue: 0 });
      for (const task of world.tasks) {
        const runs = world.runs.filter((run) => run.id === task.id);
        const { state, detail } = tasks.find(({ id }) => id === task.id);
        const times = task.job.keys.retry?.times ?? 0;
        expect(
          runs.slice(0, -1).some(({ ok }) => ok),
          `${task.id} ran again after it succeeded`,
        ).toBe(false);
        expect(runs.length).toBeLessThanOrEqual(times + 1);
        // A task whose pack was killed before its turn has failed without running.
        const unlucky = task.job.keys.pack && (state === "failed" || state === "cancelled");
        if (runs.length === 0 && !unlucky)
          expect(`${task.id} ${state}: ${detail}`).toMatch(
            / blocked: \S+ (failed|is blocked|is cancelled)$/,
          );
        else if (!unlucky)
          expect(`${task.id} ${state} ${runs.length}`).toBe(
            `${task.id} ${runs.at(-1).ok ? `done ${runs.length}` : `failed ${times + 1}`}`,
          );
        for (const parent of runs.length > 0 ? world.parentsOf(task) : [])
          expect(world.lastRun(parent.id)?.end ?? 0).toBeLessThan(runs[0].start);
      }
    }),
);
