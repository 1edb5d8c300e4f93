// `flow doctor --submit`: a real pipeline of one job, and one more that only a follow-up job can
// queue. A fault comes with the lines of the site file that mend it.
import { randomBytes } from "node:crypto";
import { accessSync, constants, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Note } from "../engine/notes.js";
import type { SchedulerName, Site } from "../pipeline/model.js";
import type { Refusal, SiteFix } from "../schedulers/scheduler.js";
import { FlowError } from "../system/errors.js";
import { readIfThere } from "../system/files.js";
import { quote } from "../system/quote.js";
import type { Listener, Status, Target, TaskStatus } from "../types.js";
import { cancel } from "./cancel.js";
import { type CheckResult, passed } from "./check-result.js";
import { clean } from "./clean.js";
import { watchWithNotes } from "./status.js";
import { submit } from "./submit.js";

const OLDEST_NODE = 20;

/** Runs the pipeline under a name of its own, and leaves nothing behind. */
export async function runTestJob(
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
  /** What `--version` printed for the Node that follow-up jobs would use. */
  version: string;
  /** The Node on the job's PATH, if there is one. */
  otherNode: string;
  otherVersion: string;
}

function parseFacts(text: string | undefined): Facts | undefined {
  if (text === undefined) return undefined;
  const [host = "", bash = "", version = "", otherNode = "", otherVersion = ""] = text.split("\0");
  return { host, bash, version, otherNode, otherVersion };
}

function testPipeline(name: string, report: string, node: string): object {
  const facts = [
    '"$HOSTNAME"',
    `"\${BASH_VERSION%%(*}"`,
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
  if (look?.state !== "done" || !facts) {
    const advice = "The work directory must be shared with the compute nodes, and writable there.";
    const text =
      look?.state === "queued"
        ? notes
        : [`it did not write to the work directory: ${describeTask(look)}`, advice];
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
  const failed = (error: unknown): false => {
    if (!(error instanceof FlowError)) throw error;
    return false;
  };
  const remove = (): Promise<unknown> => clean(target, { all: true }).catch(failed);
  if (await remove()) return;
  if ((await cancel(target).catch(failed)) && !(await remove())) await sleep(8000).then(remove);
}

// Tells the user which site file lines fix what `doctor` found.

export async function describeRefusal({ text, fix }: Refusal, site: Site): Promise<CheckResult> {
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
