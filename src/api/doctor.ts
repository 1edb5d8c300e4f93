// `flow doctor`: checks the work directory, the site file and the scheduler, and says what flow read.

import { randomBytes } from "node:crypto";
import { accessSync, constants, rmSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { locate } from "../engine/locate.js";
import type { Note } from "../engine/notes.js";
import { formatDuration, formatMemory } from "../pipeline/amounts.js";
import type { Resources, SchedulerName, Site } from "../pipeline/model.js";
import { loadSite } from "../pipeline/site.js";
import { chooseAmong, openScheduler, probeSchedulers } from "../schedulers/registry.js";
import type {
  ArrayScheduler,
  Limits,
  Refusal,
  Scheduler,
  SiteFix,
  Submission,
} from "../schedulers/scheduler.js";
import { minLimit } from "../schedulers/shared/client.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import { groupOptions } from "../schedulers/shared/raw-arguments.js";
import { currentUser } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import { errorCode, FlowError, headline, InputError } from "../system/errors.js";
import { readIfThere } from "../system/files.js";
import { commandLine, quote } from "../system/quote.js";
import type { Listener, Status, Target, TaskStatus } from "../types.js";
import { cancel } from "./cancel.js";
import { clean } from "./clean.js";
import { watchWithNotes } from "./status.js";
import { submit } from "./submit.js";

export interface DoctorOptions extends Listener {
  scheduler?: SchedulerName;
  /** Also run a small job, to see what a compute node can do. */
  submit?: boolean;
}

/**
 * doctor shows the arguments that these requests become, and with them the scheduler's units and
 * names.
 */
const SAMPLES: [name: string, words: string, resources: Resources][] = [
  ["resources", "4 cpus, 8G and 1h30m", { cpus: 4, memoryMb: 8192, seconds: 5400 }],
  ["gpus", "1 GPU", { gpus: { count: 1 } }],
  ["nodes", "2 nodes of 4 ranks", { nodes: 2, ranks: 4 }],
];

/**
 * Checks the scheduler and the work directory, and needs no pipeline. A fault gives a failed check,
 * and throws nothing.
 */
export async function doctor(
  target: Target = {},
  options: DoctorOptions = {},
): Promise<CheckResult[]> {
  const workdir = resolve(target.workdir ?? dirname(target.file ?? "."));
  const findings = [checkWorkdir(workdir)];
  // The name of the check that is under way. Each check needs those before it to have passed.
  let part = "site file";
  try {
    const site = await loadSite(target.site, workdir, process.env);
    findings.push(passed(part, site.file ?? "none, so the defaults apply"));

    part = "scheduler";
    const [name, why] = await chooseScheduler(target, options, site);
    const context = {
      site,
      env: jobEnvironment(process.env),
      user: currentUser(),
      workdir,
      runId: "doctor",
    };
    const note = (message: string): void => options.onEvent?.({ type: "note", message });
    const scheduler = await openScheduler(name, {
      ...context,
      stateFolder: join(workdir, ".flow", "doctor"),
      note,
    });
    const [limits, { used }] = await Promise.all([scheduler.limits(), scheduler.query([])]);
    findings.push(passed(part, `${name}: ${why}`));
    if (scheduler.cluster) findings.push(passed("cluster", await scheduler.cluster()));
    findings.push(...describeLimits(scheduler, limits, site, used));
    if (scheduler.takes === "submissions") findings.push(...describeRequests(scheduler, workdir));

    if (options.submit && findings[0]!.ok) {
      part = "job";
      const refusal = scheduler.takes === "submissions" && (await scheduler.findRefusal?.());
      if (refusal) return [...findings, await describeRefusal(refusal, site)];
      findings.push(...(await runTestJob(workdir, site, name, options)));
    }
  } catch (error) {
    if (options.signal?.aborted) throw error;
    findings.push(failed(part, error));
  }
  return findings;
}

function checkWorkdir(workdir: string): CheckResult {
  try {
    accessSync(`${workdir}/`, constants.W_OK | constants.X_OK);
    return passed("work directory", workdir);
  } catch (error) {
    const problem =
      errorCode(error) === "ENOENT" ? "does not exist" : `cannot be written (${errorCode(error)})`;
    return { name: "work directory", ok: false, text: `${workdir} ${problem}` };
  }
}

/** The scheduler that a submit would use, and why. */
async function chooseScheduler(
  target: Target,
  options: DoctorOptions,
  site: Site,
): Promise<[SchedulerName, string]> {
  if (options.scheduler) return [options.scheduler, "as you asked"];
  const located = await locate(target, true).catch((error: unknown) => {
    if (!(error instanceof InputError)) throw error;
  });
  const last = located?.run && new RunHistory(located.paths).header?.scheduler;
  if (last) return [last, `as in the last submit of "${located.paths.name}"`];
  if (site.scheduler) return [site.scheduler, "as the site file says"];
  const probes = await probeSchedulers(process.env);
  const name = await chooseAmong(probes, process.env);
  return [
    name,
    probes.length === 0
      ? "no cluster's commands are on PATH"
      : "the one that is installed and answers",
  ];
}

function describeLimits(
  scheduler: Scheduler,
  limits: Limits,
  site: Site,
  used: number,
): CheckResult[] {
  const ceiling = limits.ceiling(site.resources);
  const memoryMb = minLimit(ceiling.memoryMb, site.maxMemoryMb);
  const seconds = minLimit(ceiling.seconds, site.maxSeconds);
  const findings = [
    passed("memory", memoryMb ? `at most ${formatMemory(memoryMb)} a task` : "no limit is known"),
    passed("time", seconds ? `at most ${formatDuration(seconds)} a task` : "no limit is known"),
  ];
  if (scheduler.takes === "graph") return findings;
  return [
    describeQueueLimit(limits, site, used),
    passed("arrays", `at most ${minLimit(limits.maxArray, site.maxArray)} elements`),
    ...findings,
  ];
}

/** The limit that leaves the fewest free places for a job with the site file's defaults. */
function describeQueueLimit(limits: Limits, site: Site, used: number): CheckResult {
  const name = "queued jobs";
  const overall = minLimit(limits.maxQueued, site.maxQueued);
  const candidates = overall === undefined ? [] : [{ name: "", max: overall, used }];
  if (site.maxQueued === undefined) {
    candidates.push(...(limits.queueLimits?.({ resources: site.resources, raw: [] }) ?? []));
  }
  const [tightest] = candidates.sort((a, b) => a.max - a.used - (b.max - b.used));
  if (!tightest) return passed(name, `no limit is known; you have ${used}`);
  const scope = tightest.name ? ` under ${tightest.name}` : "";
  const counting =
    limits.counts === "elements" ? "each element of an array counts" : "an array counts once";
  const text = `at most ${tightest.max}${scope} (${counting}); you have ${tightest.used}`;
  return { name, ok: tightest.used < tightest.max, text };
}

function describeRequests(scheduler: ArrayScheduler, workdir: string): CheckResult[] {
  const command = (resources: Resources): string[] => {
    const sample: Submission = {
      token: "doctor-1-1",
      name: "sample.doctor-1-1",
      job: "sample",
      size: 1,
      resources,
      raw: [],
      wrapper: [join(workdir, "wrapper.sh")],
      output: { folder: workdir, prefix: "sample", suffix: ".log" },
    };
    scheduler.check(sample);
    return scheduler.command(sample, { hold: false, after: [] });
  };
  const bare = command({});
  return SAMPLES.map(([name, words, resources]) => {
    try {
      return passed(name, `${words}: ${commandLine(added(command(resources), bare))}`);
    } catch (error) {
      // A cluster without GPUs, or with one node, is not at fault.
      return { ...failed(name, error), ok: name !== "resources" };
    }
  });
}

/** The options of `longer`, with their values, that `shorter` does not have. */
function added(longer: string[], shorter: string[]): string[] {
  const common = new Set(groupOptions(shorter).map(commandLine));
  return groupOptions(longer)
    .filter((words) => !common.has(commandLine(words)))
    .flat();
}

// `flow doctor --submit`: a real pipeline of one job, and one more that only a follow-up job can
// queue. A fault comes with the lines of the site file that mend it.

const OLDEST_NODE = 20;

/** Runs the pipeline under a name of its own, and leaves nothing behind. */
async function runTestJob(
  workdir: string,
  site: Site,
  scheduler: SchedulerName,
  { onEvent, signal }: Listener,
): Promise<CheckResult[]> {
  const name = `flow-doctor-${randomBytes(4).toString("hex")}`;
  const report = `${name}.txt`;
  const definition = testPipeline(name, report, nodeOf(site));
  const target: Target = { workdir, site: site.file, definition };
  try {
    await submit(target, { scheduler, signal });
    onEvent?.({
      type: "note",
      message: `waiting for a small job on ${scheduler}; Ctrl-C cancels it`,
    });
    let last: { status: Status; notes: Note[] } | undefined;
    for await (last of watchWithNotes(target, { signal })) {
      // Any note ends the test, but a fault of the follow-up job lets the first job finish.
      const isInQueue = ["queued", "running"].includes(last.status.tasks[0]!.state);
      if (last.notes.some(({ kind }) => !isInQueue || !kind.startsWith("follow-up"))) break;
    }
    const facts = parseFacts(readIfThere(join(workdir, report)));
    const notes = last!.notes.map(({ text }) => text);
    return await checkResults(last!.status, notes, facts, site);
  } catch (error) {
    throw signal?.aborted ? new FlowError("interrupted: the job was cancelled", 130) : error;
  } finally {
    await removeTestRun(target);
    rmSync(join(workdir, report), { force: true });
  }
}

function nodeOf(site: Site): string {
  return site.followUp.node ?? process.execPath;
}

/** What the first job finds on its compute node. */
interface Facts {
  host: string;
  bash: string;
  /** What `stat --version` printed. */
  stat: string;
  /** What `--version` printed for the Node that follow-up jobs would use. */
  version: string;
  /** The Node on the job's PATH, if there is one. */
  otherNode: string;
  otherVersion: string;
}

function parseFacts(text: string | undefined): Facts | undefined {
  if (text === undefined) return undefined;
  const [host = "", bash = "", stat = "", version = "", otherNode = "", otherVersion = ""] =
    text.split("\0");
  return { host, bash, stat, version, otherNode, otherVersion };
}

function testPipeline(name: string, report: string, node: string): object {
  const facts = [
    '"$HOSTNAME"',
    `"\${BASH_VERSION%%(*}"`,
    '"$(stat --version 2>&1 || true)"',
    `"$(${quote(node)} --version 2>&1 || true)"`,
    '"$(command -v node || true)"',
    '"$(node --version 2>&1 || true)"',
  ].join(" ");
  return {
    name,
    vars: { report: { glob: report, after: "look" } },
    defaults: { resources: { cpus: 1, time: "5m" } },
    jobs: {
      look: { run: `printf '%s\\0' ${facts} >${report}` },
      second: { each: "report", run: "true" },
    },
  };
}

async function checkResults(
  status: Status,
  notes: string[],
  facts: Facts | undefined,
  site: Site,
): Promise<CheckResult[]> {
  const [look, second] = status.tasks;
  // BusyBox's stat cannot print what the wrapper records of a file.
  if (facts && !/coreutils/.test(facts.stat)) {
    const text = `stat on ${facts.host} is not that of coreutils, which tasks with files need`;
    return [{ name: "job", ok: false, text: `${text}\n${facts.stat.split("\n")[0]}` }];
  }
  if (look?.state !== "done" || !facts) {
    const said = `it did not write to the work directory: ${describeTask(look)}`;
    const advice = "The work directory must be shared with the compute nodes, and writable there.";
    // The wrapper gives its own advice if it is the environment that the node cannot read.
    const failure = said.includes("environment-dir") ? [said] : [said, advice];
    const text = look?.state === "queued" ? notes : failure;
    return [{ name: "job", ok: false, text: text.join("\n") }];
  }
  const { host, bash, version } = facts;
  const job = passed("job", `ran on ${host} with bash ${bash}, and wrote to the work directory`);
  if (!isRecentNode(version)) return [job, await missingNode(facts, site)];
  const followUp =
    second?.state === "done"
      ? passed("follow-up", "a job may submit another")
      : {
          name: "follow-up",
          ok: false,
          text: notes.join("\n") || `the job that it queued ${describeTask(second)}`,
        };
  return [job, passed("node", `${version} at ${nodeOf(site)}`), followUp];
}

function isRecentNode(version: string): boolean {
  return Number(/^v(\d+)\./m.exec(version)?.[1]) >= OLDEST_NODE;
}

async function missingNode(facts: Facts, site: Site): Promise<CheckResult> {
  const { host, version, otherNode, otherVersion } = facts;
  const advice = isRecentNode(otherVersion)
    ? await siteFileAdvice({ "follow-up": { node: otherNode } }, site)
    : `Give the path of Node ${OLDEST_NODE} or newer as "node" under "follow-up" in the site file.`;
  const lines = [
    `${nodeOf(site)} on ${host}: ${version}`,
    "Without Node, retries with more memory or time, queue limits and run-time fan-out need " +
      "flow wait.",
    advice,
  ];
  return { name: "node", ok: false, text: lines.join("\n") };
}

function describeTask(task: TaskStatus | undefined): string {
  const output = task?.log && readIfThere(task.log)?.split("\n# ---\n").at(-1)?.trim();
  return [`${task?.state ?? "is missing"}${task?.detail ? ` (${task.detail})` : ""}`, output || []]
    .flat()
    .join("\n");
}

/**
 * A cancelled job takes a moment to leave the queue. If the scheduler does not answer, the state
 * stays.
 */
async function removeTestRun(target: Target): Promise<void> {
  const orFalse = (error: unknown): false => {
    if (!(error instanceof FlowError)) throw error;
    return false;
  };
  const remove = (): Promise<unknown> => clean(target, { all: true }).catch(orFalse);
  if (await remove()) return;
  if ((await cancel(target).catch(orFalse)) && !(await remove())) await sleep(8000).then(remove);
}

// Tells the user which site file lines fix what `doctor` found.

async function describeRefusal({ text, fix }: Refusal, site: Site): Promise<CheckResult> {
  const advice = fix
    ? `The scheduler accepts it with other settings. ${await siteFileAdvice(fix, site)}`
    : "flow found no settings that fix this. The site's guide should say what a job must have.";
  return { name: "job", ok: false, text: `${text}\n${advice}` };
}

/** Says which file to edit, and then gives the lines, indented. */
async function siteFileAdvice(fix: SiteFix, { file }: Site): Promise<string> {
  const { stringify } = await import("yaml");
  const editsOwn = file !== undefined && isWritable(file);
  // A new file is read in place of the administrator's, so it must extend that.
  const settings = { extends: editsOwn ? undefined : file, ...fix };
  const lines = stringify(settings, { lineWidth: 0 }).trimEnd().replace(/^/gm, "  ");
  if (editsOwn) return `Set these in ${file}:\n${lines}`;
  const named = process.env.FLOW_SITE ? ", and point FLOW_SITE at it" : "";
  return `Put these in ~/.config/flow/site.yaml${named}:\n${lines}`;
}

function isWritable(file: string): boolean {
  try {
    accessSync(file, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}

/** One thing that `doctor` looked at. `text` may have several lines. */
export interface CheckResult {
  name: string;
  ok: boolean;
  text: string;
}

function passed(name: string, text: string): CheckResult {
  return { name, ok: true, text };
}

/** Turns an error into a failed check. An error that is a bug in flow is thrown again. */
function failed(name: string, error: unknown): CheckResult {
  if (!(error instanceof FlowError)) throw error;
  const lines =
    error instanceof InputError
      ? error.problems.flatMap((problem) => [headline(problem), problem.hint ?? []].flat())
      : [error.message];
  return { name, ok: false, text: lines.join("\n") };
}
