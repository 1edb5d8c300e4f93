// These benchmarks measure what it costs to start flow and to run a task.
import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import type { SubmitResult } from "../src/types.js";
import {
  countFiles,
  expectEqual,
  medianRuns,
  show,
  type TableRow,
  type Timing,
  time,
} from "./measure.js";
import { flowFile, instant, samples } from "./pipelines.js";
import { LOCALLY, type Rig } from "./rig.js";

/** Returns the shell command that Slurm would run for each element of a submission. */
export function elementCommand({ argv }: SubmitResult["submissions"][number]): string {
  return argv.at(-1)!.replace(/^--wrap=exec /, "");
}

export async function wrapper(rig: Rig): Promise<TableRow[]> {
  await rig.slurm();
  const [ROUNDS, TASKS_PER_ROUND] = [5, 20];
  const loop = async (cwd: string, command: string, last: number): Promise<{ seconds: number }> => {
    const script =
      `set -e; for ((i = ${last}; i > ${last - TASKS_PER_ROUND}; i--)); ` +
      `do SLURM_ARRAY_TASK_ID=$i ${command}; done`;
    return { seconds: (await time(["bash", "-c", script], { cwd })).seconds / TASKS_PER_ROUND };
  };
  // The last elements of the last array are run, because their rows are furthest into the table.
  const prepareRun = async (
    tasks: number,
  ): Promise<{ cwd: string; run: () => Promise<{ seconds: number }> }> => {
    const cwd = rig.folder(
      flowFile([`nothing: { each: i, run: ': "$i"' }`], `i: { from: 1, to: ${tasks} }`),
    );
    const submission = (await rig.submissions(cwd)).findLast(({ job }) => job === "nothing")!;
    const size = Number(/--array=1-(\d+)/.exec(submission.argv.join(" "))![1]);
    let round = 0;
    return {
      cwd,
      run: () => loop(cwd, elementCommand(submission), size - TASKS_PER_ROUND * round++),
    };
  };
  const [few, many] = [await prepareRun(100), await prepareRun(100_000)];
  const [small, large, bash, floor] = await medianRuns(
    ROUNDS,
    few.run,
    many.run,
    () => loop(few.cwd, "bash -c true", TASKS_PER_ROUND),
    () => loop(few.cwd, `bash -c '"$BASH" -c true; true'`, TASKS_PER_ROUND),
  );
  for (const { cwd } of [few, many])
    expectEqual("tasks done", (await rig.counts(cwd)).done, ROUNDS * TASKS_PER_ROUND);
  const [smallRatio, largeRatio] = [small.seconds / bash.seconds, large.seconds / bash.seconds];
  return [
    {
      work: "One task's wrapper, among 100 and 100,000 tasks",
      flow:
        `${show.time(small)} and ${show.time(large)}: ` +
        `**${show.times(smallRatio)} and ${show.times(largeRatio)}** bash`,
      beside:
        `\`bash -c true\`: ${show.time(bash)}. A bash that only starts that: ` +
        `${show.time(floor)}, ${show.times(floor.seconds / bash.seconds)}`,
    },
  ];
}

export async function local(rig: Rig): Promise<TableRow[]> {
  const snakemake = await rig.peer("Snakemake");
  const [ours, theirs] = [rig.folder(instant(2000)), rig.folder(instant(2000))];
  const flow = await rig.flow(ours, ["submit", ...LOCALLY]);
  const peer = await time(
    [snakemake.program, "--quiet", "--cores", String(availableParallelism())],
    { cwd: theirs },
  );
  for (const folder of [ours, theirs])
    expectEqual("files made", readdirSync(join(folder, "out")).length, 2000);
  const ratio = peer.seconds / flow.seconds;
  const files = countFiles(join(ours, ".flow")).files / 2000;
  return [
    {
      work: "Run 2,000 instant tasks on this machine",
      flow: `${show.time(flow)}: **${show.times(ratio)} faster**; ${files.toFixed(1)} files a task`,
      beside: `${snakemake.title}: ${show.time(peer)}`,
    },
  ];
}

export async function hyperQueue(rig: Rig): Promise<TableRow[]> {
  const peer = await rig.hyperQueue();
  const tableRows: TableRow[] = [];
  for (const withFiles of [false, true]) {
    const [flow, theirs] = await medianRuns(
      3,
      async () => {
        const cwd = rig.folder(samples(1000, withFiles));
        const run = await rig.flow(cwd, ["submit", ...LOCALLY]);
        expectEqual("tasks done", (await rig.counts(cwd)).done, 3001);
        return run;
      },
      () => {
        const script = [resolve("bench/hq-samples.py"), "1000", withFiles ? "touch" : "true"];
        return time([peer.program, ...script], { cwd: rig.folder() });
      },
    );
    const ratio = flow.seconds / theirs.seconds;
    tableRows.push({
      work: withFiles
        ? "The same, each with an output that flow checks and hashes"
        : "Run 3,001 instant tasks in three steps and a gather, on this machine",
      flow: `${show.time(flow)}: **${show.times(ratio)}** the time`,
      beside: `${peer.title}: ${show.time(theirs)}`,
    });
  }
  return tableRows;
}

export async function startUp(rig: Rig): Promise<TableRow[]> {
  const cwd = rig.folder(
    flowFile(["a: { each: i, run: echo $i }", "b: { needs: a, run: date }"], "i: [1, 2, 3]"),
  );
  const [node, version, validate] = await medianRuns(
    21,
    () => time([process.execPath, "-e", "0"], { cwd }),
    () => rig.flow(cwd, ["--version"]),
    () => rig.flow(cwd, ["validate", "bench.yaml"]),
  );
  const tableRow = (work: string, run: Timing): TableRow => ({
    work,
    flow: `${show.time(run)}: **${show.times(run.seconds / node.seconds)}** Node`,
    beside: `\`node -e 0\`: ${show.time(node)}`,
  });
  return [
    tableRow("`flow --version`", version),
    tableRow("`flow validate` of a small pipeline", validate),
  ];
}
