// `flow logs`: prints tasks' logs, once or as they grow.

import { closeSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { setTimeout as sleep } from "node:timers/promises";
import { setAsideOf } from "../../api/describe.js";
import { type AttemptRecord, history } from "../../api/history.js";
import { watch } from "../../api/status.js";
import { cause, describeCounts } from "../../render/states.js";
import { count, printable, shortPath } from "../../render/text.js";
import { RunPaths } from "../../store/paths.js";
import { InputError } from "../../system/errors.js";
import { ifExists } from "../../system/files.js";
import type { SetAside, Status, Target, TaskStatus } from "../../types.js";
import { latestOfEachKind, setAsideLines } from "../output/status-text.js";
import { hasColour, paintFor, printJson, say, write } from "../output/terminal.js";
import { type JsonOption, type RunOptions, selection } from "../target.js";

const POLL_MS = 300;

type Flags = RunOptions & JsonOption & { failed?: boolean; follow?: boolean; attempt?: number };
type Attempt = Pick<AttemptRecord, "attempt" | "state" | "reason" | "exitCode" | "log">;
type Task = TaskStatus & { attempts: Attempt[] };

interface Known {
  status: Status;
  tasks: Task[];
}

export async function logs(words: string[], flags: Flags): Promise<number> {
  const { target, selectors } = selection(words, flags);
  const first = await history(target, { selectors });
  if (flags.follow) return follow(target, selectors, first, flags);
  const tasks = first.tasks.filter((task) => !flags.failed || task.state === "failed");
  const found = tasks.flatMap((task) => {
    const attempt = task.attempts.findLast(({ attempt }) => attempt === (flags.attempt ?? attempt));
    return attempt ? [{ task, attempt }] : [];
  });
  if (found.length === 0 && flags.attempt !== undefined && tasks.length > 0)
    throw noSuchAttempt(tasks, flags.attempt);
  if (flags.json) {
    const listed = found.map(
      ({ task: { id, job, vars }, attempt: { attempt, state, reason, exitCode, log } }) => {
        const setAside = setAsideBy(first.status, { id, attempt, state });
        return { id, job, vars, attempt, state, reason, exitCode, log, setAside };
      },
    );
    await printJson({ pipeline: first.status.pipeline, logs: listed });
    return 0;
  }
  const printer = new LogPrinter();
  for (const { task, attempt } of found) {
    if (
      !(await printer.print(attempt.log, tasks.length > 1 ? title(task, attempt) : undefined, true))
    )
      return 0;
    const setAside = setAsideBy(first.status, { id: task.id, ...attempt });
    if (setAside.length > 0) say(setAsideLines(setAside, 5));
  }
  if (found.length === 0) say([whyNone(tasks, flags)]);
  else if (found.length < tasks.length)
    say([`No log for ${count(tasks.length - found.length, "other task")}.`]);
  return 0;
}

/** What an attempt that did not succeed has left, and the last result before it. */
function setAsideBy(
  { workdir, pipeline }: Status,
  { id, attempt, state }: Pick<TaskStatus, "id" | "attempt" | "state">,
): SetAside[] {
  if (state === "done") return [];
  const versions = setAsideOf(new RunPaths(workdir, pipeline), id);
  return latestOfEachKind(
    versions.filter((one) =>
      one.kind === "before" ? one.attempt <= attempt : one.attempt === attempt,
    ),
  );
}

/** Prints logs as they grow, and those of later attempts, until the selected tasks have ended. */
async function follow(
  target: Target,
  selectors: string[] | undefined,
  first: Known,
  flags: Flags,
): Promise<number> {
  const printer = new LogPrinter();
  const stop = new AbortController();
  const changes = watch(target, { signal: stop.signal })[Symbol.asyncIterator]();
  // Of the attempts that were over when we came, only the latest is wanted.
  const skip = new Set(
    first.tasks.flatMap(({ attempts }) => attempts.slice(0, -1).map(({ log }) => log)),
  );
  let known = first;
  let change = changes.next();
  let over = false;
  try {
    while (true) {
      for (const task of known.tasks) {
        for (const attempt of task.attempts) {
          if (skip.has(attempt.log) || (flags.failed && attempt.state !== "failed")) continue;
          const ended = attempt.state !== "running" && attempt.state !== "unknown";
          const heading =
            known.tasks.length > 1 || attempt !== task.attempts[0]
              ? title(task, attempt)
              : undefined;
          if (!(await printer.print(attempt.log, heading, ended))) return 0;
          if (ended) skip.add(attempt.log);
        }
      }
      if (over || !expectsMore(known, selectors)) break;
      const next = await Promise.race([change, sleep(POLL_MS)]);
      if (next === undefined) continue;
      over = next.done === true;
      if (next.done) continue;
      known = advanced(known, next.value) ?? (await history(target, { selectors }));
      change = changes.next();
    }
  } finally {
    change.catch(() => {});
    stop.abort();
  }
  if (skip.size === 0) say([whyNone(flags.failed ? [] : known.tasks, flags)]);
  return 0;
}

function expectsMore({ tasks, status }: Known, selectors: string[] | undefined): boolean {
  const selected = (job: string): boolean =>
    selectors?.some((word) => word.split(/[[:]/)[0] === job) ?? true;
  return (
    tasks.some(({ state }) => state === "queued" || state === "running") ||
    status.jobs.some(({ job, after }) => after.length > 0 && selected(job))
  );
}

/**
 * What is known after a change, without asking the scheduler again. Undefined after a retry or a
 * fan-out.
 */
function advanced(known: Known, status: Status): Known | undefined {
  if (status.tasks.length !== known.status.tasks.length) return undefined;
  const byId = new Map(status.tasks.map((task) => [task.id, task]));
  const tasks: Task[] = [];
  for (const was of known.tasks) {
    const now = byId.get(was.id);
    if (now?.attempt !== was.attempt || (now.state === "queued" && now.log !== null))
      return undefined;
    const earlier = was.attempts.filter(({ attempt }) => attempt !== now.attempt);
    tasks.push({
      ...now,
      attempts: now.log === null ? was.attempts : [...earlier, { ...now, log: now.log }],
    });
  }
  return { status, tasks };
}

function title(task: Task, attempt: Attempt): string {
  const facts = [
    attempt.attempt > 1 && `attempt ${attempt.attempt}`,
    attempt.state === "failed" && cause(attempt),
  ];
  return [task.id, ...facts.filter(Boolean)].join(", ");
}

function whyNone(tasks: Task[], { failed }: Flags): string {
  if (tasks.length === 0)
    return failed ? "No logs: no task has failed." : "No logs: there are no such tasks yet.";
  const [{ id, state, detail }] = tasks as [Task];
  if (tasks.length === 1)
    return printable(`No log: ${id} is ${state}${detail ? ` (${detail})` : ""}.`);
  const counts: Status["counts"] = {};
  for (const task of tasks) counts[task.state] = (counts[task.state] ?? 0) + 1;
  return `No logs: none of these tasks has one (${describeCounts(counts)}).`;
}

function noSuchAttempt(tasks: Task[], attempt: number): InputError {
  const kept = [
    ...new Set(tasks.flatMap(({ attempts }) => attempts.map((one) => one.attempt))),
  ].sort((a, b) => a - b);
  return new InputError(
    `there is no log of attempt ${attempt} of ${tasks.length === 1 ? tasks[0]!.id : "these tasks"}`,
    kept.length > 0 ? `Attempts with a log: ${kept.join(", ")}` : "No attempt has started.",
  );
}

/**
 * What a log may do to a terminal: colour its text, and redraw its own line as progress bars do.
 */
const HARMLESS = /(\x1b\[[\d;]*[mK]|[\n\r\t])/;
const UNFINISHED_ESCAPE = /\x1b(\[[\d;]{0,40})?$/;

interface Position {
  offset: number;
  decoder: StringDecoder;
  /** The start of an escape sequence whose end has not been read. */
  held: string;
}

/** Copies logs to stdout: byte for byte, unless it is a terminal. */
export class LogPrinter {
  readonly #positions = new Map<string, Position>();
  readonly #buffer = Buffer.alloc(1 << 16);
  #current: string | undefined;
  #atLineStart = true;

  /**
   * Prints what is new in a log, under its title if another log came between. False once nobody
   * reads.
   */
  async print(path: string, title: string | undefined, ended: boolean): Promise<boolean> {
    const file = ifExists(() => openSync(path, "r"));
    if (file === undefined) {
      if (ended) say([`The log ${printable(shortPath(path))} is gone.`]);
      return true;
    }
    const position = this.#positions.get(path) ?? {
      offset: 0,
      decoder: new StringDecoder(),
      held: "",
    };
    if (ended) this.#positions.delete(path);
    else this.#positions.set(path, position);
    try {
      while (true) {
        const bytes = this.#buffer.subarray(
          0,
          readSync(file, this.#buffer, { position: position.offset }),
        );
        if (bytes.length === 0) break;
        position.offset += bytes.length;
        if (this.#current !== path && title !== undefined) await write(this.#heading(title));
        this.#current = path;
        this.#atLineStart = bytes.at(-1) === 10;
        if (!(await write(process.stdout.isTTY ? tame(bytes, position) : bytes))) return false;
      }
    } finally {
      closeSync(file);
    }
    // A log may stop in the middle of a colour.
    return ended && hasColour(process.stdout) ? write("\x1b[0m") : true;
  }

  #heading(title: string): string {
    const gap = this.#current === undefined ? "" : this.#atLineStart ? "\n" : "\n\n";
    return `${gap}${paintFor(process.stdout)("bold", `==> ${printable(title)} <==`)}\n`;
  }
}

function tame(bytes: Buffer, position: Position): string {
  const text = position.held + position.decoder.write(bytes);
  position.held = UNFINISHED_ESCAPE.exec(text)?.[0] ?? "";
  const parts = text.slice(0, text.length - position.held.length).split(HARMLESS);
  const colours = hasColour(process.stdout);
  return parts
    .map((part, i) => (i % 2 === 0 ? printable(part) : colours || part[0] !== "\x1b" ? part : ""))
    .join("");
}
