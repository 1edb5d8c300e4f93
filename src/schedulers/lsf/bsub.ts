// Builds the bsub command of a submission, and refuses one that LSF would misread.
import type { Resources, Site } from "../../pipeline/model.js";
import { formatRange, toRanges } from "../../system/collections.js";
import { InputError } from "../../system/errors.js";
import type { Dependency, StartConditions, Submission } from "../scheduler.js";
import { type ClassifiedOption, groupOptions, type OptionKind } from "../shared/raw-arguments.js";
import { type Flavour, megabytes, PLAIN } from "./client.js";
import type { Cluster } from "./cluster.js";

/** The site file's `lsf` section. */
interface Section {
  args?: (string | number)[];
  "memory-unit"?: string;
  "limit-per-slot"?: boolean;
  "reserve-per-slot"?: boolean;
  gpu?: string;
}

/**
 * What shapes every bsub call of a run: the cluster as it describes itself, and what the site file
 * says otherwise.
 */
export interface BsubOptions extends Cluster {
  /** The site's raw arguments. */
  args: string[];
  /** LSF multiplies `-M` by the slots. */
  limitsPerSlot: boolean;
  /** For jobs that ask for GPUs and name no queue. */
  gpuQueue?: string;
}

/**
 * IBM's limit on a command or a dependency. volclava has none, but the kernel allows an argument
 * 128 KiB.
 */
const MAX_TEXT: Record<Cluster["flavour"], number> = { ibm: 4094, volclava: 60_000 };

export function toBsubOptions(cluster: Cluster, site: Site): BsubOptions {
  const section = (site.sections.lsf ?? {}) as Section;
  const unit = section["memory-unit"];
  return {
    ...cluster,
    args: (section.args ?? []).map(String),
    units: unit ? { limit: unit, reservation: unit } : cluster.units,
    limitsPerSlot: section["limit-per-slot"] ?? false,
    reservesPerSlot: section["reserve-per-slot"] ?? cluster.reservesPerSlot,
    gpuResource: section.gpu ?? cluster.gpuResource,
    gpuQueue: site.gpuQueue ?? cluster.queues.find(({ name }) => name === "gpu")?.name,
  };
}

export function bsubCommand(
  submission: Submission,
  placement: StartConditions,
  setting: BsubOptions,
  now: Date,
): string[] {
  const { name, size, limit, resources } = submission;
  const { requirements, others } = splitRequirements([...setting.args, ...submission.raw]);
  const delay = Math.ceil(placement.delaySeconds ?? 0);
  // A start time is in whole minutes, and one that has just passed may be read as next year's.
  const pause = delay < 60 ? delay : 0;
  const throttle = limit !== undefined && limit < size ? `%${limit}` : "";
  const options = {
    // Always an array: volclava may start a plain job before it has looked at its dependencies.
    "-J": `${name}[${formatRange([1, size])}]${throttle}`,
    "-w": dependencies(placement.after, setting),
    "-b": delay > pause && startTime(now, delay),
    ...requests({ ...resources, seconds: resources.seconds && resources.seconds + pause }, setting),
    "-R": joinRequirements([requirement(resources, setting), ...requirements]),
    // LSF would add its job report to a file, or mail it if none were named.
    "-o": "/dev/null",
  };
  return [
    "bsub",
    ...(placement.hold ? ["-H"] : []),
    ...(submission.restartable ? ["-r"] : []),
    ...Object.entries(options).flatMap(([flag, value]) =>
      value && !others.includes(flag) ? [flag, `${value}`] : [],
    ),
    ...others,
    `${pause ? `sleep ${pause}; ` : ""}${jobLine(submission)}`,
  ];
}

/** bsub quotes further arguments by rules of its own, but hands a lone one to /bin/sh as it is. */
function jobLine({ wrapper, output: { folder, prefix, suffix } }: Submission): string {
  const log = `${word(`${folder}/${prefix}`)}\${LSB_JOBINDEX}${suffix}`;
  return `env -u LSB_NTRIES bash ${wrapper.map(word).join(" ")} >>${log} 2>&1`;
}

