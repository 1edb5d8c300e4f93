// How flow runs LSF's commands, what their failures mean, and how their listings are read.

import { join } from "node:path";
import type { SchedulerFailure } from "../../system/errors.js";
import { readIfThere } from "../../system/files.js";
import type { Environment, Output } from "../../system/process.js";
import { type Client, createClient, type ErrorRules } from "../shared/client.js";

/** volclava and OpenLava, its parent, share one dialect. */
export type Flavour = "ibm" | "volclava";

/**
 * What a shell reads as itself, and LSF's commands print safely: volclava's bjobs takes a `%` for a
 * printf format.
 */
export const PLAIN = /^[\w@+=:,./-]+$/;

const FAILURES: [kind: SchedulerFailure, words: RegExp][] = [
  ["full", /Pending (job )?(slots? )?threshold reached/i],
  ["stale", /No matching job found/],
  [
    "unreachable",
    /Failed in an LSF library call|Connection refused|Communication time out|Cannot connect|not responding|(LSF|LIM|daemon) is down|Timeout on connect|End of file|XDR (en|de)code|internal error|Protocol error|try later/i,
  ],
];

export function lsfClient(env: Environment, workdir: string = "/"): Client {
  // volclava writes the environment into the job's script unescaped. The wrapper restores what is
  // left out here.
  const carried = Object.entries(env).filter(
    ([name, value]) => name !== "BSUB_QUIET" && !value?.includes("'; export"),
  );
  // Left to retry, a command waits for ever, and each request that bsub repeats can become a job.
  const common = { ...Object.fromEntries(carried), LSB_NTRIES: "1" };
  return createClient({
    submitProgram: "bsub",
    submitEnv: common,
    // Times are printed with no zone. bsub's environment goes on to the job, so it keeps the
    // user's.
    queryEnv: { ...common, TZ: "UTC", LC_ALL: "C" },
    workdir: PLAIN.test(workdir) ? workdir : "/",
  });
}

export const LSF: ErrorRules = {
  title: "LSF",
  failureKind,
  harmless:
    /^Job <[^>]+>:? .*(No matching job|already finished|in progress|is not found|not suspended|is being)/i,
};

/** Every failure exits 255, so only its words tell the kind. */
function failureKind({ status, stdout, stderr }: Output): SchedulerFailure {
  const said = `${stderr}\n${stdout}`;
  // 129 to 192 is a site's wrapper script telling that the real command was killed.
  if (!status || (status > 128 && status <= 192) || said.trim() === "") return "unreachable";
  return FAILURES.find(([, words]) => words.test(said))?.[0] ?? "refused";
}

export function flavourOf(lsid: string): Flavour {
  return /^(volclava|openlava)/im.test(lsid) ? "volclava" : "ibm";
}

/** volclava has no `-a`, and IBM's `-l` leaves parameters out. */
export function bparamsCommand(flavour: Flavour): string[] {
  return ["bparams", flavour === "ibm" ? "-a" : "-l"];
}

// The layouts that several of LSF's commands and files share.

export type Row = Record<string, string | undefined>;

/** Minutes as LSF states them, and the host or model on which they hold, if it names one. */
export interface TimeLimit {
  seconds: number;
  reference?: string;
}

export interface ResourceLimits {
  run?: TimeLimit;
  cpu?: TimeLimit;
  memoryMb?: number;
}

export interface QueueLimits {
  name: string;
  isDefault: boolean;
  /** These limits bind a job that asks for nothing. */
  defaults: ResourceLimits;
  maximum: ResourceLimits;
  /** The queue's DEFAULT_HOST_SPEC. */
  reference?: string;
}

/** Megabytes in `amount` of a unit such as `K`, `MB` or `Gbytes`. */
export function megabytes(amount: number, unit: string): number {
  return amount * 1024 ** ("KMGTPE".indexOf(unit[0]!.toUpperCase()) - 1);
}

/** The rows under the heading line that begins with `first`, by heading. */
export function parseTable(text: string, first: string): Row[] {
  const lines = text.split("\n").map((line) => line.trim().split(/\s+/));
  const top = lines.findIndex(([word]) => word?.toUpperCase() === first);
  if (top < 0) return [];
  return lines
    .slice(top + 1)
    .filter(([word]) => word !== "")
    .map((cells) =>
      Object.fromEntries(lines[top]!.map((heading, i) => [heading.toUpperCase(), cells[i]])),
    );
}

