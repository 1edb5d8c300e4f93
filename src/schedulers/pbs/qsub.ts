// Builds the qsub command of a submission.
import type { JobRequest, StartConditions, Submission } from "../scheduler.js";
import { qsubTime } from "../shared/qsub-time.js";
import { parseOptions, wordsOf } from "./arguments.js";
import { type ResourceNames, resourceList } from "./resources.js";

/** What shapes every qsub call of a run. */
export interface QsubOptions extends ResourceNames {
  gpuQueue?: string;
  umask: number;
}

/**
 * The job's own command. PBS keeps a job's output on the node and then copies it over the file that
 * -o names, which would overwrite the task's log. So this script appends the wrapper's output to
 * the log, and then what PBS has written, such as why it killed the job. The trap lets it outlive
 * the signals that PBS sends to all of the job's processes.
 */
const START_SCRIPT = [
  "trap : TERM INT HUP USR1 USR2",
  "log=$0$PBS_ARRAY_INDEX$1",
  "shift",
  '/bin/bash "$@" "$PBS_ARRAY_INDEX" >>"$log" 2>&1',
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
  const argv = ["qsub", "-f", "-N", name, "-J", arrayRange(submission)];
  if (conditions.hold) argv.push("-h");
  // PBS cannot wait for a subjob, and never releases a job that names one parent twice.
  const parents = new Set(conditions.after.map(({ id }) => id));
  if (parents.size > 0) argv.push("-W", `depend=afterany:${[...parents].join(":")}`);
  if (conditions.delaySeconds)
    argv.push("-a", qsubTime(Date.now() + conditions.delaySeconds * 1000));
  return [
    ...argv,
    // These override the server's default_qsub_arguments. An array must be rerunnable.
    ...["-r", "y", "-j", "oe", "-k", "n", "-o", "/dev/null", "-m", "n"],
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
