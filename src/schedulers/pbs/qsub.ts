// Builds the qsub command of a submission, from its resources and its raw arguments.

import { parseArgs } from "node:util";
import type { Resources, Site } from "../../pipeline/model.js";
import { InputError } from "../../system/errors.js";
import type { JobRequest, StartConditions, Submission } from "../scheduler.js";
import { qsubTime, refuseReserved } from "../shared/client.js";
import type { ClassifiedOption, OptionKind } from "../shared/raw-arguments.js";
import { type Cluster, maxArray, type Route } from "./cluster.js";

/** What shapes every qsub call of a run. */
export interface QsubOptions extends ResourceNames {
  gpuQueue?: string;
  umask: number;
  /** False where the site allows this job no array, not even one of a single subjob. */
  allowsArray(job: JobRequest): boolean;
}

export function qsubOptions(site: Site, cluster?: Cluster): QsubOptions {
  const options: QsubOptions = {
    section: (site.sections.pbs ?? {}) as Section,
    hostResources: cluster?.hostResources ?? new Set(),
    gpuQueue: site.gpuQueue,
    umask: process.umask(),
    allowsArray: (job) =>
      site.maxArray !== 1 && (!cluster || maxArray(cluster, routeOf(job, options)) > 0),
  };
  return options;
}

/**
 * The job's own command. PBS keeps a job's output on the node and then copies it over the file that
 * -o names, which would overwrite the task's log. So this script appends the wrapper's output to
 * the log, and then what PBS has written, such as why it killed the job. The trap lets it outlive
 * the signals that PBS sends to all of the job's processes.
 */
const START_SCRIPT = [
  "trap : TERM INT HUP USR1 USR2",
  "element=${PBS_ARRAY_INDEX:-1}",
  "log=$0$element$1",
  "shift",
  '/bin/bash "$@" "$element" >>"$log" 2>&1',
  "status=$?",
  'test -f /dev/stderr && cat /dev/stderr >>"$log"',
  "exit $status",
].join("; ");

/** Throws InputError if the cluster has no way to ask for the resources. */
export function qsubCommand(
  submission: Submission,
  conditions: StartConditions,
  options: QsubOptions,
): string[] {
  const { name, output, wrapper } = submission;
  // Without -f, qsub leaves a process of its own on the login node.
  const argv = ["qsub", "-f", "-N", name];
  if (submission.size > 1 || options.allowsArray(submission))
    argv.push("-J", arrayRange(submission));
  if (conditions.hold) argv.push("-h");
  // PBS cannot wait for a subjob, and never releases a job that names one parent twice.
  const parents = new Set(conditions.after.map(({ id }) => id));
  if (parents.size > 0) argv.push("-W", `depend=afterany:${[...parents].join(":")}`);
  if (conditions.delaySeconds)
    argv.push("-a", qsubTime(Date.now() + conditions.delaySeconds * 1000));
  return [
    ...argv,
    // These override the server's default_qsub_arguments. An array must be rerunnable.
    ...["-r", "y", "-j", "oe", "-k", "n", "-m", "n"],
    // With no host, qsub adds its own, and the node would copy each job's output there with scp.
    ...["-o", "localhost:/dev/null"],
    // PBS's own umask of 077 would hide a task's files from the submitter's group.
    ...["-W", `umask=${options.umask.toString(8).padStart(3, "0")}`],
    ...requests(submission, options),
    ...["--", "/bin/bash", "-c", START_SCRIPT, `${output.folder}/${output.prefix}`, output.suffix],
    ...wrapper,
  ];
}

/**
 * A single task is an array too. When a plain job is deleted before it starts, the jobs that wait
 * for it are deleted or held for ever, whereas an array releases them. qsub refuses the range 1-1,
 * but "from 1 to 2 in steps of 2" gives the same one subjob.
 */
function arrayRange({ size, limit }: Submission): string {
  if (size === 1) return "1-2:2";
  return limit !== undefined && limit < size ? `1-${size}%${limit}` : `1-${size}`;
}

/** The queue that a job goes to, unless that is the server's default. */
export function queueFor({ resources, raw }: JobRequest, options: QsubOptions): string | undefined {
  const given = parseOptions([...(options.section.args ?? []), ...raw]);
  const rawQueue = given.findLast(({ option }) => option === "-q")?.value;
  return rawQueue ?? resources.queue ?? (resources.gpus?.count ? options.gpuQueue : undefined);
}

export function routeOf(job: JobRequest, options: QsubOptions): Route {
  return { queue: queueFor(job, options), resources: job.resources };
}

function requests(submission: Submission, options: QsubOptions): string[] {
  const { job, resources } = submission;
  const raw = parseOptions([...(options.section.args ?? []), ...submission.raw]);
  const rawLists = raw.filter(({ option }) => option === "-l").map(({ value = "" }) => value);
  const argv: string[] = [];
  for (const [name, value] of resourceList(job, resources, rawLists, options)) {
    argv.push("-l", value === "" ? name : `${name}=${value}`);
  }
  const queue = queueFor(submission, options);
  if (queue) argv.push("-q", queue);
  if (resources.account) argv.push("-A", resources.account);
  if (resources.priority)
    argv.push("-p", String(Math.max(-1024, Math.min(resources.priority, 1023))));
  // qsub takes the last value of an option that is given twice.
  return [
    ...argv,
    ...raw.filter(({ option }) => option !== "-l" && option !== "-q").flatMap(wordsOf),
  ];
}