export function queueFor(
  { queue, gpus }: Resources,
  { gpuQueue }: Pick<BsubOptions, "gpuQueue">,
): string | undefined {
  return queue ?? (gpus?.count ? gpuQueue : undefined);
}

const OPTION_KINDS: Record<string, OptionKind> = {
  "-P": "account",
  "-G": "label",
  "-Lp": "label",
  "-g": "label",
  "-U": "placement",
  "-app": "placement",
  "-m": "placement",
  "-q": "placement",
  "-sla": "placement",
  "-gpu": "gpus",
};

export function classifyOptions(raw: string[]): ClassifiedOption[] {
  return groupOptions(raw).map((words) => ({ words, kind: OPTION_KINDS[words[0]!] }));
}

/**
 * One word for sh. Odd bytes go as octal escapes, so that LSF meets no `%`, quote or line break.
 */
function word(text: string): string {
  if (PLAIN.test(text)) return text;
  const spell = (byte: number): string =>
    PLAIN.test(String.fromCharCode(byte))
      ? String.fromCharCode(byte)
      : `\\${byte.toString(8).padStart(3, "0")}`;
  return `"$(printf '${[...Buffer.from(text)].map(spell).join("")}')"`;
}

/** LSF counts slots, and each rank needs one. */
function slotsPerHost({ cpus = 1, ranks = 1 }: Resources): number {
  return Math.max(cpus, ranks);
}

function inUnit(memoryMb: number, unit: string): number {
  return Math.ceil(memoryMb / megabytes(1, unit));
}

function requests(
  resources: Resources,
  setting: BsubOptions,
): Record<string, string | number | false | undefined> {
  const { memoryMb, nodes = 1, seconds, gpus, account, priority } = resources;
  const { units, maxPriority, runLimitHost, gpuResource, reservesPerSlot } = setting;
  const slots = slotsPerHost(resources);
  const [hosts, shares] = setting.limitsPerSlot ? [1, slots] : [nodes, 1];
  return {
    "-q": queueFor(resources, setting),
    "-P": account,
    "-n": slots * nodes > 1 && slots * nodes,
    "-M": memoryMb && units && inUnit((memoryMb * hosts) / shares, units.limit),
    // Minutes of the fastest host are no shorter on any other. The wrapper keeps the task to its
    // own time.
    "-W": seconds && [Math.ceil(seconds / 60), runLimitHost].filter(Boolean).join("/"),
    // Jobs start from half the site's maximum.
    "-sp":
      priority &&
      maxPriority &&
      Math.min(maxPriority, Math.max(1, Math.floor(maxPriority / 2) + priority)),
    "-gpu":
      gpus?.count &&
      !gpuResource &&
      `num=${gpus.count}${reservesPerSlot ? "/host" : ""}` +
        `${gpus.type ? `:gmodel=${gpus.type}` : ""}:j_exclusive=yes`,
  };
}

function requirement(resources: Resources, setting: BsubOptions): string {
  const { memoryMb, gpus, nodes = 1 } = resources;
  const { units, gpuResource, reservesPerSlot } = setting;
  const unit = units?.reservation;
  const slots = slotsPerHost(resources);
  const parts: string[] = [];
  if (memoryMb && unit) {
    const reserved = reservesPerSlot ? memoryMb / slots : memoryMb;
    parts.push(`select[mem>=${inUnit(memoryMb, unit)}]`, `rusage[mem=${inUnit(reserved, unit)}]`);
  }
  if (gpus?.count && gpuResource) {
    const reserved = reservesPerSlot ? Math.floor((gpus.count / slots) * 1e4) / 1e4 : gpus.count;
    parts.push(`rusage[${gpuResource}=${reserved}]`);
  }
  if (slots * nodes > 1) parts.push(nodes > 1 ? `span[ptile=${slots}]` : "span[hosts=1]");
  return parts.join(" ");
}

/**
 * Always `ended`: `done` would leave a failed job's descendants pending for ever. Elements are
 * named where they are known, since LSF refuses the bare id of an array once it has forgotten any
 * element.
 */
