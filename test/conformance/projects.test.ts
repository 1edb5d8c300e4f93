// germline.yaml and sweep.yaml over the life of a project. Each serves two projects from one copy.
import { cpSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import type { Status } from "../../src/types.js";
import { generic, ids, type Project, repository, states } from "./rig/index.js";
import { lacks } from "./rig/machine.js";

/** One project of a lab's pipeline. Only its first submit names the pipeline and the vars file. */
class LabProject {
  readonly p: Project;
  readonly lab: string;
  #firstArguments: string[];
  /** Each attempt has a log of its own, so a new name shows a new attempt. */
  #logs = new Set<string | null>();

  constructor(p: Project, lab: string, pipeline: string, example: string) {
    this.p = p;
    this.lab = lab;
    cpSync(join(lab, pipeline, example), p.dir, { recursive: true });
    this.#firstArguments = [join(lab, `${pipeline}.yaml`), "--workdir", ".", "--vars", "vars.yaml"];
  }

  /** Submits and waits. `ran` has the tasks that got a new attempt, from follow-up jobs too. */
  async run(...args: string[]): Promise<{ ran: string[]; status: Status }> {
    const status = await this.p.run(...this.#firstArguments.splice(0), ...args);
    const ran = status.tasks.filter(({ log }) => log && !this.#logs.has(log));
    for (const { log } of ran) this.#logs.add(log);
    return { ran: ran.map(({ id }) => id).sort(), status };
  }

  /** Exactly these tasks run, and all of them succeed. */
  async expectRun(args: string[], tasks: string[]): Promise<void> {
    const { ran, status } = await this.run(...args);
    expect(ran).toEqual(tasks.toSorted());
    expect(states(status)).toMatchObject(Object.fromEntries(ran.map((id) => [id, "done"])));
  }

  async output(command: string, ...args: string[]): Promise<string> {
    return (await execa(command, args, { cwd: this.p.dir })).stdout;
  }

  /** The rows of a TSV file, without its header. */
  rows(name: string): string[][] {
    const lines = this.p.read(name).split("\n").slice(1, -1);
    return lines.map((line) => line.split("\t"));
  }

  filesUnder(folder: string): string[] {
    const entries = readdirSync(this.p.path(folder), { recursive: true, withFileTypes: true });
    return entries.filter((entry) => entry.isFile()).map(({ name }) => name);
  }
}

/** Runs the story of both projects at once. Neither may write to the pipeline's folder. */
async function twoProjects(
  p: Project,
  pipeline: string,
  stories: Record<string, (project: LabProject) => Promise<void>>,
): Promise<void> {
  const lab = join(p.root, "lab");
  const filter = (path: string) => !/\/workflows\/(results|\.flow)$/.test(path);
  cpSync(join(repository, "workflows"), lab, { recursive: true, filter });
  const before = readdirSync(lab, { recursive: true });
  await Promise.all(
    Object.entries(stories).map(([example, story], nth) =>
      story(new LabProject(nth === 0 ? p : p.another(), lab, pipeline, example)),
    ),
  );
  expect(readdirSync(lab, { recursive: true })).toEqual(before);
}

const JOINT = [...ids("call", ["chr1", "chr2"]), ...ids("filter", ["snps", "indels"]), "combine"];

/** `tasksOf` has the tasks of three samples. The last sample is added to the sheets at the end. */
async function germlineStory(project: LabProject, tasksOf: Record<string, string[]>) {
  const { p } = project;
  const [first, second, last] = Object.keys(tasksOf) as [string, string, string];
  await project.output(join(project.lab, "germline/simulate.sh"));
  const sheets = ["samples.tsv", "units.tsv"].map((name) => [name, p.read(name)] as const);
  for (const [name, text] of sheets)
    p.write(name, text.replace(RegExp(`^${last}\t.*\n`, "gm"), ""));

  async function expectPlanted(...samples: string[]): Promise<void> {
    const format = "[%SAMPLE\t%CHROM\t%POS\t%REF\t%ALT\t%GT\n]";
    const query = ["query", "-i", 'FILTER="PASS" && GT="alt"', "-f", format];
    const found = await project.output("bcftools", ...query, "results/variants.vcf.gz");
    const planted = project.rows("planted.tsv").filter(([sample]) => samples.includes(sample!));
    expect(found.split("\n").sort()).toEqual(planted.map((row) => row.join("\t")).sort());
    expect(project.rows("results/qc.tsv").map(([sample]) => sample)).toEqual(samples);
  }

  await project.expectRun(
    ["--only", `sample=${first}`],
    ["reference", "index", ...tasksOf[first]!],
  );
  await project.expectRun([], [...tasksOf[second]!, ...JOINT, "qc"]);
  await expectPlanted(first, second);
  const large = project.filesUnder("results").filter((name) => /\.(bam|fq\.gz)$/.test(name));
  expect(large.sort()).toEqual([`${first}.bam`, `${second}.bam`].sort());

  for (const [name, text] of sheets) p.write(name, text);
  await project.expectRun([], [...tasksOf[last]!, ...JOINT, "qc"]);
  await expectPlanted(first, second, last);
  expect((await p.submit()).tasks).toEqual([]);
  expect((await p.flow("verify")).exitCode).toBe(0);
}

function sampleTasks(sample: string, jobsOfUnits: Record<string, string[]>): string[] {
  const units = Object.entries(jobsOfUnits).flatMap(([unit, jobs]) =>
    ids(jobs, [`${sample},${unit}`]),
  );
  return [...units, ...ids(["merge", "stats"], [sample])];
}

const duplicatesOf = (project: LabProject) =>
  project.rows("results/qc.tsv").map((row) => Number(row.at(-1)));

async function family(project: LabProject): Promise<void> {
  const paired = ["trim-paired", "align", "mark"];
  await germlineStory(project, {
    mother: sampleTasks("mother", { a: paired, b: ["trim-single", "align", "mark"] }),
    father: sampleTasks("father", { a: paired }),
    child: sampleTasks("child", { a: paired }),
  });
  expect(duplicatesOf(project)[0]).toBeGreaterThan(0);
}

async function panel(project: LabProject): Promise<void> {
  const samples = ["P1", "P2", "P3"].map((name) => [name, sampleTasks(name, { a: ["align"] })]);
  await germlineStory(project, Object.fromEntries(samples));
  expect(duplicatesOf(project)).toEqual([0, 0, 0]);

  // A sample that fails stops the joint calls, and is left out of the QC table.
  project.p.remove("reads/P2.a.fq.gz");
  const { status } = await project.run("--from", "align:sample=P2");
  expect(states(status)).toMatchObject({ combine: "blocked", qc: "done" });
  expect(project.rows("results/qc.tsv").map(([sample]) => sample)).toEqual(["P1", "P3"]);
}

const trials = (...numbers: number[]) => ids(["train", "score"], numbers);

/** These tasks ran, and after them the longer run of the trial with the lowest loss. */
function expectChosen(project: LabProject, ran: string[], tasks: string[], epochs: string): void {
  const board = project.rows("results/leaderboard.tsv");
  const [trial, rate, decay] = board.toSorted((a, b) => Number(a[4]) - Number(b[4]))[0]!;
  const chosen = ["leaderboard", "choose", `final[${trial}]`];
  expect(ran).toEqual([...tasks, ...chosen].sort());
  const [final] = project.rows("results/final/score.tsv");
  expect(final!.slice(0, 4)).toEqual([trial, rate, decay, epochs]);
  // No straight line gets this many right.
  expect(Number(final!.at(-1))).toBeGreaterThan(0.8);
}

async function startSweep(project: LabProject, shape: string): Promise<void> {
  const points = await project.output(join(project.lab, "sweep/simulate.py"), shape);
  project.p.write("points.csv", `${points}\n`);
  await project.expectRun(["--only", "trial=1"], trials(1));
}

async function waves(project: LabProject): Promise<void> {
  await startSweep(project, "waves");
  expectChosen(project, (await project.run()).ran, trials(2, 3), "150");
  expect(project.filesUnder("results/trials")).toEqual([]);
  const before = project.rows("results/leaderboard.tsv");

  project.p.edit("vars.yaml", "trials: 3", "trials: 4");
  expectChosen(project, (await project.run()).ran, trials(4), "150");
  const after = project.rows("results/leaderboard.tsv");
  expect(after.slice(0, 3)).toEqual(before);
  expect(after.filter(([, rate]) => Number(rate) >= 0.03 && Number(rate) <= 0.1)).toHaveLength(4);
}

/** Python runs this at its start. It ends trial 2 just after its first checkpoint. */
const CRASH = `import os
rename = os.replace
if os.environ.get("FLOW_TASK") == "train[2]":
    os.replace = lambda *paths: (rename(*paths), os._exit(1))
`;

async function rings(project: LabProject): Promise<void> {
  const { p } = project;
  await startSweep(project, "rings");
  writeFileSync(join(p.rig, "sitecustomize.py"), CRASH);
  p.env.PYTHONPATH = p.rig;
  const { ran, status } = await project.run();
  expect(states(status)).toMatchObject({ "train[2]": "failed: exit", "score[2]": "blocked" });
  expectChosen(project, ran, ["train[2]", ...trials(3, 4)], "100");
  expect(project.rows("results/leaderboard.tsv").map(([trial]) => trial)).toEqual(["1", "3", "4"]);
  expect(project.filesUnder("results/trials")).toEqual(["checkpoint.json"]);

  p.env.PYTHONPATH = undefined;
  expectChosen(project, (await project.run("--set", "trials=5")).ran, trials(2, 5), "100");
  expect((await p.flow("logs", "train[2]")).stdout).toContain("going on from epoch 10");

  // The trial that went on from its checkpoint ends as one that was never stopped.
  const [row] = project.rows("results/scores/2.tsv");
  const network = (...args: string[]) =>
    project.output(join(project.lab, "sweep/network.py"), ...args, "points.csv", "whole.json");
  await network("train", "--rate", row![1]!, "--decay", row![2]!, "--epochs", "20");
  expect(`${await network("score", "--trial", "2")}\n`).toBe(p.read("results/scores/2.tsv"));
}

generic(
  "germline.yaml finds the planted variants of two projects, as their samples arrive",
  { unless: lacks("bwa", "samtools", "bcftools", "fastp") },
  (p) => twoProjects(p, "germline", { family, panel }),
);

generic(
  "sweep.yaml trains the best trial of two projects, as trials are added",
  { unless: lacks("python3") },
  (p) => twoProjects(p, "sweep", { rings, waves }),
);
