// Random pipelines meet random failures, edits, cancels, kills and resubmits, while wrappers start
// and end between any two writes of a command. README.md here says how to run more seeds.
import { expect, test } from "vitest";
import { cancel, resubmit, status, submit } from "./api.js";
import { seeds } from "./dice.js";
import { RandomGraph } from "./random-graph.js";
import { inWorld } from "./world.js";

/** Does one thing that a user might do in the middle of a run. */
async function meddle(world) {
  const { dice, double, graph, target } = world;
  const { id, job } = dice.pick(graph.tasks);
  const selectors = [dice.pick([id, job.name])];
  const mishap = world.maybeMishap();
  const command = (name, call, options) =>
    world.command(name, (listener) => call(target, { ...options, ...listener }), mishap);
  world.meddled = true;
  await dice.pick([
    () => world.submit("submit", {}, mishap),
    () => world.submit(`submit --from ${selectors}`, { from: selectors }, mishap),
    () => command("resubmit", resubmit),
    () => command(`resubmit ${selectors}`, resubmit, { selectors, memory: "1G" }),
    () => command(`cancel ${selectors}`, cancel, { selectors }),
    () => command("cancel", cancel),
    () => {
      job.version++;
      world.save();
      return world.submit(`edit ${job.name}, submit`, {}, mishap);
    },
    () => {
      const { sample } = graph.values;
      if (sample.length < 5) sample.push(`s${sample.length}`);
      world.save();
      return world.submit("add a sample, submit", {}, mishap);
    },
    () => {
      const element = dice.pick(double.live);
      // What waits for the element may then start early, which only a cancel by flow prevents.
      const ordersOthers = graph.jobs.some(({ keys }) => keys.limit);
      if (!element || ordersOthers || element.job.job === "(relay)") return;
      world.log.push(`cancel by hand ${element.job.name}[${element.number}]`);
      double.kill(element, "cancelled");
    },
    async () => {
      double.down = true;
      expect(await world.submit("submit in an outage")).toBe(false);
      await status(target);
      double.down = false;
    },
  ])();
}

async function expectLastSubmitToFinishAll(world) {
  const { double, graph, target } = world;
  world.odds = { failure: 0, kill: 0 };
  // With no place even for a follow-up job, a submit says to try again later.
  while (!(await world.submit("last submit"))) expect(await world.tick()).toBe(true);
  await world.drain();

  expect(double.live.map(({ job }) => job.name)).toEqual([]);
  expect((await status(target)).counts).toEqual({ done: graph.tasks.length });
  expect((await submit(target, { dryRun: true })).tasks).toEqual([]);
  for (const task of graph.tasks) {
    const run = world.lastRun(task.id);
    const parents = graph.parentsOf(task);
    expect(run).toMatchObject({ id: task.id, ok: true, version: task.job.version });
    expect(run.upstream.toSorted()).toEqual(parents.map((id) => `${id}=done`).sort());
    for (const id of parents) expect(world.lastRun(id).end).toBeLessThan(run.start);
  }
}

test.each(seeds("1-8"))(
  "after any mishaps, a last submit brings all up to date (seed %i)",
  (seed) =>
    inWorld(seed, async (world) => {
      world.odds = { failure: 0.15, kill: 0.08 };
      await world.submit("submit", {}, world.maybeMishap());
      for (let turn = 0; turn < 30; turn++) {
        if (world.dice.chance(0.25) || !(await world.tick(true))) await meddle(world);
      }
      await expectLastSubmitToFinishAll(world);
    }),
);

test.each(seeds("1-6"))("after a failed submit, the queued tasks run once each (seed %i)", (seed) =>
  inWorld(seed, async (world) => {
    const { dice, double, graph, target } = world;
    await world.submit("submit");
    for (let turn = 0; turn < 3; turn++) {
      for (let ticks = dice.below(5); ticks > 0; ticks--) await world.tick();
      const queued = double.live.filter(({ state }) => state === "pending");
      const element = dice.pick(queued.filter(({ job }) => job.job.startsWith("j")));
      if (!element) break;
      // One task stays queued, so that the submit surely has something to replace.
      const from = [element.job.job];
      const plan = await submit(target, { from, dryRun: true }).catch((error) => {
        expect(error.kind).toBe("full");
      });
      if (!plan?.submissions.length) continue;
      const at = dice.below(plan.submissions.length);
      const mishap = { kind: dice.pick(["refusal", "timeout", "interrupt"]), at, atSubmit: true };
      world.pinned.add(element);
      const succeeded = await world.submit(`submit --from ${from}`, { from }, mishap);
      world.pinned.clear();
      // Ctrl-C during the last call comes too late.
      if (succeeded) return expectLastSubmitToFinishAll(world);
    }
    await world.drain();

    expect(world.runs.map(({ id }) => id).sort()).toEqual(graph.tasks.map(({ id }) => id).sort());
    expect((await status(target)).counts).toEqual({ done: graph.tasks.length });
  }),
);

// In seed 217, a retry takes a task out of the queue whose other parent has failed for good.
test.each(seeds("1-5,217"))("follow-ups see to retries, waves and fan-out (seed %i)", (seed) =>
  inWorld(seed, async (world) => {
    world.odds = { failure: 0.12, kill: 0.12 };
    world.killCauses = ["memory"];
    await world.submit("submit");
    await world.drain();

    const { tasks, notes } = await status(world.target);
    expect({ notes, queue: world.double.live.length }).toEqual({ notes: [], queue: 0 });
    for (const task of world.graph.tasks) {
      const runs = world.runs.filter((run) => run.id === task.id);
      const { state, detail } = tasks.find(({ id }) => id === task.id);
      const tries = 1 + (task.job.keys.retry?.times ?? 0);
      const ranAfterSuccess = runs.slice(0, -1).some(({ ok }) => ok);
      expect(ranAfterSuccess, `${task.id} ran again after it succeeded`).toBe(false);
      expect(runs.length).toBeLessThanOrEqual(tries);
      for (const id of runs.length > 0 ? world.graph.parentsOf(task) : []) {
        expect(world.lastRun(id)?.end ?? 0).toBeLessThan(runs[0].start);
      }
      // A task whose pack was killed before its turn has failed without running.
      if (RandomGraph.isPacked(task.job) && (state === "failed" || state === "cancelled")) continue;
      if (runs.length === 0) {
        const blocked = / blocked: \S+ (failed|is blocked|is cancelled)$/;
        expect(`${task.id} ${state}: ${detail}`).toMatch(blocked);
        continue;
      }
      const expected = runs.at(-1).ok ? `done ${runs.length}` : `failed ${tries}`;
      expect(`${task.id} ${state} ${runs.length}`).toBe(`${task.id} ${expected}`);
    }
  }),
);
