// Builds the qsub command of a submission, from its resources and its raw arguments.
import { relative } from "node:path";
import type { Resources } from "../../pipeline/model.js";
import { FOLLOW_UP } from "../../store/model.js";
import { InputError } from "../../system/errors.js";
import type { Dependency, StartConditions, Submission } from "../scheduler.js";
import { qsubTime } from "../shared/client.js";
import { type ClassifiedOption, groupOptions, type OptionKind } from "../shared/raw-arguments.js";
import type { Cell, Resource } from "./cell.js";

/** What shapes every qsub call of a run. */
export interface QsubOptions {
  user: string;
  workdir: string;
  /** The site's raw arguments. */
  args: string[];
  gpuQueue?: string;
  cell: Cell;
}

/**
 * Node reserves this much beyond what it uses, and dies at its start under a limit on address space
 * that is lower.
 */
const NODE_ADDRESS_SPACE_MB = 2048;

/**
 * Options that flow could not find, order or follow a job under, and what to use in their place.
 */
export const RESERVED: [option: RegExp, advice: string][] = [
  [/^-tc?$/, 'use "each" and "limit"'],
  [/^-hold_jid_ad$/, 'use "needs"'],
  [/^-N$/, "flow finds its jobs by their names"],
  [/^-[oej]$/, 'flow keeps the logs; see "flow logs"'],
  [/^-(cwd|wd)$/, "tasks run in the work directory; see --workdir"],
  [/^-sync$/, 'use "flow submit --wait"'],
  [/^-verify$/, 'use "flow submit --dry-run"'],
  [/^-(h|b|shell|clear)$/, "leave it out"],
];

/** Throws InputError if the cell has no way to ask for the resources. */
export function qsubCommand(
  submission: Submission,
  placement: StartConditions,
  setting: QsubOptions,
): string[] {
  const { name, size, limit, wrapper } = submission;
  const raw = [...setting.args, ...submission.raw];
  // A single task is an array too, or a "-t" in some .sge_request would make it one.
  const argv = ["qsub", "-terse", "-N", name, "-t", `1-${size}`];
  const limited = limit !== undefined && limit < size;
  if (limited) argv.push("-tc", String(limit));
  if (placement.hold) argv.push("-h");
  if (placement.after.length > 0) argv.push(...holds(placement.after, limited));
  if (placement.delaySeconds) argv.push("-a", qsubTime(Date.now() + placement.delaySeconds * 1000));
  return [
    ...argv,
    ...requests(submission, raw, setting),
    ...paths(submission, setting.workdir),
    // A task's attempt runs once. The warning before a kill lets the wrapper stop a task that has a
    // process group of its own.
    ...["-r", submission.restartable ? "y" : "n", "-notify"],
    ...raw,
    // No shell of the queue's, no login profile, and no scan for "#$" lines.
    ...["-b", "y", "-shell", "n", "/bin/bash", ...wrapper],
  ];
}

export function queueFor(
  { queue, gpus }: Resources,
  gpuQueue: string | undefined,
): string | undefined {
  return queue ?? (gpus?.count ? gpuQueue : undefined);
}

/** Every queue that the job may run in, since `-q` options add up. None means any. */
export function queuesOf(
  resources: Resources,
  raw: string[],
  gpuQueue: string | undefined,
): string[] {
  const given = classifyOptions(raw).flatMap(({ words }) => (words[0] === "-q" ? words[1] : []));
  return [queueFor(resources, gpuQueue), ...given].flatMap((list) => list?.split(",") ?? []);
}

/** A hold ends when the parent is gone, however it went. It cannot name an element. */
function holds(after: Dependency[], limited: boolean): string[] {
  // 8.1.9 overruns -tc once the waiting elements are not one range, as when their partners end out
  // of order.
  const isPaired = ({ kind }: Dependency): boolean => !limited && kind === "pair";
  const option = (name: string, list: Dependency[]): string[] =>
    list.length > 0 ? [name, list.map(({ id }) => id).join(",")] : [];
  const whole = after.filter((dependency) => !isPaired(dependency));
  return [...option("-hold_jid_ad", after.filter(isPaired)), ...option("-hold_jid", whole)];
}