/** The `NAME = value` lines of bparams, or of a configuration file. */
export function parseSettings(text: string): Row {
  const lines = text.matchAll(/^[ \t]*([A-Z_]+)[ \t]*=[ \t]*"?([^"#\n]*)/gim);
  return Object.fromEntries(
    [...lines].map(([, name, value]) => [name!.toUpperCase(), value!.trim() || undefined]),
  );
}

export function isOn(setting: string | undefined): boolean {
  return /^y/i.test(setting ?? "");
}

/** The text of each `Begin NAME … End NAME` in a configuration file, less comments. */
export function sections(file: string, name: string): string[] {
  const pattern = new RegExp(`^[ \\t]*Begin\\s+${name}\\s*$(.*?)^[ \\t]*End\\s+${name}\\b`, "gims");
  return [...file.replace(/#.*/g, "").matchAll(pattern)].map(([, body]) => body!);
}

/** lsf.conf, with the folder that it was found in as LSF_ENVDIR. */
export function readLsfConf(env: Environment): Row | undefined {
  const folder = env.LSF_ENVDIR ?? "/etc";
  const text = readIfThere(join(folder, "lsf.conf"));
  return text === undefined ? undefined : { ...parseSettings(text), LSF_ENVDIR: folder };
}

/**
 * The limits in a piece of `bqueues -l` or `bjobs -l`. Several may share a heading line, with their
 * values below:
 *
 *      CPULIMIT                 RUNLIMIT
 *      30.0 min                 60.0 min of hostA
 */
export function parseLimits(text: string): ResourceLimits {
  const limits: ResourceLimits = {};
  for (const [, headings = "", values = ""] of text.matchAll(/^((?: +[A-Z]+LIMIT)+) *\n(.*)/gm)) {
    const names = headings.trim().split(/ +/);
    // A long host name pushes values out of their columns, so each kind is matched in order.
    const times = [...values.matchAll(/([\d.]+) min(?: of (\S+))?/g)];
    for (const [i, name] of names.filter((name) => /^(CPU|RUN)LIMIT$/.test(name)).entries()) {
      const [, minutes, reference] = times[i] ?? [];
      if (minutes)
        limits[name === "CPULIMIT" ? "cpu" : "run"] = {
          seconds: Math.round(Number(minutes) * 60),
          reference,
        };
    }
    const sizes = [...values.matchAll(/([\d.]+) ?([KMGTPE])\b/g)];
    const position = names
      .filter((name) => /^(FILE|DATA|STACK|CORE|MEM)LIMIT$/.test(name))
      .indexOf("MEMLIMIT");
    const [, amount, unit] = sizes[position] ?? [];
    if (unit) limits.memoryMb = megabytes(Number(amount), unit);
  }
  return limits;
}

/** Reads `bqueues -l`. */
export function parseQueues(text: string): QueueLimits[] {
  return text
    .split(/^QUEUE: /m)
    .slice(1)
    .map((queue) => {
      // With no defaults, there are no headings either.
      const [defaults = "", maximum = ""] = /^DEFAULT LIMITS:/m.test(queue)
        ? queue.split(/^MAXIMUM LIMITS:/m)
        : ["", queue];
      return {
        name: queue.slice(0, queue.search(/\s|$/)),
        isDefault: /This is (the|one of the) default queue/.test(queue),
        defaults: parseLimits(defaults),
        maximum: parseLimits(maximum),
        reference: /^DEFAULT HOST SPECIFICATION: +(\S+)/m.exec(queue)?.[1],
      };
    });
}

export interface Host {
  name: string;
  model: string;
  factor: number;
  /** These are unknown while the host is down. */
  cpus?: number;
  memoryMb?: number;
}

/** The hosts in `lshosts -w` that can run jobs. */
export function parseHosts(text: string): Host[] {
  return parseTable(text, "HOST_NAME")
    .filter((row) => row.SERVER !== "No")
    .map((row) => {
      const [, amount, unit] = /^([\d.]+)([KMGTPE])$/.exec(row.MAXMEM ?? "") ?? [];
      const memoryMb = unit ? megabytes(Number(amount), unit) : undefined;
      const cpus = Number(row.NCPUS) || undefined;
      return {
        name: row.HOST_NAME!,
        model: row.MODEL ?? "",
        factor: Number(row.CPUF),
        cpus,
        memoryMb,
      };
    });
}

export function fastest(hosts: Host[]): Host | undefined {
  return hosts.filter(({ factor }) => factor > 0).sort((a, b) => b.factor - a.factor)[0];
}
