// Writes the tables from which a wrapper learns which waiting elements its attempt has made ready.
// early-start.sh reads them. They are in the folder `next` of the parents' step, with a line of bash
// for each attempt. They hold only numbers and job ids, and nothing of the user's.
import { writeFileSync } from "node:fs";
import { type RunPaths, TABLE } from "../store/paths.js";
import { addTo, formatRange, toRanges } from "../system/collections.js";
import { makeFolder, readIfThere, writeAtomically } from "../system/files.js";
import { quote } from "../system/quote.js";

/** A longer command goes to a file of its own, so that repeating it costs little. */
const LONG_COMMAND = 300;
/** Once this many shared parents are seen to have ended, that is noted for the other wrappers. */
const MANY_PARENTS = 32;

/** In a job of up to this many tasks, every task calls the scheduler for its own children. */
const SMALL_JOB = 256;
/** In a larger job short tasks leave that to these: some all along the job, and its last ones. */
const SPREAD_CALLERS = 48;
const LAST_CALLERS = 16;

/** Attempts of one job, all of which must have ended. */
export interface Parents {
  job: string;
  attempts: [step: number, slot: number][];
  /** A failure counts as an end too. */
  mayFail: boolean;
  /** Other elements wait for this same object. */
  shared: boolean;
}

export interface Waiting {
  /** The array's job id. A job that is no array has no elements. */
  id: string;
  elements: number[];
  parents: Parents[];
}

export class EarlyStartTables {
  readonly #paths: RunPaths;
  readonly #step: number;
  /** By step and slot: what the attempt's wrapper runs when the attempt has ended. */
  readonly #lines = new Map<number, Map<number, string>>();
  /** By job: the attempts that have a line. */
  readonly #parentsByJob = new Map<string, [step: number, slot: number][]>();
  readonly #shared = new Map<Parents, { test: string; commands: string[] }>();
  #files = 0;

  constructor(paths: RunPaths, step: number) {
    this.#paths = paths;
    this.#step = step;
  }

  add({ id, elements, parents }: Waiting): void {
    const own = parents.filter(({ shared }) => !shared);
    const shared = parents.filter(({ shared }) => shared).map((each) => this.#sharedEntry(each));
    const tests = [...testsOf(own), ...shared.map(({ test }) => test)];
    const start = `add_ready ${quote(id)} ${toRanges(elements).map(formatRange).join(",")}`;
    const command = this.#shorten([...tests, start.trimEnd()].join(" && "));
    for (const each of own) this.#addLines(each, command);
    for (const { commands } of shared) commands.push(command);
  }

  write(): void {
    for (const [parents, { test, commands }] of this.#shared) {
      const all = `${test} && { ${commands.join("; ")}; }`;
      this.#addLines(parents, commands.length > 1 ? this.#shorten(all) : commands[0]!);
    }
    for (const attempts of this.#parentsByJob.values()) this.#chooseCallers(attempts);
    for (const [step, lines] of this.#lines) {
      const tables = new Map<number, number[]>();
      for (const slot of lines.keys()) addTo(tables, Math.floor(slot / TABLE), slot);
      const folder = this.#folderOf(step);
      for (const [table, slots] of tables) {
        // The attempts of an earlier step may have children there already.
        const rows = readIfThere(`${folder}/${table}`)?.split("\n") ?? [];
        for (const slot of slots) rows[slot % TABLE] = (rows[slot % TABLE] ?? "") + lines.get(slot);
        writeAtomically(`${folder}/${table}`, rows.join("\n"));
      }
    }
  }

  #sharedEntry(parents: Parents): { test: string; commands: string[] } {
    if (!this.#shared.has(parents)) {
      const [all] = testsOf([parents]);
      const isLarge = parents.attempts.length > MANY_PARENTS;
      const test = isLarge ? `check_once ${this.#put(all!)}` : all!;
      this.#shared.set(parents, { test, commands: [] });
    }
    return this.#shared.get(parents)!;
  }

  #addLines({ job, attempts }: Parents, command: string): void {
    for (const attempt of attempts) {
      const [step, slot] = attempt;
      if (!this.#lines.has(step)) this.#lines.set(step, new Map());
      const lines = this.#lines.get(step)!;
      if (!lines.has(slot)) addTo(this.#parentsByJob, job, attempt);
      lines.set(slot, `${lines.get(slot) ?? ""}${command}; `);
    }
  }

  #chooseCallers(attempts: [step: number, slot: number][]): void {
    if (attempts.length <= SMALL_JOB) return;
    const stride = Math.ceil(attempts.length / SPREAD_CALLERS);
    attempts.sort((a, b) => a[0] - b[0] || a[1] - b[1]);
    for (const [index, [step, slot]] of attempts.slice(0, -LAST_CALLERS).entries()) {
      const lines = this.#lines.get(step)!;
      if (index % stride !== 0) lines.set(slot, `${lines.get(slot)}one_of_many; `);
    }
  }

  #shorten(command: string): string {
    return command.length > LONG_COMMAND ? `run_file ${this.#put(command)}` : command;
  }

  /** Gives the new file's path from the folder of steps. */
  #put(command: string): string {
    const name = `part-${++this.#files}.sh`;
    writeFileSync(`${this.#folderOf(this.#step)}/${name}`, `${command}\n`);
    return `${this.#step}/next/${name}`;
  }

  #folderOf(step: number): string {
    const folder = `${this.#paths.step(step)}/next`;
    if (makeFolder(folder)) makeFolder(`${folder}/ready`);
    return folder;
  }
}

/** The commands that together succeed once all these attempts have ended. */
function testsOf(parents: Parents[]): string[] {
  const slotsByCommand = new Map<string, number[]>();
  for (const { attempts, mayFail } of parents) {
    const command = mayFail ? "have_ended" : "are_done";
    for (const [step, slot] of attempts) addTo(slotsByCommand, `${command} ${step}`, slot);
  }
  // The last attempts start last, so a test that begins with them mostly fails at once.
  const tests = [...slotsByCommand].map(
    ([command, slots]) => `${command} ${toRanges(slots).reverse().map(formatRange).join(" ")}`,
  );
  return tests.length > 0 ? [tests.join(" && ")] : [];
}
