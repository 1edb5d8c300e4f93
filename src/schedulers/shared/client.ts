// What the modules that drive a scheduler's command-line tools have in common.
import { InputError, SchedulerError, type SchedulerFailure } from "../../system/errors.js";
import { type Output, transcript } from "../../system/process.js";

/** Runs one of the scheduler's programs, in the environment that it needs. Never throws. */
export type Client = (argv: string[], timeoutSeconds?: number) => Promise<Output>;

/** The error for a call that failed: one line of ours, then the command and what it said. */
export function failure(kind: SchedulerFailure, headline: string, output: Output): SchedulerError {
  return new SchedulerError(kind, `${headline}\n${transcript(output)}`);
}

/** The token at the end of a job's name, if the job is one of this run's. */
export function tokenIn(name: string, runId: string): string | undefined {
  const token = name.slice(name.lastIndexOf(".") + 1);
  return token.startsWith(`${runId}-`) ? token : undefined;
}

export function inBatches<T>(items: readonly T[], size: number): T[][] {
  return Array.from({ length: Math.ceil(items.length / size) }, (_, i) =>
    items.slice(i * size, (i + 1) * size),
  );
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
