// Builds the sbatch command of a submission.
import { quoteForSh } from "../../system/quote.js";
import type { Dependency, StartConditions, Submission } from "../scheduler.js";
import { parseOptions } from "./options.js";
import { type ResourceOptions, resourceArguments } from "./resources.js";

/** What shapes every sbatch call of a run. */
export interface SbatchOptions extends ResourceOptions {
  workdir: string;
  /** The site's raw arguments. */
  args: string[];
  killOnInvalidDependency: boolean;
  /**
   * The ids that the last query showed to be arrays. A dependency on an element of a plain job is
   * met at once.
   */
  arrays: ReadonlySet<string>;
}

/** The kernel allows an argument 128 KiB. */
const DEPENDENCY_BYTES = 120_000;

/** The controller tests each element that is named in every scheduling cycle. */
const MAX_WATCHED_ELEMENTS = 1000;

/** In 22.05 and 23.02, srun gives each rank one core unless it is told again. */
const SRUN_CORES = "export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; ";

/**
 * Options that flow could not find, order or follow a job under, and what to use in their place.
 */
export const RESERVED: [option: RegExp, advice: string][] = [
  [/^(-a|--array(=|$))/, 'use "each" and "limit"'],
  [/^(-d|--dependency(=|$))/, 'use "needs"'],
  [/^(-J|--job-name(=|$))/, "flow finds its jobs by their names"],
  [/^(-[oe]|--(output|error|open-mode)(=|$))/, 'flow keeps the logs; see "flow logs"'],
  [/^(-M|--clusters?(=|$))/, "set SLURM_CLUSTERS, which all of Slurm's commands obey"],
  [/^--requeue$/, 'use "retry"'],
  [/^(-W|--wait)$/, 'use "flow submit --wait"'],
  [/^--test-only$/, 'use "flow submit --dry-run"'],
  [/^(-[HQ]$|--(hold|quiet|wrap)(=|$))/, "leave it out"],
];

export function sbatchCommand(
  submission: Submission,
  conditions: StartConditions,
  settings: SbatchOptions,
): string[] {
  const { name, size, limit, resources, wrapper } = submission;
  const raw = [...settings.args, ...submission.raw];
  const threaded =
    (resources.nodes ?? resources.ranks) && (resources.cpus ?? 1) > (resources.ranks ?? 1);
  const argv = ["sbatch", "--parsable", `--job-name=${name}`];
  if (size > 1)
    argv.push(`--array=1-${size}${limit !== undefined && limit < size ? `%${limit}` : ""}`);
  if (conditions.hold) argv.push("--hold");
  if (conditions.orFailureOf) argv.push(`--dependency=${firstFailure(conditions.orFailureOf)}`);
  else if (conditions.after.length > 0)
    argv.push(`--dependency=${dependencies(conditions.after, size, settings)}`);
  if (conditions.after.length > 0 && settings.killOnInvalidDependency)
    argv.push("--kill-on-invalid-dep=yes");
  if (conditions.delaySeconds) argv.push(`--begin=now+${Math.ceil(conditions.delaySeconds)}`);
  return [
    ...argv,
    ...resourceArguments(resources, parseOptions(raw), settings),
    `--chdir=${settings.workdir}`,
    `--output=${outputPattern(submission)}`,
    "--open-mode=append",
    // A task's attempt runs once. What a lost node took with it is retried as a new one.
    submission.restartable ? "--requeue" : "--no-requeue",
    "--ignore-pbs",
    ...raw,
    `--wrap=${threaded ? SRUN_CORES : ""}exec bash ${wrapper.map(quoteForSh).join(" ")}`,
  ];
}

function dependencies(after: Dependency[], size: number, settings: SbatchOptions): string {
  const [first] = after;
  // Plain aftercorr cancels healthy elements, or starts doomed ones, once more than ten are
  // waiting. The "or" cures that, but makes every other item of the list an alternative too.
  if (first?.kind === "pair" && after.length === 1 && size > 1)
    return `aftercorr:${first.id}?afterany:${first.id}`;
  // Without the kill flag, a job whose afterok failed would stay in the queue for ever.
  const strict = ({ kind }: Dependency): boolean =>
    kind === "ok" && settings.killOnInvalidDependency;
  const list = (name: (dependency: Dependency) => string): string =>
    Object.entries({
      afterok: after.filter(strict),
      afterany: after.filter((dependency) => !strict(dependency)),
    })
      .filter(([, group]) => group.length > 0)
      .map(([type, group]) => `${type}:${group.map(name).join(":")}`)
      .join(",");
  const exact = list(({ id, elements }) =>
    elements?.length && settings.arrays.has(id)
      ? elements.map((element) => `${id}_${element}`).join(":")
      : id,
  );
  return exact.length <= DEPENDENCY_BYTES ? exact : list(({ id }) => id);
}

/**
 * This also catches a kill that leaves no wrapper to report it. One "?" makes every item an
 * alternative, so "all have ended" cannot be said, and the end of the largest array stands for it.
 */
function firstFailure(watched: NonNullable<StartConditions["orFailureOf"]>): string {
  const names = watched.flatMap(({ id, size, elements }) =>
    size > 1 ? elements.slice(0, MAX_WATCHED_ELEMENTS).map((each) => `${id}_${each}`) : id,
  );
  const largest = watched.reduce((a, b) => (b.elements.length >= a.elements.length ? b : a));
  return `afternotok:${names.slice(0, MAX_WATCHED_ELEMENTS).join(":")}?afterany:${largest.id}`;
}

function outputPattern({ size, output: { folder, prefix, suffix } }: Submission): string {
  // A backslash turns off every pattern, %a too. The wrapper still writes the task's log.
  if (folder.includes("\\")) return "/dev/null";
  return `${folder.replaceAll("%", "%%")}/${prefix}${size > 1 ? "%a" : "1"}${suffix}`;
}
