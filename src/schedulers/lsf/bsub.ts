import type { Resources, Site } from "../../pipeline/model.js";
import { formatRange, toRanges } from "../../system/ranges.js";
import type { Dependency, StartConditions, Submission } from "../scheduler.js";
import { type ClassifiedOption, groupOptions, type OptionKind } from "../shared/raw-arguments.js";
import { PLAIN } from "./client.js";
import type { Cluster } from "./cluster.js";
import { megabytes } from "./listings.js";
import { joinRequirements, splitRequirements } from "./requirements.js";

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
export const MAX_TEXT: Record<Cluster["flavour"], number> = { ibm: 4094, volclava: 60_000 };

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
export function jobLine({ wrapper, output: { folder, prefix, suffix } }: Submission): string {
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
