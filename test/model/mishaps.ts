// Runs one command of flow in a world whose wrappers go on meanwhile, and in which the command may
// be killed, interrupted or refused. Checks what a command that failed has left.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { InputError, SchedulerError } from "../../src/system/errors.js";
import { listDir } from "../../src/system/files.js";
import { watchingWrites } from "./file-writes.js";

/** `at` counts submit calls for a refusal, and file writes and scheduler calls for the rest. */
export function randomMishap({ below, pick }) {
  const kind = pick(["kill", "kill", "timeout", "refusal", "interrupt", "full disk"]);
  return { kind, at: below({ refusal: 4, timeout: 8 }[kind] ?? pick([15, 40])) };
}

/** True if the command succeeded. `run` is given the command's options, and runs on `host`. */
export async function runCommand(world, name, run, mishap, host) {
  const { double, dice, log, paths } = world;
  const before = { live: double.live, jobs: double.jobs.length, marks: replacementMarks(paths) };
  const interrupt = new AbortController();
  const stopped = Object.assign(new Error("no space left on device"), { code: "ENOSPC" });
  const busyness = dice.pick([0, 0.1, 0.4]);
  let countdown = mishap?.at;
  let struckAt: string | undefined;

  function reach(point, isCall) {
    // A killed flow does nothing more, so all that it tries while the error unwinds must fail too.
    if (struckAt && mishap.kind === "kill") throw stopped;
    // Most races are for a claim, so wrappers move most often there.
    while (dice.chance(/claim|replac/.test(point) && busyness ? 0.5 : busyness)) {
      if (!world.moveWrapper()) break;
    }
    if (!mishap || !canStrike(mishap, point, isCall) || countdown-- !== 0) return;
    struckAt = point;
    log.push(`  ${mishap.kind} at ${point}`);
    if (mishap.kind === "interrupt") interrupt.abort();
    else if (mishap.kind === "refusal") throw new SchedulerError("refused", "no such queue");
    else if (mishap.kind === "timeout") throw new SchedulerError("unreachable", "timed out");
    else throw stopped;
  }

  double.around = async (point) => {
    // Calls that are under way together end in any order.
    for (let turns = dice.below(20); turns > 0; turns--) await undefined;
    reach(point, true);
  };
  log.push(name);
  const work = () => run({ signal: interrupt.signal }).then((result) => ({ result }));
  const outcome = await watchingWrites(
    (write, path) => reach(`${write} ${path.replace(paths.folder, "")}`, false),
    () => (host ? host.during(work) : work()),
  ).catch((error) => ({ error }));

  const struck = struckAt && mishap.kind;
  const endedAbruptly = struck === "kill" || struck === "full disk";
  if (endedAbruptly) endProcess(paths);
  expect(existsSync(paths.replacing), "wrappers are left waiting").toBe(false);
  const { error, result } = outcome;
  if (!error) {
    log.push(`  ${JSON.stringify(result?.jobs?.map(({ job, reasons }) => [job, reasons]))}`);
    return struck !== "kill";
  }
  log.push(`  ${error.message}`);
  if (!isExpected(error, struck, stopped, double)) throw error;
  // Once every job is queued the change is final, even if the jobs cannot be released.
  const isFinal = struck === "timeout" && !struckAt.endsWith("submit");
  if (!endedAbruptly && !isFinal) expectNothingChanged(world, before, error);
  return false;
}

function canStrike({ kind, atSubmit }, point, isCall) {
  if (kind === "refusal" || atSubmit) return point === "before submit";
  if (kind === "timeout") return isCall;
  return kind !== "full disk" || !isCall;
}

function isExpected(error, struck, stopped, double) {
  if (error.message.endsWith(stopped.message) || struck === "kill") return true;
  if (error instanceof InputError)
    return /has not been submitted|^no task|are not queued yet/.test(error.message);
  if (!(error instanceof SchedulerError)) return struck === "interrupt" && error.exitCode === 130;
  if (error.kind === "full") return double.quirks.cap < Infinity;
  if (error.kind === "unreachable") return struck === "timeout" || double.down;
  return error.kind === "refused" && struck === "refusal";
}

/** What the next flow finds: the lock's holder is dead, and wrappers have stopped waiting for it. */
function endProcess(paths) {
  for (const generation of listDir(paths.lock)) {
    writeFileSync(join(paths.lock, generation, "owner"), "released\n");
  }
  rmSync(paths.replacing, { force: true });
}

function expectNothingChanged({ double, paths }, before, error) {
  const cancelled = before.live.filter(({ cause }) => cause === "cancelled");
  expect(cancelled.map(({ job, number }) => `${job.name}[${number}]`)).toEqual([]);
  expect(replacementMarks(paths)).toEqual(before.marks);
  const added = double.jobs.slice(before.jobs);
  const elements = added.flatMap((job) => job.elements);
  expect(elements.filter((each) => each.hasRunScript).map(({ job }) => job.name)).toEqual([]);
  // After Ctrl-C or a timeout, held jobs may stay for the next submit to release.
  if (error.kind === "refused") expect(elements.filter((e) => e.state !== "ended")).toHaveLength(0);
}

/** The records by which flow stops an attempt, or its retries. */
function replacementMarks(paths) {
  if (!existsSync(paths.steps)) return [];
  const isRevoked = (name) =>
    name.endsWith(".claim") && readFileSync(join(paths.steps, name), "utf8") === "withdrawn\n";
  return readdirSync(paths.steps, { recursive: true })
    .filter((name) => name.endsWith(".replaced") || isRevoked(name))
    .sort();
}
