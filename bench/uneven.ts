// These benchmarks run samples of uneven length on Slurm, and time them from the submit to the result.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expectEqual, show, type TableRow, time } from "./measure.js";
import { RUNNING } from "./packs.js";
import { type Files, flowFile, range } from "./pipelines.js";
import { ON_SLURM, type Rig } from "./rig.js";

const PARTS = [1, 2];
const MEDIAN_SECONDS = 8;

/** Log-normal lengths, which are the same in every run. */
function lengths(): () => string {
  let seed = 12_345;
  const uniform = (): number => {
    seed = (seed * 48_271) % 2_147_483_647;
    return seed / 2_147_483_647;
  };
  return () => {
    const normal = Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
    return (MEDIAN_SECONDS * Math.exp(0.6 * normal)).toFixed(1);
  };
}

/** The same graph for flow, and for a script that calls sbatch for each task. */
function scatterAndGather(samples: number): Files {
  const next = lengths();
  const rows = range(samples).map((n) => [n, next(), next(), next()]);
  const work = (seconds: string, name: string): string => `sleep ${seconds}; : >out/${name}`;
  const jobs = [
    `index: { ${RUNNING}, run: '${work("2", "index")}' }`,
    `trim: { each: s, ${RUNNING}, run: '${work("$t", "trim$s")}' }`,
    `call: { each: [s, part], needs: [trim, index], ${RUNNING}, run: '${work("$c", "call$s.$part")}' }`,
    `merge: { each: s, needs: call, ${RUNNING}, run: '${work("$m", "merge$s")}' }`,
    `all: { needs: merge, ${RUNNING}, run: '${work("1", "all")}' }`,
  ];
  const calls = rows.flatMap(([s, t, c, m]) => [
    `trim=$(job '${work(`${t}`, `trim${s}`)}') parts=''`,
    ...PARTS.map(
      (part) => `parts+=:$(job '${work(`${c}`, `call${s}.${part}`)}' -d afterok:$trim:$index)`,
    ),
    `merges+=:$(job '${work(`${m}`, `merge${s}`)}' -d afterok$parts)`,
  ]);
  return {
    ...flowFile(jobs, `rows: { sheet: lengths.csv }, part: [${PARTS}]`),
    "lengths.csv": `s,t,c,m\n${rows.join("\n")}\n`,
    "baseline.sh": `set -e
job() { sbatch --parsable -p gpu --mem=100M -o /dev/null --wrap "$@"; }
index=$(job '${work("2", "index")}')
${calls.join("\n")}
job '${work("1", "all")}' -d afterok$merges
`,
  };
}

export async function uneven(rig: Rig): Promise<TableRow[]> {
  const tableRows: TableRow[] = [];
  for (const samples of [14, 200]) {
    const files = scatterAndGather(samples);
    const tasks = samples * (2 + PARTS.length) + 2;
    const flow = await untilResult(rig, files, tasks, [...rig.command, "submit", ...ON_SLURM]);
    const loop = await untilResult(rig, files, tasks, ["bash", "baseline.sh"]);
    tableRows.push({
      work: `Run ${samples} samples of uneven length through a scatter and two gathers`,
      flow:
        `${show.time(flow)}: **${(flow.seconds / loop.seconds).toFixed(2)}×** the time; ` +
        `${flow.submits} sbatch, ${flow.updates} later calls`,
      beside: `One sbatch a task: ${show.time(loop)}, ${show.count(loop.submits, "call")}`,
    });
  }
  return tableRows;
}

export async function shortTasks(rig: Rig): Promise<TableRow[]> {
  // With 16 cores each, only 32 tasks run at once, which two real cores can start.
  const resources = RUNNING.replace("{", "{ cpus: 16,");
  const jobs = [
    `index: { ${resources}, run: ': >out/index' }`,
    `a: { each: i, ${resources}, run: 'sleep 1; : >out/a$i' }`,
    `b: { each: i, needs: [a, index], ${resources}, run: 'sleep 1; : >out/b$i' }`,
    `all: { needs: b, ${resources}, run: ': >out/all' }`,
  ];
  const files = flowFile(jobs, "i: { from: 1, to: 5000 }");
  const run = await untilResult(rig, files, 10_002, [...rig.command, "submit", ...ON_SLURM]);
  return [
    {
      work: "Run 10,000 one-second tasks in two steps",
      flow: `${show.time(run)}; ${run.submits} sbatch and **${run.updates} later calls**`,
      beside: "",
    },
  ];
}

/** Submits, and waits for the file `out/all`. */
async function untilResult(
  rig: Rig,
  files: Files,
  tasks: number,
  argv: string[],
): Promise<{ seconds: number; submits: number; updates: number }> {
  const cluster = await rig.slurm();
  const cwd = rig.folder(files);
  await time(["mkdir", "out"], { cwd });
  const requests = (): Promise<[number, number]> =>
    Promise.all([cluster.requests("SUBMIT_BATCH_JOB"), cluster.requests("UPDATE_JOB")]);
  const [before, began] = [await requests(), performance.now()];
  await time(argv, { cwd });
  const submitted = await requests();
  const hasResult = (): boolean => existsSync(join(cwd, "out/all"));
  for (let looks = 1; !hasResult(); looks++) {
    if (performance.now() - began > 20 * 60_000) throw new Error("no result after 20 minutes");
    if (looks % 100 === 0 && (await cluster.isEmpty()) && !hasResult()) {
      throw new Error(`the queue is empty, and there is no result in ${cwd}`);
    }
    await sleep(100);
  }
  const seconds = (performance.now() - began) / 1000;
  expectEqual("files made", readdirSync(join(cwd, "out")).length, tasks);
  const [, updates] = await requests();
  return { seconds, submits: submitted[0] - before[0], updates: updates - submitted[1] };
}
