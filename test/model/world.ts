// A random pipeline on the scheduler double, with the rules that hold whenever a script starts.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { RunPaths } from "../../src/store/paths.js";
import { followUp, submit } from "./api.js";
import { dice } from "./dice.js";
import { HostCache } from "./host-cache.js";
import { randomMishap, runCommand } from "./mishaps.js";
import { RandomGraph } from "./random-graph.js";
import { SteppedDouble, WAITS } from "./stepped-double.js";

/** Runs the story, and adds all that happened to the message of a failure. */
export async function inWorld(seed, story) {
  const world = new World(seed);
  try {
    await story(world);
    expect(world.faults).toEqual([]);
  } catch (error) {
    const setUp = [world.double.quirks, ...world.graph.jobs].map((each) => JSON.stringify(each));
    error.message += `\n${[...setUp, ...world.log].join("\n")}`;
    throw error;
  } finally {
    for (const element of world.double.running) world.double.kill(element, "lost");
    rmSync(world.folder, { recursive: true, force: true });
  }
}

class World {
  /** Every start of a script, in order. */
  runs = [];
  faults = [];
  log = [];
  clock = 0;
  /** How often a script fails, and how often a job is killed. */
  odds = { failure: 0, kill: 0 };
  killCauses = ["memory", "timeout", "lost"];
  /** After a cancel or a replacement, a lenient task may meet a parent's older attempt running. */
  meddled = false;
  /** The world does not move these elements. */
  pinned = new Set();
  /** How many samples the last submit that succeeded had. A follow-up knows of at least those. */
  #submittedSamples = 3;

  constructor(seed) {
    this.dice = dice(seed);
    const { chance, pick } = this.dice;
    this.folder = mkdtempSync(join(tmpdir(), "flow-model-"));
    const workdir = join(this.folder, "work");
    mkdirSync(workdir);
    this.target = { file: join(workdir, "p.yaml") };
    this.paths = new RunPaths(workdir, "p");
    this.hosts = chance(0.5) ? [new HostCache(workdir), new HostCache(workdir)] : [];
    this.graph = new RandomGraph(this.dice);
    const quirks = {
      cancelsOrphans: chance(0.6),
      knowsElements: chance(0.5),
      accounting: chance(0.7),
      maxArray: pick([2, 3, 100, 100]),
      maxDependencies: pick([3, 100, 100]),
      cap: pick([9, 14, Infinity, Infinity]),
      tellsCap: chance(0.6),
      startsEarly: seed % 3 > 0,
    };
    this.double = new SteppedDouble(quirks, join(this.folder, "double"));
    this.double.onStart = (element, asker) => this.#started(element, asker);
    this.double.onEnd = (_, ok, { run }) => run && Object.assign(run, { ok, end: ++this.clock });
    const site = { ...this.double.site, "max-calls": pick([1, 4, 4]) };
    writeFileSync(join(workdir, "flow.site.yaml"), JSON.stringify(site));
    writeFileSync(join(workdir, "parts.txt"), this.graph.values.part.join("\n"));
    this.save();
  }

  save() {
    writeFileSync(this.target.file, this.graph.text());
  }

  lastRun(id) {
    return this.runs.findLast((run) => run.id === id);
  }

  maybeMishap() {
    return this.dice.chance(0.45) ? randomMishap(this.dice) : undefined;
  }

  /** True if the command succeeded. */
  async command(name, run, mishap) {
    const isFrozen = name.startsWith("follow-up");
    this.samplesOfCommand = isFrozen ? this.#submittedSamples : this.graph.values.sample.length;
    const firstJob = this.double.jobs.length;
    if (mishap) this.meddled = true;
    const succeeded = await runCommand(this, name, run, mishap, this.dice.pick(this.hosts));
    for (const job of this.double.jobs.slice(firstJob)) job.samples = this.samplesOfCommand;
    return succeeded;
  }

  async submit(name, options = {}, mishap = undefined) {
    const run = (listener) => submit(this.target, { ...options, ...listener });
    const succeeded = await this.command(name, run, mishap);
    if (succeeded) this.#submittedSamples = this.graph.values.sample.length;
    return succeeded;
  }

  /** Moves one element on, a follow-up job too. False if nothing can move. */
  async tick(withMishaps = false) {
    const element = this.dice.pick([...this.double.startable, ...this.double.running]);
    if (!element) return false;
    if (!isFollowUp(element) || this.dice.chance(withMishaps ? this.odds.kill : 0)) {
      this.#move(element);
      return true;
    }
    const [{ words }] = element.askers;
    const run = (listener) => followUp(this.paths, words.split(" ")[1], listener);
    const ok = await this.command(words, run, withMishaps && this.maybeMishap());
    if (element.state === "running") this.double.finish(element, ok ? 0 : 1);
    return true;
  }

  /** Moves one element on while a command holds the lock, which follow-up jobs must wait for. */
  moveWrapper() {
    const movable = [...this.double.startable, ...this.double.running].filter(
      (element) => !isFollowUp(element) && !this.pinned.has(element),
    );
    if (movable.length > 0) this.#move(this.dice.pick(movable));
    return movable.length > 0;
  }

  async drain() {
    for (let ticks = 0; await this.tick(); ticks++) expect(ticks).toBeLessThan(3000);
  }

  #move(element) {
    const { chance, pick } = this.dice;
    const name = `${element.job.name}[${element.number}]`;
    const asker = pick(element.askers ?? []);
    if (element.state === "pending") this.double.start(element);
    else if (!asker || asker.words === WAITS) this.double.finish(element, 0, asker);
    else if (isFollowUp(element) || chance(this.odds.kill)) {
      this.log.push(`    kill ${name}`);
      this.double.kill(element, pick(this.killCauses));
    } else {
      const code = chance(this.odds.failure) ? 3 : 0;
      this.log.push(`    end ${asker.run.id} with ${code}`);
      this.double.finish(element, code, asker);
    }
    if (element.state === "ended") this.log.push(`    ${name} leaves`);
  }

  #started(element, asker) {
    this.log.push(`    start ${element.job.name}[${element.number}]: ${asker.words}`);
    if (isFollowUp(element)) return;
    const [id, attempt, version, _header, ...upstream] = asker.words.split(" ");
    const task = this.graph.tasks.find((each) => each.id === id);
    const must = (holds, fault) => {
      if (holds) return;
      this.faults.push(`${id}, attempt ${attempt}: ${fault}`);
      this.log.push(`FAULT: ${fault}`);
    };
    const running = this.runs.filter((run) => !run.end);
    must(!this.runs.some((run) => run.id === id && run.attempt === attempt), "runs twice");
    must(!running.some((run) => run.id === id), "runs beside another attempt");
    must(!task.job.keys.limit || !running.some((run) => run.job === task.job), "breaks the limit");
    // Samples that were added after the task was queued are not its parents.
    const samples = element.job.samples ?? this.samplesOfCommand;
    for (const { ids, minimum } of this.graph.needsOf(task, samples)) {
      const succeeded = ids.filter((parent) => this.lastRun(parent)?.ok);
      must(succeeded.length >= minimum, `starts though only [${succeeded}] of [${ids}] succeeded`);
      const isAnyRunning = running.some((run) => ids.includes(run.id));
      must(this.meddled || !isAnyRunning, `starts while one of [${ids}] runs`);
    }
    const start = ++this.clock;
    asker.run = { id, job: task.job, attempt, version: Number(version), start, upstream };
    this.runs.push(asker.run);
    element.hasRunScript = true;
  }
}

function isFollowUp({ state, askers }) {
  return state === "running" && askers[0]?.words.startsWith("follow-up");
}
