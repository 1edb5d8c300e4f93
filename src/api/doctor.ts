import { accessSync, constants } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { locate } from "../engine/locate.js";
import type { Resources, SchedulerName, Site } from "../pipeline/model.js";
import { loadSite } from "../pipeline/site.js";
import { formatDuration, formatMemory } from "../pipeline/units.js";
import { chooseAmong, openScheduler, probeSchedulers } from "../schedulers/registry.js";
import type { ArrayScheduler, Limits, Scheduler, Submission } from "../schedulers/scheduler.js";
import { minLimit } from "../schedulers/shared/client.js";
import { jobEnvironment } from "../schedulers/shared/environment.js";
import { currentUser } from "../status/queue.js";
import { RunHistory } from "../store/history.js";
import { errorCode, InputError } from "../system/errors.js";
import { commandLine } from "../system/quote.js";
import type { Listener, Target } from "../types.js";
import { type CheckResult, failed, passed } from "./check-result.js";
import { describeRefusal } from "./doctor-job.js";

export type { CheckResult };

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
      const { runTestJob } = await import("./doctor-job.js");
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

/** The words of `longer` between what it shares with `shorter` at either end. */
function added(longer: string[], shorter: string[]): string[] {
  const from = longer.findIndex((word, index) => word !== shorter[index]);
  const to = longer.findLastIndex(
    (word, index) => word !== shorter[index - longer.length + shorter.length],
  );
  return from < 0
    ? []
    : longer.slice(from, Math.max(to + 1, from + longer.length - shorter.length));
}