// Turns a job's resources into `-l select=…`, `-l place=…` and `-l walltime=…`.

/** PBS has no standard resource for the type of a GPU. Sites commonly define one of these. */
const GPU_TYPE_NAMES = ["gpu_type", "gpu_model", "gputype"];

/** The site file's `pbs` section. */
export interface Section {
  args?: string[];
  resources?: "select" | "job-wide";
  gpu?: string;
  "gpu-type"?: string;
}

export interface ResourceNames {
  section: Section;
  /** The resources that some host offers. It is empty where that is not known. */
  hostResources: Set<string>;
}

/**
 * The job's resources by name. `rawLists` are the values of the raw `-l` options, whose entries
 * replace flow's. Throws InputError if the cluster has no way to ask for the job's GPUs.
 */
function resourceList(
  job: string,
  resources: Resources,
  rawLists: string[],
  names: ResourceNames,
): Map<string, string> {
  const { nodes = 1, seconds } = resources;
  const list = new Map<string, string>();
  const isJobWide = names.section.resources === "job-wide";
  const chunk = chunkOf(job, isJobWide ? totalsOf(resources) : resources, names);
  if (isJobWide) {
    for (const [name, value] of parsePairs(chunk.join(":"), ":")) list.set(name, value);
  } else if (chunk.length > 0 || nodes > 1) {
    // Without a select statement, the queue's defaults apply.
    list.set("select", [nodes, ...chunk].join(":"));
  }
  if (seconds) list.set("walltime", formatWalltime(seconds));
  for (const [name, value] of rawLists.flatMap((text) => parsePairs(text, ","))) {
    list.set(name, name === "select" ? mergeSelect(list.get("select"), value) : value);
  }
  // PBS would otherwise be free to put several chunks on one host.
  const place = list.get("place");
  if (nodes > 1 && !isJobWide && !/(^|:)(free|pack|v?scatter)(:|$)/.test(place ?? "")) {
    list.set("place", place ? `scatter:${place}` : "scatter");
  }
  return list;
}

/** The sums over a job's nodes. The site decides how many nodes that makes. */
function totalsOf({ nodes = 1, cpus, ranks, memoryMb, gpus }: Resources): Resources {
  const asksForCores = cpus || ranks || nodes > 1;
  return {
    cpus: asksForCores ? nodes * Math.max(cpus ?? 1, ranks ?? 1) : undefined,
    memoryMb: memoryMb && nodes * memoryMb,
    gpus: gpus && { ...gpus, count: nodes * gpus.count },
  };
}

/** What the job needs on each node. */
function chunkOf(job: string, resources: Resources, names: ResourceNames): string[] {
  const { cpus, ranks, memoryMb, gpus } = resources;
  const chunk: string[] = [];
  const cores = Math.max(cpus ?? 1, ranks ?? 1);
  if (cpus || ranks) chunk.push(`ncpus=${cores}`);
  // PBS sets OMP_NUM_THREADS from ompthreads, which by default gives all the cores to each rank.
  if (ranks) chunk.push(`mpiprocs=${ranks}`, `ompthreads=${Math.floor(cores / ranks)}`);
  if (memoryMb) chunk.push(`mem=${Math.ceil(memoryMb)}mb`);
  if (gpus?.count) chunk.push(...gpuRequest(job, gpus.count, gpus.type, names));
  return chunk;
}

function gpuRequest(
  job: string,
  count: number,
  type: string | undefined,
  { section, hostResources }: ResourceNames,
): string[] {
  const missing = (need: string, lack: string, key: string): InputError =>
    new InputError(
      `job "${job}" asks for ${need}, but flow found no host of this PBS with ${lack}`,
      `name the resource as "${key}" under "pbs" in the site file`,
    );
  if (!section.gpu && hostResources.size > 0 && !hostResources.has("ngpus")) {
    throw missing("GPUs", "the resource ngpus", "gpu");
  }
  const request = [`${section.gpu ?? "ngpus"}=${count}`];
  if (!type) return request;
  const typeName = section["gpu-type"] ?? GPU_TYPE_NAMES.find((name) => hostResources.has(name));
  if (!typeName) throw missing("a type of GPU", "a resource for it", "gpu-type");
  if (!/^[\w.-]+$/.test(type)) {
    throw new InputError(
      `job "${job}" asks for the GPU type "${type}", which a PBS select statement cannot hold`,
      'use only letters, digits, "_", "." and "-"',
    );
  }
  return [...request, `${typeName}=${type}`];
}

/**
 * A raw statement of one chunk adds to the one so far. One of several chunks (`+`) stands alone.
 */
