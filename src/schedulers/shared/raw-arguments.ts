// Reads the raw scheduler arguments of a pipeline or a site file, and picks those that follow-up
// and relay jobs must have too.
import type { Resources, Site } from "../../pipeline/model.js";
import type { JobRequest } from "../scheduler.js";

/** Groups each option with its values: `-p a -x` gives `[["-p", "a"], ["-x"]]`. */
export function groupOptions(raw: readonly string[]): string[][] {
  const options: string[][] = [];
  for (const word of raw) {
    // A negative number is a value, as in `-p -5`.
    if (/^-\D/.test(word) || options.length === 0) options.push([word]);
    else options.at(-1)!.push(word);
  }
  return options;
}

/**
 * - `account`: the option does what `account` does under `resources`.
 * - `label`: it names something else that the job is charged to, such as a project.
 * - `placement`: it says where the job runs, such as a queue, a QOS or a reservation.
 * - `gpus`: it asks for GPUs.
 */
export type OptionKind = "account" | "label" | "placement" | "gpus";

/** A raw option with its values. `kind` is undefined for any other option, such as a size. */
export interface ClassifiedOption {
  words: string[];
  kind: OptionKind | undefined;
}

export interface InheritanceRules {
  classify(raw: string[]): ClassifiedOption[];
  /** The queue that a job with these resources is sent to, unless that is the default. */
  queueFor(resources: Resources): string | undefined;
}

/**
 * What a follow-up or relay job takes from a pipeline's jobs. All of it comes from one job, because
 * a site may allow a QOS or a constraint only with a certain queue and account. That job is the one
 * most like a follow-up: without GPUs, in the default queue, and small.
 */
export function helperRequest(jobs: JobRequest[], site: Site, rules: InheritanceRules): JobRequest {
  const [model] = jobs
    .map((job) => describeJob(job, rules))
    .sort((a, b) => compareRanks(a.rank, b.rank));
  const { queue, account } = site.resources;
  const own = site.followUp.resources;
  if (!model) return { resources: { queue, account }, raw: [] };

  // A raw argument would win over what the site file sets for follow-ups.
  const kinds: (OptionKind | undefined)[] = ["label"];
  if (own.account === undefined) kinds.push("account");
  if (own.queue === undefined) kinds.push("placement");
  // A GPU queue may refuse a job without GPUs, so it is used only if raw arguments depend on it.
  const takesQueue = !model.usesGpus || model.hasPlacement;
  return {
    resources: {
      queue: (takesQueue ? rules.queueFor(model.resources) : undefined) ?? queue,
      account: model.resources.account ?? account,
    },
    raw: model.options.filter(({ kind }) => kinds.includes(kind)).flatMap(({ words }) => words),
  };
}

interface JobDescription {
  resources: Resources;
  options: ClassifiedOption[];
  usesGpus: boolean;
  hasPlacement: boolean;
  /** Compared item by item. The lowest is the most like a follow-up job. */
  rank: number[];
}

function describeJob({ resources, raw }: JobRequest, rules: InheritanceRules): JobDescription {
  const options = rules.classify(raw);
  const has = (kind: OptionKind): boolean => options.some((option) => option.kind === kind);
  const usesGpus = Boolean(resources.gpus?.count) || has("gpus");
  const hasPlacement = has("placement");
  const rank = [
    Number(usesGpus),
    Number(hasPlacement) + Number(resources.queue !== undefined),
    Number(resources.account === undefined && !has("account")),
    resources.nodes ?? 1,
    resources.memoryMb ?? 0,
    resources.cpus ?? 1,
  ];
  return { resources, options, usesGpus, hasPlacement, rank };
}

function compareRanks(a: number[], b: number[]): number {
  const index = a.findIndex((value, i) => value !== b[i]);
  return index < 0 ? 0 : a[index]! - b[index]!;
}
