// These benchmarks measure submits and dry runs on Slurm.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expectEqual, medianRuns, show, type TableRow, type Timing, time } from "./measure.js";
import { distinctJobs, type Files, type Graph, mosaic, samples } from "./pipelines.js";
import { ON_SLURM, type Rig } from "./rig.js";

type Submitted = Timing & { calls: number };

const withCalls = (run: Submitted): string => `${show.time(run)}, ${show.count(run.calls, "call")}`;
const withMemory = (run: Timing): string =>
  run.stopped ? show.time(run) : `${show.time(run)}, ${show.memory(run)}`;

/** Times a submit to an empty queue from a new folder, and checks that it queued every task. */
async function timeSubmit(
  rig: Rig,
  files: Files,
  tasks: number,
  argv: string[],
): Promise<Submitted> {
  const cwd = rig.folder(files);
  const run = await (await rig.slurm()).count(() => time(argv, { cwd }));
  // flow adds a small job where one dependency list would be too long.
  if (run.tasks < tasks) expectEqual(`tasks queued by ${argv.join(" ")}`, run.tasks, tasks);
  return run;
}

export async function arrays(rig: Rig): Promise<TableRow[]> {
  const files = samples(1000);
  const gwf = await rig.peer("gwf");
  const [flow, baseline] = await medianRuns(
    5,
    () => timeSubmit(rig, files, 3001, [...rig.command, "submit", ...ON_SLURM]),
    () => timeSubmit(rig, files, 3001, ["bash", "baseline.sh"]),
  );
  const peer = await timeSubmit(rig, files, 3001, [gwf.program, "-b", "slurm", "run"]);
  const ratio = peer.seconds / flow.seconds;
  return [
    {
      work: "Submit 1,000 samples × 3 jobs and a gather",
      flow: `${withCalls(flow)}: **${show.times(ratio)} faster** than gwf`,
      beside: `${gwf.title}: ${withCalls(peer)}. Bare sbatch: ${withCalls(baseline)}`,
    },
  ];
}

export async function graph(rig: Rig): Promise<TableRow[]> {
  const given = rig.options.graph;
  const shape = given ? (JSON.parse(readFileSync(given, "utf8")) as Graph) : mosaic();
  const [files, size] = [distinctJobs(shape), shape.nodes.length];
  const gwf = await rig.peer("gwf");
  const flow = await timeSubmit(rig, files, size, [...rig.command, "submit", ...ON_SLURM]);
  const loop = await timeSubmit(rig, files, size, ["bash", "baseline.sh"]);
  const peer = await timeSubmit(rig, files, size, [gwf.program, "-b", "slurm", "run"]);
  const ratio = flow.seconds / loop.seconds;
  return [
    {
      work:
        `Submit ${show.count(size)} different jobs ` +
        `with ${show.count(shape.edges.length, "edge")}`,
      flow: `${withCalls(flow)}: **${show.times(ratio)}** the loop`,
      beside: `A loop of sbatch: ${withCalls(loop)}. ${gwf.title}: ${withCalls(peer)}`,
    },
  ];
}

export async function dryRun(rig: Rig): Promise<TableRow[]> {
  await rig.slurm();
  const [gwf, snakemake] = [await rig.peer("gwf"), await rig.peer("Snakemake")];
  const cwd = rig.folder(samples(33_333));
  const [flow] = await medianRuns(3, () => rig.flow(cwd, ["submit", ...ON_SLURM, "--dry-run"]));
  expectEqual(
    "the dry run names 100,000 tasks",
    /100,?000/.test(readFileSync(join(cwd, "stdout"), "utf8")),
    true,
  );
  const first = await time([gwf.program, "-b", "slurm", "run", "--dry-run"], {
    cwd,
    stopAfterSeconds: 60,
  });
  const second = await time([snakemake.program, "--dry-run", "--quiet", "--cores", "1"], {
    cwd,
    stopAfterSeconds: 30,
  });
  const ratio = first.seconds / flow.seconds;
  return [
    {
      work: "Dry run of 100,000 tasks",
      flow:
        `${withMemory(flow)}: ` +
        `**${first.stopped ? "over " : ""}${show.times(ratio)} faster** than gwf`,
      beside: `${gwf.title}: ${withMemory(first)}. ${snakemake.title}: ${withMemory(second)}`,
    },
  ];
}

export async function million(rig: Rig): Promise<TableRow[]> {
  await rig.slurm();
  const plan = (count: number): Promise<Timing> =>
    rig.flow(rig.folder(samples(count)), ["submit", ...ON_SLURM, "--dry-run"]);
  const send = (count: number): Promise<Submitted> =>
    timeSubmit(rig, samples(count), 3 * count + 1, [...rig.command, "submit", ...ON_SLURM]);
  const tableRows: TableRow[] = [];
  for (const [verb, run] of [["Dry run of", plan] as const, ["Submit", send] as const]) {
    const [small, large] = [await run(33_333), await run(333_333)];
    const calls = (one: Timing | Submitted): string =>
      "calls" in one ? `, ${show.count(one.calls, "call")}` : "";
    const ratio = large.seconds / small.seconds;
    tableRows.push({
      work: `${verb} 1,000,000 tasks`,
      flow: `${withMemory(large)}${calls(large)}: **${show.times(ratio)}** the time of 100,000`,
      beside: `100,000: ${withMemory(small)}${calls(small)}`,
    });
  }
  return tableRows;
}