function requests(
  { job, resources }: Submission,
  raw: string[],
  { cell, gpuQueue, user }: QsubOptions,
): string[] {
  const { gpus, nodes = 1, seconds, account, priority = 0 } = resources;
  const missing = (need: string, lack: string, key: string): never => {
    throw new InputError(
      `job "${job}" asks for ${need}, but flow found no ${lack} in this Grid Engine`,
      `name one as "${key}" under "sge" in the site file`,
    );
  };
  const argv: string[] = [];
  let slots = Math.max(resources.cpus ?? 1, resources.ranks ?? 1);
  if (raw.includes("-pe")) {
    slots = Math.ceil((Number.parseInt(raw[raw.lastIndexOf("-pe") + 2] ?? "", 10) || 1) / nodes);
  } else if (nodes > 1) {
    const pe = cell.peBySlotsPerHost.get(slots) ?? cell.mpiPe;
    argv.push(
      "-pe",
      pe ?? missing(`${nodes} nodes`, "parallel environment that spans hosts", "mpi-pe"),
    );
    argv.push(String(nodes * slots));
  } else if (slots > 1) {
    argv.push(
      "-pe",
      cell.pe ?? missing(`${slots} cores`, "parallel environment for one host", "pe"),
      String(slots),
    );
  }

  const share = ({ perSlot }: Resource, amount: number): number =>
    perSlot ? amount / slots : amount;
  const list: string[] = [];
  const needsAddressSpace = job === FOLLOW_UP && /^[hs]_(vmem|data)$/.test(cell.memory.name);
  const memoryMb = (resources.memoryMb ?? 0) + (needsAddressSpace ? NODE_ADDRESS_SPACE_MB : 0);
  if (seconds) list.push(`h_rt=${Math.ceil(seconds)}`);
  if (memoryMb) list.push(`${cell.memory.name}=${Math.ceil(share(cell.memory, memoryMb))}M`);
  if (gpus?.count) {
    const gpu = cell.gpu ?? missing("GPUs", "resource that counts them", "gpu");
    list.push(`${gpu.name}=${gpuAmount(gpu, gpus.count, slots)}`);
    if (gpus.type)
      list.push(
        `${cell.gpuType ?? missing("a type of GPU", "resource for it", "gpu-type")}=${gpus.type}`,
      );
  }
  const options = {
    "-l": list.join(","),
    "-q": queueFor(resources, gpuQueue),
    "-A": account,
    // Only operators may raise -p. A job share ranks a job among its owner's others, and anyone may
    // set it.
    [priority > 0 && user !== "root" ? "-js" : "-p"]: Math.max(-1023, Math.min(priority, 1024)),
  };
  return [
    ...argv,
    ...Object.entries(options).flatMap(([option, value]) => (value ? [option, String(value)] : [])),
  ];
}

/** The amount to ask for, such that Grid Engine books `count` GPUs for a job of so many slots. */
function gpuAmount({ perSlot, isMap }: Resource, count: number, slots: number): number {
  if (!perSlot) return count;
  const share = count / slots;
  // The share is rounded down, so that three thirds do not come to more than one GPU.
  if (!isMap) return Math.floor(share * 1e6) / 1e6;
  // But Open Cluster Scheduler truncates the product when it picks devices from a map, so there
  // three times 0.333333 gives none (sge_sched_thread_rsmap.cc).
  return share * slots < count ? share * (1 + Number.EPSILON) : share;
}

const OPTION_KINDS: Record<string, OptionKind> = {
  "-A": "account",
  "-P": "label",
  "-ar": "placement",
  "-jc": "placement",
  "-q": "placement",
};

/** Each item of a `-l` list becomes an option of its own. Wishes after `-soft` are left out. */
export function classifyOptions(raw: string[]): ClassifiedOption[] {
  let soft = false;
  return groupOptions(raw).flatMap((words): ClassifiedOption[] => {
    const [flag = "", value = ""] = words;
    if (flag === "-soft" || flag === "-hard") soft = flag === "-soft";
    if (soft && (flag === "-l" || flag === "-q")) return [];
    if (flag !== "-l") return [{ words, kind: OPTION_KINDS[flag] }];
    return value.split(",").map((item) => ({ words: ["-l", item], kind: kindOfResource(item) }));
  });
}

/**
 * An amount such as `scratch=100G` is a size. A flag or a word, as in `arch=lx-amd64`, picks hosts.
 */
function kindOfResource(item: string): OptionKind | undefined {
  if (/gpu|cuda/i.test(item)) return "gpus";
  return /^excl|=[\d.:]+[kmgt]?$/i.test(item) ? undefined : "placement";
}

/**
 * In `-o` a colon or a comma is syntax, so the path is relative. Nothing protects a `$`, there or
 * in `-wd`.
 */
function paths({ output: { folder, prefix, suffix } }: Submission, workdir: string): string[] {
  const within = relative(workdir, folder);
  // The wrapper changes directory and writes the task's log by itself.
  if (/[$\n]/.test(folder)) return ["-wd", "/", "-j", "y", "-o", "/dev/null"];
  if (/[:,]/.test(within)) return ["-wd", folder, "-j", "y", "-o", `${prefix}$TASK_ID${suffix}`];
  return ["-wd", workdir, "-j", "y", "-o", `${within}/${prefix}$TASK_ID${suffix}`];
}