function mergeSelect(before: string | undefined, raw: string): string {
  if (before === undefined || before.includes("+") || raw.includes("+")) return raw;
  const pairs = [...parsePairs(before, ":"), ...parsePairs(raw, ":")];
  const isCount = ([name]: [string, string]): boolean => /^\d+$/.test(name);
  const count = pairs.findLast(isCount)?.[0] ?? "1";
  const chunk = new Map(pairs.filter((pair) => !isCount(pair)));
  return [count, ...[...chunk].map(([name, value]) => `${name}=${value}`)].join(":");
}

function formatWalltime(seconds: number): string {
  const whole = Math.ceil(seconds);
  const parts = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  return parts.map((part) => String(part).padStart(2, "0")).join(":");
}

// Reads the raw qsub arguments of a pipeline or a site file.

/** The options of qsub that take a value. */
const WITH_VALUE = "aAcCejJklmMNopPqrRSuvW";
const OPTIONS = Object.fromEntries(
  [...WITH_VALUE].map((letter) => [letter, { type: "string" as const, short: letter }]),
);

/**
 * Options under which flow could not find, order or follow a job, and what to use in their place.
 */
const RESERVED: [option: RegExp, advice: string][] = [
  [/^-J|^-W (.*,)?\s*(max_run_subjobs|array_indices_submitted)\s*=/, 'use "each" and "limit"'],
  [/^-W (.*,)?\s*depend\s*=/, 'use "needs"'],
  [/^-W (.*,)?\s*block\s*=/, 'use "flow submit --wait"'],
  [/^-[Nu]/, "flow finds its jobs by their names and their owner"],
  [/^-[oejkR]/, 'flow keeps the logs; see "flow logs"'],
  [/^-r n/, "PBS refuses an array that is not rerunnable; flow still runs each attempt only once"],
  [/^-[hIXGz]/, "leave it out"],
];

export interface RawOption {
  /** Such as `-l`. */
  option: string;
  value?: string;
}

/** Reads `-lmem=1gb` and `-Vq long` as qsub does. A word that is no option has no dash. */
function parseOptions(args: string[]): RawOption[] {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  return tokens.map((token) =>
    token.kind === "option"
      ? { option: token.rawName, value: token.value }
      : { option: token.kind === "positional" ? token.value : "--" },
  );
}

function wordsOf({ option, value }: RawOption): string[] {
  return value === undefined ? [option] : [option, value];
}

/** Throws InputError for an argument that would keep flow from running or following the job. */
export function checkArguments(args: string[], owner: string): void {
  for (const { option, value } of parseOptions(args)) {
    // qsub would take a stray word for the job's script, and the next word for a missing value.
    if (!/^-[A-Za-z]$/.test(option) || (value === undefined && WITH_VALUE.includes(option[1]!))) {
      throw new InputError(
        `${owner} passes qsub "${option}", which is not a whole option`,
        "give each option and its value, such as [-l, place=excl]",
      );
    }
    if (value?.startsWith(" ")) {
      throw new InputError(
        `${owner} passes qsub "${option}${value}" as one word`,
        `write it as [${option}, ${value.trim()}]`,
      );
    }
    refuseReserved(RESERVED, [wordsOf({ option, value }).join(" ")], owner, "qsub");
  }
}

const OPTION_KINDS: Record<string, OptionKind> = {
  "-A": "account",
  "-P": "label",
  "-q": "placement",
};

/**
 * Says what each raw option is for, so that follow-up jobs can take those that a site insists on.
 */
export function classifyOptions(raw: string[]): ClassifiedOption[] {
  return parseOptions(raw).flatMap((given): ClassifiedOption[] => {
    const { option, value = "" } = given;
    if (option === "-l") return parsePairs(value, ",").flatMap(classifyResource);
    const isGroup = option === "-W" && /^group_list=[^=]*$/.test(value);
    return [{ words: wordsOf(given), kind: isGroup ? "label" : OPTION_KINDS[option] }];
  });
}

/** An amount such as `scratch=100gb` is a size. A word, as in `model=rome`, picks hosts. */
function classifyResource([name, value]: [string, string]): ClassifiedOption[] {
  const kindOf = (resource: string, setting: string): OptionKind | undefined => {
    if (/gpu/i.test(resource)) return "gpus";
    // These name the file systems that a job uses, which it must do in every queue.
    if (/^(filesystems|storage)$/.test(resource)) return "label";
    const isSize = resource === "place" || /^[\d.:]*([kmgtp]?[bw])?$/i.test(setting);
    return isSize ? undefined : "placement";
  };
  if (name !== "select") return [{ words: ["-l", `${name}=${value}`], kind: kindOf(name, value) }];
  const [firstChunk = ""] = value.split("+");
  return parsePairs(firstChunk, ":").map(([resource, setting]) => ({
    words: ["-l", `select=${resource}=${setting}`],
    kind: kindOf(resource, setting),
  }));
}

/** Splits `a=1,b="x,y"` or `a=1:b=2` into names and values. A bare name has the value "". */
function parsePairs(text: string, separator: "," | ":"): [name: string, value: string][] {
  const items = text.match(new RegExp(`(?:"[^"]*"|'[^']*'|[^${separator}])+`, "g")) ?? [];
  return items.map((item) => {
    const [name = "", value = ""] = item.trim().split(/=(.*)/s);
    return [name, value];
  });
}