function dependencies(after: Dependency[], { flavour }: Cluster): string {
  const exact = ({ id, kind, elements }: Dependency): string[] => {
    if (kind === "pair") return [`${id}[*]`];
    if (!elements?.length) return [id];
    // Only volclava is known to take a range here.
    return (flavour === "ibm" ? elements : toRanges(elements).map(formatRange)).map(
      (index) => `${id}[${index}]`,
    );
  };
  const join = (jobs: string[]): string => jobs.map((job) => `ended(${job})`).join(" && ");
  const terms = after.map((dependency) => ({ id: dependency.id, text: join(exact(dependency)) }));
  let length = terms.reduce((sum, { text }) => sum + text.length + " && ".length, 0);
  for (const term of terms.toSorted((a, b) => b.text.length - a.text.length)) {
    if (length <= MAX_TEXT[flavour]) break;
    length -= term.text.length - join([term.id]).length;
    term.text = join([term.id]);
  }
  return terms.map(({ text }) => text).join(" && ");
}

/** `month:day:hour:minute` on this host's clock, which is how bsub reads it. */
function startTime(now: Date, delaySeconds: number): string {
  const start = new Date(Math.ceil((now.getTime() + delaySeconds * 1000) / 60_000) * 60_000);
  return [start.getMonth() + 1, start.getDate(), start.getHours(), start.getMinutes()].join(":");
}

// volclava takes `-R` once, and IBM takes `span` once, so flow's own requirement and the user's
// become one string.

/** Separates the values of `-R` from the other raw arguments. */
function splitRequirements(args: string[]): { requirements: string[]; others: string[] } {
  const requirements: string[] = [];
  const others: string[] = [];
  for (let i = 0; i < args.length; i++) {
    const argument = args[i]!;
    if (argument.startsWith("-R")) requirements.push(argument.slice(2).trim() || (args[++i] ?? ""));
    else others.push(argument);
  }
  return { requirements, others };
}

const SECTION = /\b(select|order|rusage|span|same|cu|affinity)\s*\[([^\]]*)\]/g;

/**
 * Every `select` holds. Of the other sections, and of each resource in `rusage`, the last one given
 * holds.
 */
