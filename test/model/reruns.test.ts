// Random projects with real files live through random histories. After each, the outputs equal
// those of a run in an empty folder, no task has run that the model says need not, and nothing
// that the user wrote is lost. No pipeline has a safety key.
import { mkdtempSync, rmSync, utimesSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { cancel, clean } from "./api.js";
import { dice, seeds } from "./dice.js";
import { EDITS, edit, LOCAL_EDITS } from "./project-edits.js";
import { cleanOutput, type Task } from "./project-tasks.js";
import { ProjectWorld } from "./project-world.js";
import { type Project, randomProject } from "./random-project.js";

/** Edits an output by hand, puts a file where one is going to be, or adds one to its folder. */
function scribble(world: ProjectWorld, running: Task[]): void {
  const { dice, project, tasks } = world;
  const task = dice.pick(tasks);
  const { a, b } = task.outputs;
  // flow cannot tell what a running script writes from what the user does.
  if (running.some(({ outputs }) => outputs.a === a)) return;
  const addsFile = task.job.hasFolderOutput && world.read(b) && dice.chance(0.7);
  if (!addsFile && project.hasPatterns) return;
  const path = addsFile ? `${b}/.notes` : a;
  world.log.push(`write to ${path} by hand`);
  world.scribble(path);
  world.model.mayRunAgain(path);
}

/** Does one thing to the files. `versions` are the project's earlier states. */
function changeFiles(
  world: ProjectWorld,
  versions: Project[],
  favourites: (number | string)[],
): void {
  const { dice, log, project } = world;
  const running = world.double.running.flatMap(({ run }) => run?.task ?? []);
  const roll = dice.below(23);
  if (roll >= 20) scribble(world, running);
  else if (roll < 15) {
    const takesBack = roll >= 11 && versions.length > 0;
    const next = structuredClone(takesBack ? versions.at(-1) : project);
    const number = dice.chance(0.6) ? dice.pick(favourites) : dice.below(EDITS);
    const what = takesBack ? "take the last edit back" : edit(next, number, dice);
    // A queued task may still read the raw file of a sample that is taken back.
    for (const [path, text] of Object.entries(project.files)) {
      if (path.startsWith("raw/")) next.files[path] ??= text;
    }
    if (takesBack) versions.pop();
    else versions.push(project);
    log.push(what);
    world.project = next;
  } else if (roll < 18) {
    const path = dice.pick(Object.values(dice.pick(world.tasks).outputs));
    // A script cannot notice that its own output was deleted between two appends.
    if (running.some(({ outputs }) => Object.values(outputs).includes(path))) return;
    if (world.textBelow(path).includes("<by hand")) return;
    log.push(`delete ${path}`);
    rmSync(world.path(path), { recursive: true, force: true });
  } else if (roll < 19) {
    log.push("touch the user's files");
    const now = new Date();
    for (const path of Object.keys(project.files)) utimesSync(world.path(path), now, now);
    world.model.filesTouched();
  } else {
    const keepsTimes = dice.chance(0.5);
    log.push(`copy the folder, ${keepsTimes ? "with" : "without"} its times`);
    world.copy(keepsTimes);
  }
  world.save();
}

async function giveCommand(world: ProjectWorld): Promise<void> {
  const { name } = world.dice.pick(world.project.jobs);
  const roll = world.dice.below(20);
  if (roll < 13) await world.submit();
  else if (roll < 15) await world.submit({ kind: "submit", until: name });
  else if (roll < 16) await world.submit({ kind: "submit", from: name });
  else if (roll < 18) await world.submit({ kind: "resubmit" });
  else {
    const cleans = roll === 18 && world.movable.length === 0;
    world.log.push(cleans ? "clean" : "cancel");
    await (cleans ? clean : cancel)(world.target);
    world.noteCancelled();
  }
}

async function expectSubmitToFinishAll(world: ProjectWorld): Promise<void> {
  Object.assign(world, { crashOdds: 0, killOdds: 0 });
  const since = world.log.length;
  const wasAtRest = world.movable.length === 0;
  if (wasAtRest) world.needed = world.model.needed(world.tasks, world.project.files);
  await world.submit();
  await world.drain();
  world.needed = undefined;
  await world.expectDoneToBeRight();
  // A task that was queued already fails if its input has been deleted, and a follow-up job stops
  // at a file of the user's. A wrapper that was running may still be killed. Each takes another submit.
  const deleted = !wasAtRest && world.log.some((line) => line.startsWith("delete"));
  const wasKilled = !wasAtRest && world.log.slice(since).some((line) => line.endsWith("is killed"));
  const wasStopped = world.log.slice(since).some((line) => line.includes("stopped a branch"));
  if (deleted || wasKilled || wasStopped) {
    await world.submit();
    await world.drain();
  }
  const { tasks } = world;
  const states = await world.expectDoneToBeRight();
  expect(states).toEqual(new Map(tasks.map(({ id }) => [id, "done"])));
  for (const task of tasks.filter((each) => !tasks.some(({ parents }) => parents.includes(each)))) {
    for (const name of task.job.temp ? ["b"] : ["a", "b"]) {
      expect(world.read(task.outputs[name])).toBe(cleanOutput(task, name, world.project.files));
    }
  }
  expect(await world.submit()).toEqual([]);
  world.model.settle(tasks);
}

async function liveThroughHistory(world: ProjectWorld, stopsEarly: boolean): Promise<void> {
  const { dice } = world;
  const versions: Project[] = [];
  // Most faults take the same kind of edit twice, so each history keeps coming back to two kinds.
  const favourites = stopsEarly ? LOCAL_EDITS : [dice.below(EDITS), dice.below(EDITS)];
  // The first run is in an empty folder, and so shows that `cleanOutput` is right.
  if (stopsEarly || dice.chance(0.5)) await expectSubmitToFinishAll(world);
  else await world.submit();
  for (let turn = 0; turn < 7; turn++) {
    world.crashOdds = dice.pick([0, 0, 0.3]);
    world.killOdds = dice.pick([0, 0.7]);
    for (let changes = dice.pick([1, 1, 2, 3]); changes > 0; changes--)
      changeFiles(world, versions, favourites);
    if (dice.chance(0.5)) await world.expectDoneToBeRight();
    if (dice.chance(stopsEarly ? 0.6 : 0.2)) await expectSubmitToFinishAll(world);
    else if (dice.chance(0.85)) await giveCommand(world);
    if (dice.chance(0.3)) await world.drain();
    for (let ticks = dice.below(6); ticks > 0; ticks--) await world.tick();
    if (dice.chance(0.5)) await world.expectDoneToBeRight();
  }
  await expectSubmitToFinishAll(world);
}

test.each(seeds("1-12"))("a history ends as a clean run does (seed %i)", async (seed) => {
  const folder = mkdtempSync(join(tmpdir(), "flow-reruns-"));
  const random = dice(seed);
  const stopsEarly = seed % 2 === 0;
  const world = new ProjectWorld(folder, randomProject(random, stopsEarly), random);
  world.log.push(...world.project.jobs.map((job) => JSON.stringify(job)));
  try {
    await liveThroughHistory(world, stopsEarly);
  } catch (error) {
    error.message += `\n${world.log.join("\n")}`;
    error.stack = `${error.message}\n${error.stack}`;
    throw error;
  } finally {
    world.stop();
    rmSync(folder, { recursive: true, force: true });
  }
});
