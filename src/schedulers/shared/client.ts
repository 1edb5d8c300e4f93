// How flow runs a scheduler's command-line tools, and turns their failures into errors.
import { userInfo } from "node:os";
import { InputError, SchedulerError, type SchedulerFailure } from "../../system/errors.js";
import { type Environment, type Output, run, transcript } from "../../system/process.js";
import { shellPool } from "../../system/shell-pool.js";
import type { SubmissionRef } from "../scheduler.js";

/** Runs one of the scheduler's programs, in the environment that it needs. Never throws. */
export type Client = (argv: string[], timeoutSeconds?: number) => Promise<Output>;

export interface ClientOptions {
  /** sbatch, qsub or bsub. It may be called thousands of times, so a pool of shells starts it. */
  submitProgram: string;
  /** The scheduler may pass this environment on to the job. */
  submitEnv: Environment;
  /** The environment of every other program. */
  queryEnv: Environment;
  /** The folder that the submit program runs in. */
  workdir?: string;
}

export function createClient(options: ClientOptions): Client {
  const submit = shellPool(options.submitEnv, options.workdir);
  return (argv, timeoutSeconds) =>
    argv[0] === options.submitProgram
      ? submit(argv, timeoutSeconds)
      : run(argv, { env: options.queryEnv, timeoutSeconds });
}

/** How one scheduler's programs report failure. */
export interface ErrorRules {
  /** The scheduler's name in a message, such as "Grid Engine". */
  title: string;
  /** Why a call failed. After `unreachable`, the scheduler may still act on the call. */
  failureKind(output: Output): SchedulerFailure;
  /** Matches what a release or a cancel prints about a job that needs nothing more done to it. */
  harmless: RegExp;
  /** Set if a release or a cancel prints its complaints on stdout as well as on stderr. */
  complainsOnStdout?: boolean;
}

/**
 * Returns what a query printed. Throws if it failed, which is never the same as an empty answer.
 */
export async function query(client: Client, rules: ErrorRules, argv: string[]): Promise<string> {
  const output = await client(argv);
  if (output.status !== 0) throw noAnswer(rules, output);
  return output.stdout;
}

/** The error for a query that gave no usable answer. */
export function noAnswer(rules: ErrorRules, output: Output): SchedulerError {
  return failure("unreachable", `${rules.title} does not answer`, output);
}

/** The error for a submit call that printed no job id. */
export function submitFailure(rules: ErrorRules, job: string, output: Output): SchedulerError {
  const kind = rules.failureKind(output);
  const verb = kind === "unreachable" ? "did not confirm" : "refused";
  return failure(kind, `${rules.title} ${verb} job "${job}"`, output);
}

/**
 * Throws unless a release or a cancel worked, or complained only of jobs that need nothing more.
 * `action` completes the sentence "Slurm did not …".
 */
export function checkResult(rules: ErrorRules, action: string, output: Output): void {
  if (output.status === 0) return;
  const printed = rules.complainsOnStdout ? `${output.stdout}\n${output.stderr}` : output.stderr;
  const complaints = printed.split("\n").filter((line) => line.trim() !== "");
  const serious = complaints.filter((line) => !rules.harmless.test(line));
  if (complaints.length > 0 && serious.length === 0) return;
  const kind = rules.failureKind({ ...output, stderr: serious.join("\n") });
  const headline = `${rules.title} did not ${action}`;
  throw failure(kind === "unreachable" ? kind : "refused", headline, output);
}

/** Goes on past a batch that the scheduler refused, so that all that can be cancelled is. */
export async function cancelInBatches(
  batches: string[][],
  cancel: (ids: string[]) => Promise<void>,
): Promise<void> {
  let refusal: SchedulerError | undefined;
  for (const ids of batches) {
    try {
      await cancel(ids);
    } catch (error) {
      if (!(error instanceof SchedulerError) || error.kind !== "refused") throw error;
      refusal ??= error;
    }
  }
  if (refusal) throw refusal;
}

/** Remembers the answer to a question, but not a failure to get one. */
export function askOnce<Answer>(ask: () => Promise<Answer>): () => Promise<Answer> {
  let answer: Promise<Answer> | undefined;
  return () => {
    answer ??= ask().catch((error: unknown) => {
      answer = undefined;
      throw error;
    });
    return answer;
  };
}

/** The error for a call that failed: one line of ours, then the command and what it said. */
export function failure(kind: SchedulerFailure, headline: string, output: Output): SchedulerError {
  return new SchedulerError(kind, `${headline}\n${transcript(output)}`);
}

/** Whether this process runs as that user. It may have no entry in /etc/passwd. */
export function isSelf(user: string): boolean {
  try {
    return userInfo().username === user;
  } catch {
    return user === (process.env.USER ?? String(process.getuid?.()));
  }
}

/**
 * A scheduler that hides other users' jobs leaves them out and reports no error, so a colleague
 * would take a running task for lost. This throws if one of the `open` submissions may be hidden.
 * `findSetting` gives the setting that hides jobs, if it is on, and is called only where it matters.
 */
export async function checkNotHidden(
  { title }: ErrorRules,
  user: string,
  open: SubmissionRef[],
  listedTokens: (string | undefined)[],
  findSetting: () => Promise<string | false | undefined>,
): Promise<void> {
  const listed = new Set(listedTokens);
  if (isSelf(user) || open.every(({ token }) => listed.has(token))) return;
  const setting = await findSetting();
  if (!setting) return;
  throw new SchedulerError(
    "unreachable",
    `${title} does not show the jobs of ${user} to others (${setting})\n` +
      `Let ${user} run this command. If none of those jobs is left: flow cancel --forget`,
  );
}

/** The token at the end of a job's name, if the job is one of this run's. */
export function tokenIn(name: string, runId: string): string | undefined {
  const token = name.slice(name.lastIndexOf(".") + 1);
  return token.startsWith(`${runId}-`) ? token : undefined;
}

/** The tightest of some limits; undefined if none is set. */
export function minLimit(...limits: (number | undefined)[]): number | undefined {
  const tightest = Math.min(...limits.map((limit) => limit ?? Infinity));
  return tightest === Infinity ? undefined : tightest;
}

/** The loosest of some limits; undefined if one is not set, or there are none. */
export function maxLimit(limits: (number | undefined)[]): number | undefined {
  if (limits.length === 0 || limits.includes(undefined)) return undefined;
  return (limits as number[]).reduce((a, b) => Math.max(a, b));
}

/** Throws InputError if a raw argument is one of the options that flow sets itself. */
export function refuseReserved(
  reserved: [option: RegExp, advice: string][],
  args: string[],
  owner: string,
  program: string,
): void {
  for (const argument of args) {
    const advice = reserved.find(([option]) => option.test(argument))?.[1];
    if (advice)
      throw new InputError(
        `${owner} passes ${program} "${argument}", which flow must control`,
        advice,
      );
  }
}

/** `CCYYMMDDhhmm.SS`, which the -a option of every qsub reads in this host's time zone. */
export function qsubTime(epochMs: number): string {
  const shifted = new Date(epochMs - new Date(epochMs).getTimezoneOffset() * 60_000);
  const digits = shifted.toISOString().replace(/\D/g, "");
  return `${digits.slice(0, 12)}.${digits.slice(12, 14)}`;
}

/**
 * What a running batch job may use and has used, in seconds. Null where there is no limit, or it
 * cannot be read.
 */
export interface TimeLeft {
  /** Until the first limit is reached. */
  secondsLeft: number | null;
  wall: { used: number | null; allowed: number | null };
  cpu: { used: number | null; allowed: number | null };
}