function joinRequirements(requirements: string[]): string {
  // Nothing can be added to a compound or an alternative requirement.
  const compound = requirements.findLast((requirement) => requirement.includes("{"));
  if (compound) return compound;

  const conditions: string[] = [];
  const usage = new Map<string, string>();
  const rest = new Map<string, string>();
  for (const requirement of requirements) {
    // Text outside any section is a selection.
    conditions.push(requirement.replace(SECTION, "").trim());
    for (const [whole, name, body = ""] of requirement.matchAll(SECTION)) {
      if (name === "select") conditions.push(body);
      else if (name !== "rusage") rest.set(name!, whole);
      // Commas, durations and alternatives give the order a meaning, so such a section stays in one
      // piece.
      else
        for (const item of /[,|(]|duration/.test(body) ? [body] : body.split(":"))
          addUsage(usage, item);
    }
  }
  const given = conditions.filter(Boolean);
  const select =
    given.length > 1 ? given.map((condition) => `(${condition})`).join(" && ") : given[0];
  const reserved = [...new Set(usage.values())];
  const rusage = reserved.join(reserved.some((item) => /[,:|(]/.test(item)) ? "," : ":");
  return [select && `select[${select}]`, rusage && `rusage[${rusage}]`, ...rest.values()]
    .filter(Boolean)
    .join(" ");
}

function addUsage(usage: Map<string, string>, item: string): void {
  const names = [...item.matchAll(/(\w+)\s*=/g)].map(([, name]) => name!);
  for (const name of names.length > 0 ? names : [item]) usage.set(name, item.trim());
}

/**
 * Options that flow could not find, order or follow a job under, and what to use in their place.
 */
const RESERVED: [option: RegExp, advice: string][] = [
  [/^-J(?!d)/, "flow finds its jobs by their names"],
  [/^-w$/, 'use "needs"'],
  [/^-(oo?|eo?)$/, 'flow keeps the logs; see "flow logs"'],
  [/^-(r|Q)$/, 'use "retry"'],
  [/^-K$/, 'use "flow submit --wait"'],
  [/^-(H|I[psSX]*|h|V|Zs|pack)$/, "leave it out"],
];

/** Options that stand alone. */
const SWITCH = /^-(B|N|Ne|x|rn|ar|hl|ti|ul|XF|tty|R.+)$/s;

/** volclava reads `-app x` as `-a pp`, and then runs `x` in place of the task. */
const MISREAD = /^-(env|app|wa|wt)$/;

/** Throws InputError for what LSF would refuse obscurely, misread, or keep pending for ever. */
export function checkSubmission(submission: Submission, settings: BsubOptions, site: Site): void {
  const { flavour, maxArray, units, gpuResource, largestMemoryMb: largest } = settings;
  const { memoryMb, gpus } = submission.resources;
  const job = `job "${submission.job}"`;
  checkArguments(settings.args, `the site file ${site.file}`, flavour);
  checkArguments(submission.raw, job, flavour);

  // volclava would make one ordinary job of so large an array.
  if (submission.size > maxArray) {
    throw new InputError(
      `${job} would be an array of ${submission.size}, and LSF's MAX_JOB_ARRAY_SIZE is ${maxArray}`,
      'lower "max-array" in the site file',
    );
  }
  if (memoryMb && !units) {
    throw new InputError(
      `${job} asks for memory, and LSF's unit for it is unknown: ` +
        "there is no lsf.conf in $LSF_ENVDIR or /etc",
      'set "memory-unit" under "lsf" in the site file',
    );
  }
  if (memoryMb && largest && memoryMb > Math.max(largest, site.maxMemoryMb ?? 0)) {
    throw new InputError(
      `${job} asks for ${Math.ceil(memoryMb)}M of memory and would never start: ` +
        `the largest host has ${Math.floor(largest)}M`,
      'if the cluster can add larger hosts, set "max-memory" in the site file',
    );
  }
  if (gpus?.count && flavour === "volclava" && !gpuResource) {
    throw new InputError(
      `${job} asks for GPUs, and volclava has no option for them`,
      'if a resource counts them here (see lsinfo), name it as "gpu" under "lsf" in the site file',
    );
  }
  if (gpus?.type && !/^[\w.-]+$/.test(gpus.type))
    throw new InputError(`${job}: "${gpus.type}" is not a GPU model`);
  if (gpus?.type && gpuResource) {
    throw new InputError(
      `${job} asks for GPUs of the type "${gpus.type}", ` +
        `and the resource "${gpuResource}" only counts them`,
      'leave the type out, and choose the hosts with "queue" or lsf: [-R, "select[…]"]',
    );
  }
  if (jobLine(submission).length > MAX_TEXT[flavour]) {
    throw new InputError(
      `the work directory's path is too long for an LSF command`,
      "use a shorter --workdir",
    );
  }
}

function checkArguments(args: string[], owner: string, flavour: Flavour): void {
  for (const [i, argument] of args.entries()) {
    const passes = `${owner} passes bsub "${argument}"`;
    const advice = RESERVED.find(([option]) => option.test(argument))?.[1];
    if (advice) throw new InputError(`${passes}, an option that flow must control`, advice);
    if (flavour === "volclava" && MISREAD.test(argument))
      throw new InputError(`${passes}, which volclava does not have`);
    const entries = "give each option and each value an entry of its own, as in [-G, lab]";
    if (/^-(?!R)\w+\s/.test(argument)) throw new InputError(`${passes} as one argument`, entries);
    if (!argument.startsWith("-") && !takesValue(args[i - 1])) {
      throw new InputError(
        `${passes}, which follows no option and would be run as the command`,
        entries,
      );
    }
    // As the last argument, the option would take the task's command for its value.
    if (takesValue(argument) && (args[i + 1] ?? "-").startsWith("-"))
      throw new InputError(`${passes} with no value`);
  }
}

function takesValue(argument: string = ""): boolean {
  return argument.startsWith("-") && !SWITCH.test(argument);
}
