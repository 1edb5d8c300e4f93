// The queue of the LSF TEST DOUBLE, and the running of its jobs.
import { spawn } from "node:child_process";
import { appendFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { cleanSeconds, factorOf, host } from "./config.mjs";

/** Every job ever submitted, by id. A plain job has one element, with the index 0. */
export const jobs = new Map();
const waiting = new Set();
const running = new Set();
const TERMINATE_MS = 10_000;

export const hasEnded = (element) => element.endedAt !== undefined;
/** Elements are forgotten one by one. */
export const isKnown = (element) =>
  !hasEnded(element) || Date.now() - element.endedAt < cleanSeconds * 1000;
export const label = ({ job, index }) => (index ? `${job.id}[${index}]` : `${job.id}`);
/** Seconds on this host. */
export const scaled = ({ minutes, reference }) =>
  (minutes * 60 * factorOf(reference)) / factorOf(host.name);

/** `1-9:4,20`. Undefined if it is not an index list. */
export function parseIndices(text) {
  const indices = [];
  for (const part of text.split(",")) {
    const [, from, to = from, step = 1] = /^(\d+)(?:-(\d+)(?::([1-9]\d*))?)?$/.exec(part) ?? [];
    if (!(Number(from) >= 1 && Number(to) >= Number(from))) return undefined;
    for (let index = Number(from); index <= Number(to); index += Number(step)) indices.push(index);
  }
  return indices;
}

/** The elements that `12` or `12[1-3]` names, forgotten ones too. */
export function named(text) {
  const [, id, list] = /^(\d+)(?:\[(.*)\])?$/.exec(text) ?? [];
  const elements = jobs.get(Number(id))?.elements ?? new Map();
  return list
    ? (parseIndices(list) ?? []).flatMap((index) => elements.get(index) ?? [])
    : [...elements.values()];
}

export function enqueue(job, indices, state) {
  Object.assign(job, { id: jobs.size + 1, submittedAt: Date.now(), active: 0 });
  job.elements = new Map(indices.map((index) => [index, { job, index, state }]));
  job.unstarted = new Set(job.elements.values());
  jobs.set(job.id, job);
  waiting.add(job);
  dispatchSoon();
}

let due = false;
export function dispatchSoon() {
  if (!due) setImmediate(dispatch);
  due = true;
}

const satisfies = (condition, element) =>
  condition === "done" ? element.state === "DONE" : hasEnded(element);

/** Whether an element waits with `done` for a job that failed. */
export function isOrphan({ job, index }) {
  const parents = ({ elements, partners }) => elements ?? [partners.get(index)];
  return job.terms.some(
    (term) => term.condition === "done" && parents(term).some(({ state }) => state === "EXIT"),
  );
}

function dispatch() {
  due = false;
  let free = host.slots - [...running].reduce((sum, { job }) => sum + job.slots, 0);
  for (const job of waiting) {
    if (job.unstarted.size === 0) waiting.delete(job);
    if (job.slots > free || job.begin > Date.now() || job.impossible) continue;
    if (
      !job.terms.every(({ condition, elements = [] }) =>
        elements.every((e) => satisfies(condition, e)),
      )
    )
      continue;
    const pairs = job.terms.filter(({ partners }) => partners);
    for (const element of job.unstarted) {
      if (job.slots > free || job.active >= job.limit) break;
      if (element.state !== "PEND") continue;
      if (
        !pairs.every(({ condition, partners }) => satisfies(condition, partners.get(element.index)))
      )
        continue;
      free -= job.slots;
      start(element);
    }
  }
}

function start(element) {
  const { job, index } = element;
  const cwd = existsSync(job.cwd) ? job.cwd : tmpdir();
  const env = {
    ...job.env,
    LSB_JOBID: `${job.id}`,
    LSB_JOBINDEX: `${index}`,
    LSB_JOBNAME: index ? `${job.name}[${index}]` : job.name,
    LSB_QUEUE: job.queue,
    LSB_HOSTS: Array(job.slots).fill(host.name).join(" "),
    LSB_MCPU_HOSTS: `${host.name} ${job.slots} `,
    LSF_ENVDIR: process.argv[2],
    LSF_BINDIR: join(process.argv[2], "bin"),
  };
  // The job's own shell outlives a signal, so that the command decides the exit status.
  const script = `trap : TERM USR1 USR2 INT HUP\n${job.command}\nexit $?`;
  const kept = job.output === "/dev/null" ? "ignore" : "pipe";
  const child = spawn("/bin/sh", ["-c", script], {
    cwd,
    env,
    detached: true,
    stdio: ["ignore", kept, kept],
  });
  const output = [];
  for (const stream of [child.stdout, child.stderr])
    stream?.on("data", (chunk) => output.push(chunk));
  Object.assign(element, {
    state: "RUN",
    startedAt: Date.now(),
    pid: child.pid,
    timers: [],
    cpuSeconds: 0,
  });
  job.unstarted.delete(element);
  job.active++;
  running.add(element);
  if (job.run) {
    later(element, scaled(job.run) * 1000, () => {
      element.reason ??= "RUNLIMIT";
      signal(element, "SIGUSR2");
      later(element, 600_000, () => terminate(element));
    });
  }
  child.on("error", () => {});
  child.on("close", (code, name) => {
    job.active--;
    finish(element, code ?? 128 + constants.signals[name]);
    if (kept === "pipe") report(element, cwd, Buffer.concat(output));
  });
}

/** The file appears only at the end, below a report. Where it cannot be written, LSF would mail it. */
function report(element, cwd, output) {
  const { job, index, exitCode } = element;
  const outcome = exitCode === 0 ? "Successfully completed." : `Exited with exit code ${exitCode}.`;
  const head = `Sender: LSF System\nSubject: Job ${label(element)}: <${job.name}>\n\n${job.command}\n\n${outcome}\n\n`;
  try {
    const path = resolve(cwd, job.output.replaceAll("%J", job.id).replaceAll("%I", index));
    appendFileSync(path, `${head}The output (if any) follows:\n\n${output}`);
  } catch {}
}

/** A job that catches a signal and exits 0 is DONE. */
function finish(element, exitCode) {
  for (const timer of element.timers ?? []) clearTimeout(timer);
  Object.assign(element, {
    state: exitCode === 0 ? "DONE" : "EXIT",
    exitCode,
    endedAt: Date.now(),
  });
  element.job.unstarted.delete(element);
  running.delete(element);
  dispatchSoon();
}

export function kill(element) {
  element.killedAt ??= Date.now();
  element.reason ??= "OWNER";
  if (element.state === "RUN") terminate(element);
  else finish(element, undefined);
}

export function killEverything() {
  for (const element of running) signal(element, "SIGKILL");
}

function terminate(element) {
  if (element.terminating) return;
  element.terminating = true;
  signal(element, "SIGINT");
  later(element, TERMINATE_MS, () => signal(element, "SIGTERM"));
  later(element, 2 * TERMINATE_MS, () => signal(element, "SIGKILL"));
}

function later(element, ms, action) {
  element.timers.push(setTimeout(action, Math.min(ms, 2 ** 31 - 1)));
}

function signal(element, name) {
  for (const { pid } of processesOf(element)) {
    try {
      process.kill(pid, name);
    } catch {}
  }
}

/** The job's shell and its descendants. */
function processesOf(element) {
  const family = [];
  for (const unread = [element.pid]; unread.length > 0; ) {
    const pid = unread.pop();
    const fields = statOf(pid);
    if (!fields) continue;
    const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
    family.push({ pid, cpuSeconds: ticks / 100, memoryMb: Number(fields[21]) / 256 });
    unread.push(...childrenOf(pid));
  }
  return family;
}

function statOf(pid) {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    return stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  } catch {
    return undefined;
  }
}

/** One scan of /proc serves every job that is looked at in the same turn of the event loop. */
let children;
function childrenOf(parent) {
  if (!children) {
    children = new Map();
    setImmediate(() => (children = undefined));
    for (const pid of readdirSync("/proc").map(Number).filter(Boolean)) {
      const ppid = Number(statOf(pid)?.[1]);
      children.set(ppid, [...(children.get(ppid) ?? []), pid]);
    }
  }
  return children.get(parent) ?? [];
}

export function sample(element) {
  if (element.state !== "RUN") return;
  const family = processesOf(element);
  const total = (key) => family.reduce((sum, process) => sum + process[key], 0);
  element.cpuSeconds = total("cpuSeconds");
  element.peakMb = Math.max(element.peakMb ?? 0, Math.ceil(total("memoryMb")));
}

// Memory is sampled, so a job may stay above its limit for a while.
setInterval(() => {
  for (const element of running) {
    if (!element.job.memoryMb || Date.now() - element.startedAt < 1000) continue;
    sample(element);
    if (element.peakMb <= element.job.memoryMb) continue;
    element.reason ??= "MEMLIMIT";
    terminate(element);
  }
  if (waiting.size > 0) dispatchSoon();
}, 1000);
