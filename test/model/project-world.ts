// A random project in a real folder, on the scheduler double, watched by the model of reruns.
import {
  appendFileSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { RunPaths } from "../../src/store/paths.js";
import { InputError } from "../../src/system/errors.js";
import { clean, followUp, resubmit, status, submit } from "./api.js";
import type { Dice } from "./dice.js";
import { cleanOutput, type Task, tasksOf, withAncestors } from "./project-tasks.js";
import { filesOf, PARTS, type Project } from "./random-project.js";
import { type Command, RerunModel } from "./rerun-model.js";
import { SteppedDouble } from "./stepped-double.js";

const KILLED = 137;
/** About as many commands as a wrapper runs for a task that has old outputs. */
const WRAPPER_COMMANDS = 1500;

export class ProjectWorld {
  readonly dice: Dice;
  readonly double: SteppedDouble;
  readonly model = new RerunModel((path) => existsSync(this.path(path)));
  readonly log: string[] = [];
  project: Project;
  workdir: string;
  /** How often a script fails or is killed half-way through its writes. */
  crashOdds = 0;
  /** How often a wrapper is killed at some point of its own work. */
  killOdds = 0;
  /** While this is set, no other task may start. */
  needed: Set<string> | undefined;
  /** The project as it was last submitted, which is what follow-up jobs see. */
  #submitted: Project;
  /** The list of parts that was last written. */
  #parts = ["p", "q"];
  /** The texts that the user has put in or at outputs. None may ever be lost. */
  readonly #ownTexts: string[] = [];
  #notes: string[] = [];
  #written: Record<string, string> = {};

  constructor(folder: string, project: Project, dice: Dice) {
    this.dice = dice;
    this.project = project;
    this.workdir = join(folder, "work");
    const limits = { maxArray: 100, maxDependencies: 100, cap: Infinity, accounting: true };
    const quirks = { ...limits, cancelsOrphans: dice.chance(0.5), knowsElements: dice.chance(0.5) };
    this.double = new SteppedDouble(quirks, join(folder, "double"));
    this.write("flow.site.yaml", JSON.stringify(this.double.site));
    this.save();
  }

  get target(): { file: string } {
    return { file: this.path("p.yaml") };
  }

  /** The tasks of a run in an empty folder. */
  get tasks(): Task[] {
    return tasksOf(this.project, this.project.files.wanted.trim().split("\n"));
  }

  path(name: string): string {
    return join(this.workdir, name);
  }

  write(name: string, text: string): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), text);
  }

  /** A folder gives the text of all its files. Undefined if the path is missing. */
  read(name: string): string | undefined {
    const path = this.path(name);
    if (!existsSync(path)) return undefined;
    if (!statSync(path).isDirectory()) return readFileSync(path, "utf8");
    const shown = readdirSync(path).filter((file) => !file.startsWith("."));
    return shown.map((file) => this.read(join(name, file))).join(" and ");
  }

  /** Adds a text of the user's to a file, which need not exist. */
  scribble(name: string): void {
    this.#ownTexts.push(`<by hand ${this.#ownTexts.length}>`);
    mkdirSync(dirname(this.path(name)), { recursive: true });
    appendFileSync(this.path(name), this.#ownTexts.at(-1));
  }

  /** All the files at or below a path, as one text. */
  textBelow(name: string): string {
    const stats = statSync(this.path(name), { throwIfNoEntry: false });
    if (!stats?.isDirectory()) return stats?.isFile() ? readFileSync(this.path(name), "utf8") : "";
    return readdirSync(this.path(name))
      .filter((file) => name !== ".flow" || file !== "p")
      .map((file) => this.textBelow(join(name, file)))
      .join("\n");
  }

  /** A task that has read such a text has a copy in brackets, which does not count. */
  expectOwnTextsToExist(): void {
    if (this.#ownTexts.length === 0) return;
    let all = this.textBelow(".");
    while (/\([^()]*\)/.test(all)) all = all.replace(/\([^()]*\)/g, "");
    expect(this.#ownTexts.filter((text) => !all.includes(text))).toEqual([]);
  }

  /** Writes the files that have changed. */
  save(): void {
    const files = filesOf(this.project);
    for (const path of Object.keys({ ...this.#written, ...files })) {
      if (!(path in files)) rmSync(this.path(path));
      else if (files[path] !== this.#written[path]) this.write(path, files[path]);
    }
    this.#written = files;
    this.model.filesChanged(this.project.files);
  }

  async submit(command: Command = { kind: "submit" }): Promise<string[]> {
    const { kind, from, until } = command;
    // A follow-up job's refusal is shown by status, and the user does what it says.
    const notes = kind === "submit" ? this.#notes.splice(0).join() : "";
    const overwrite = notes.includes("--overwrite");
    if (notes.includes("--leftovers")) await clean(this.target, { leftovers: true });
    const options = { from: from && [from], until: until && [until], overwrite };
    const before = this.#submitted;
    for (let tries = 1; ; tries++) {
      this.#submitted = structuredClone(this.project);
      const asItWas = () => [
        this.double.jobs.length,
        this.double.live.length,
        this.textBelow("out"),
      ];
      const state = asItWas();
      try {
        const run = kind === "submit" ? submit : resubmit;
        return await this.#command(command, () => run(this.target, options));
      } catch (error) {
        const hints = error instanceof InputError ? error.problems.map(({ hint }) => hint) : [];
        const isAboutFiles = hints.some((hint) => hint?.includes("--overwrite"));
        const isAboutLeftovers = hints.some((hint) => hint?.includes("--leftovers"));
        if (tries > 2 || !(isAboutFiles || isAboutLeftovers)) throw error;
        this.log.push(`  refused: ${error.message}`);
        this.#submitted = before;
        expect(asItWas(), "a refused command changes nothing").toEqual(state);
        if (isAboutFiles) expect(this.#ownTexts, "no file is the user's").not.toEqual([]);
        if (kind === "resubmit") return [];
        options.overwrite ||= isAboutFiles;
        if (isAboutLeftovers) await clean(this.target, { leftovers: true });
      }
    }
  }

  /** Goes on in a copy. The original's jobs never move again, and the copy must leave them alone. */
  copy(preserveTimestamps: boolean): void {
    const copy = `${this.workdir}+`;
    cpSync(this.workdir, copy, { recursive: true, preserveTimestamps });
    this.stop();
    for (const element of this.double.live) element.isOfOriginal = true;
    this.workdir = copy;
  }

  stop(): void {
    for (const element of this.double.running) this.#crash(element, "lost");
  }

  /** The elements that can start or go on. */
  get movable() {
    return [...this.double.startable, ...this.double.running].filter((e) => !e.isOfOriginal);
  }

  /** Moves one element on. False if nothing can move. */
  async tick(): Promise<boolean> {
    const { double, dice } = this;
    const element = dice.pick(this.movable);
    if (!element) return false;
    if (element.state === "pending") {
      const mayDie = element.job.wrapper[3] === "1" && element.job.job !== "(follow-up)";
      double.start(
        element,
        mayDie && dice.chance(this.killOdds) ? 1 + dice.below(WRAPPER_COMMANDS) : undefined,
      );
    } else if (wordsOf(element).startsWith("follow-up")) {
      const [paths, token] = [new RunPaths(this.workdir, "p"), wordsOf(element).split(" ")[1]];
      await this.#command({ kind: "follow-up" }, () => followUp(paths, token));
      if (element.state === "running") double.finish(element, 0);
    } else if (dice.chance(this.crashOdds)) {
      this.#crash(element, dice.pick(["memory", "lost", "exit"]));
    } else {
      double.finish(element, 0);
      this.#ended(element, true);
    }
    this.#started(element);
    if (element.exitCode === KILLED && !element.cause) {
      this.log.push(`    the wrapper of ${element.job.name} is killed`);
      // Whether it had recorded its result by then is not known.
      if (element.lastTask) this.model.due.add(element.lastTask);
    }
    return true;
  }

  async drain(): Promise<void> {
    for (let ticks = 0; await this.tick(); ticks++) expect(ticks).toBeLessThan(1000);
  }

  /** Whatever status calls done must hold what a run in an empty folder would give. */
  async expectDoneToBeRight(): Promise<Map<string, string>> {
    const { tasks, notes } = await status(this.target);
    this.#notes = notes;
    this.log.push(...notes);
    const states = new Map(tasks.map(({ id, state }) => [id, state]));
    this.log.push(`status: ${[...states].map((entry) => entry.join(" ")).join(", ")}`);
    for (const task of this.tasks.filter(({ id }) => states.get(id) === "done")) {
      const above = [...withAncestors([task])];
      const isLenient = above.some(({ job }) => job.reads.some(({ how }) => how === "always"));
      if (isLenient && above.some(({ id }) => states.get(id) !== "done")) continue;
      for (const [name, path] of Object.entries(task.outputs)) {
        const clean = cleanOutput(task, name, this.project.files);
        expect(this.read(path) ?? clean, `${task.id} is done, with ${path}`).toBe(clean);
      }
    }
    this.expectOwnTextsToExist();
    return states;
  }

  /** Notes the scripts that a command's cancel has ended. */
  noteCancelled(): void {
    for (const element of this.double.jobs.flatMap((job) => job.elements)) {
      if (element.cause === "cancelled" && element.isOfOriginal) {
        throw new Error(`the copy cancelled ${element.job.name} of the original`);
      }
      if (element.state === "ended") this.#ended(element, false);
    }
  }

  async #command(command: Command, run): Promise<string[]> {
    const { model, double } = this;
    const project = this.#submitted;
    const tasks = tasksOf(project, this.#parts);
    model.command(command, tasks, this.project.files);
    // The job that splits may give any of the parts.
    if (project.jobs[0].splits && model.due.has(tasks[0].id)) {
      model.command({ kind: "follow-up" }, tasksOf(project, PARTS), this.project.files);
    }
    const firstJob = double.jobs.length;
    this.log.push(Object.values(command).join(" "));
    const submitted = (await run())?.tasks ?? [];
    this.log.push(...submitted.map(({ id, why }) => `  ${id}: ${why}`));
    for (const job of double.jobs.slice(firstJob)) job.tasks = tasks;
    this.noteCancelled();
    return submitted.map(({ id }) => id);
  }

  #crash(element, cause: string): void {
    if (cause === "exit") this.double.finish(element, 3);
    else this.double.kill(element, cause);
    this.#ended(element, false);
  }

  #started(element): void {
    if (element.state !== "running" || wordsOf(element).startsWith("follow-up")) return;
    const [id] = wordsOf(element).split(" ");
    const task = element.job.tasks.find((each) => each.id === id);
    this.log.push(`    start ${id} in ${element.job.name}`);
    const rival = this.double.running.find(({ run }) => run?.task.outputs.a === task.outputs.a);
    expect(rival?.run.task.id, `another task writes the outputs of ${id}`).toBeUndefined();
    element.run = this.model.start(task, this.project.files);
    element.parts = this.project.files.wanted.trim().split("\n");
    expect(element.run, `${id} runs, and need not`).toBeDefined();
    expect(this.needed?.has(id) ?? true, `${id} runs, and should be spared`).toBe(true);
    element.lastTask = id;
    this.double.finish(element, 0);
    if (wordsOf(element).endsWith("half-way")) return;
    this.#ended(element, false);
    this.#started(element);
  }

  /** A script that was let go on has still failed if a file was missing. */
  #ended(element, wasLetGoOn: boolean): void {
    const { run } = element;
    if (!run) return;
    element.run = undefined;
    const isWhole = (path) => this.read(path)?.endsWith(".") === true;
    run.ok = wasLetGoOn && Object.values(run.task.outputs).every(isWhole);
    if (run.ok) run.wrote = { a: this.read(run.task.outputs.a), b: this.read(run.task.outputs.b) };
    if (run.ok && run.task.job.splits) this.#parts = element.parts;
    this.log.push(`    ${run.task.id} ${run.ok ? "succeeds" : "fails"}`);
  }
}

/** These projects' packs run one script at a time. */
function wordsOf({ askers }): string {
  return askers[0]?.words ?? "";
}
