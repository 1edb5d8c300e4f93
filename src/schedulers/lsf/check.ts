import type { Site } from "../../pipeline/model.js";
import { InputError } from "../../system/errors.js";
import type { Submission } from "../scheduler.js";
import { type BsubOptions, jobLine, MAX_TEXT } from "./bsub.js";
import type { Flavour } from "./client.js";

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
