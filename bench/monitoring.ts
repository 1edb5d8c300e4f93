// These benchmarks measure status and wait, on a finished run and on one that is still queued.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Disk } from "../src/files/disk.js";
import { RunHistory } from "../src/store/history.js";
import { RunPaths } from "../src/store/paths.js";
import { which } from "../src/system/process.js";
import { quote } from "../src/system/quote.js";
import {
  countFiles,
  expectEqual,
  medianRuns,
  show,
  type TableRow,
  time,
  trace,
} from "./measure.js";
import { flowFile, range, samples } from "./pipelines.js";
import { ON_SLURM, type Rig } from "./rig.js";
import { elementCommand } from "./running.js";

const TASKS = 100_000;
const QUERY_PROGRAMS = ["squeue", "sacct"];
const LIST_RECORDS_SCRIPT = `const { readdirSync } = require("fs");
const list = (folder) => readdirSync(folder, { withFileTypes: true })
  .forEach((entry) => entry.isDirectory() && list(folder + "/" + entry.name));
list(".flow/bench/steps");`;

export async function finished(rig: Rig): Promise<TableRow[]> {
  const cwd = rig.folder(samples(33_333, false));
  await finishByCopying(rig, cwd);
  const [status, submit] = [
    ["status", "bench.yaml"],
    ["submit", ...ON_SLURM],
  ];
  // The traces come first. Once flow has seen the queue empty, it no longer asks the scheduler.
  const traces = [
    await trace([...rig.command, ...status], cwd),
    await trace([...rig.command, ...submit], cwd),
  ];
  const [listing, ...runs] = await medianRuns(
    5,
    () => time([process.execPath, "-e", LIST_RECORDS_SCRIPT], { cwd }),
    () => rig.flow(cwd, status),
    () => rig.flow(cwd, submit),
  );
  expectEqual("states", await rig.counts(cwd), { done: 100_000 });
  const tableRow = (work: string, index: 0 | 1): TableRow => {
    const { opened, programs } = traces[index]!;
    const queries = programs.filter((program) => QUERY_PROGRAMS.includes(program)).length;
    const ratio = runs[index].seconds / listing.seconds;
    return {
      work,
      flow:
        `${show.time(runs[index])}: **${show.times(ratio)}** the listing; ` +
        `queries: ${queries}; files opened: ${opened}`,
      beside: `Listing the records in Node: ${show.time(listing)}`,
    };
  };
  const { files, maxEntries } = countFiles(join(cwd, ".flow"));
  return [
    tableRow("`flow status` of 100,000 finished tasks", 0),
    tableRow("Submit them again, with nothing to do", 1),
    {
      work: "Their files",
      flow:
        `**${(files / 100_000).toFixed(2)} a task**; ` +
        `${show.count(maxEntries)} in the fullest folder`,
      beside: "",
    },
  ];
}

const STAT_FILES_SCRIPT = `const { statSync } = require("fs");
for (let n = 1; n <= ${TASKS}; n++) statSync("in/" + n), statSync("out/" + n);`;

export async function finishedWithFiles(rig: Rig): Promise<TableRow[]> {
  const files = 'inputs: { from: "in/${n}" }, outputs: { to: "out/${n}" }';
  const job = `copy: { each: n, ${files}, run: 'cp "$from" "$to"' }`;
  const cwd = rig.folder(flowFile([job], `n: { from: 1, to: ${TASKS} }`));
  mkdirSync(join(cwd, "in"));
  for (const n of range(TASKS)) writeFileSync(join(cwd, `in/${n}`), "x");
  await finishByCopying(rig, cwd, (n) => {
    if (n > 1) writeFileSync(join(cwd, `out/${n}`), "x");
    const disk = new Disk(cwd);
    return `.claim.1.${disk.digest([`in/${n}`])}.w${disk.digest([`out/${n}`])}`;
  });
  const floorScript = `${LIST_RECORDS_SCRIPT}\n${STAT_FILES_SCRIPT}`;
  const [floor, status, why] = await medianRuns(
    5,
    () => time([process.execPath, "-e", floorScript], { cwd }),
    () => rig.flow(cwd, ["status", "bench.yaml"]),
    () => rig.flow(cwd, ["why", "bench.yaml", "out/1"]),
  );
  expectEqual("states", await rig.counts(cwd), { done: TASKS });
  const ratio = status.seconds / floor.seconds;
  return [
    {
      work: "`flow status` of 100,000 finished tasks, each with an input and an output",
      flow: `${show.time(status)}: **${show.times(ratio)}** the floor`,
      beside: `Listing the records and a stat of each file, in Node: ${show.time(floor)}`,
    },
    {
      work: "`flow why` of one of those outputs",
      flow: `${show.time(why)}: **${show.times(why.seconds / status.seconds)}** \`status\``,
      beside: "",
    },
  ];
}

/**
 * Submits the tasks and runs the first. The others get copies of its records and log. `finish` makes
 * the nth task's outputs, and gives the end of its claim's name, which sums up its files.
 */
async function finishByCopying(
  rig: Rig,
  cwd: string,
  finish?: (n: number) => string,
): Promise<void> {
  const cluster = await rig.slurm();
  const [first] = await rig.submissions(cwd);
  await time(["bash", "-c", `SLURM_ARRAY_TASK_ID=1 ${elementCommand(first!)}`], { cwd });
  const paths = new RunPaths(cwd, "bench");
  const claim = readdirSync(paths.shard(1, 0)).find((name) => name.startsWith("0.claim"))!;
  const attempts = new RunHistory(paths).arrays.flatMap(({ step, firstSlot, count, logPrefix }) =>
    Array.from({ length: count }, (_, index) => {
      const record = paths.record(step.number, firstSlot + index);
      return [
        record + (finish?.(firstSlot + index + 1) ?? claim.slice("0".length)),
        `${record}.done`,
        join(paths.folder, `${logPrefix}${index + 1}.log`),
      ];
    }),
  );
  const contents = attempts[0]!.map((path) => readFileSync(path));
  for (const files of attempts) {
    for (const [index, path] of files.entries()) writeFileSync(path, contents[index]!);
  }
  await cluster.empty();
}

export async function backOff(rig: Rig): Promise<TableRow[]> {
  const WATCH_SECONDS = 75;
  await rig.slurm();
  const countQueries = async (...args: string[]): Promise<TableRow> => {
    const squeue = `#!/bin/sh
date +%s.%N >>"\${0%/*}/queries"
exec ${quote(which("squeue")!)} "$@"
`;
    const cwd = rig.folder({ ...samples(10), squeue });
    await rig.flow(cwd, ["submit", ...ON_SLURM]);
    const env = { PATH: `${cwd}:${process.env.PATH}` };
    const run = await rig.flow(cwd, [...args, "bench.yaml"], {
      env,
      stopAfterSeconds: WATCH_SECONDS,
    });
    expectEqual(`flow ${args.join(" ")} was still going`, run.stopped, true);
    const times = [
      ...readFileSync(join(cwd, "queries"), "utf8").trim().split("\n").map(Number),
      Date.now() / 1000,
    ];
    const gap = Math.max(...times.slice(1).map((at, index) => at - times[index]!));
    return {
      work: `\`flow ${args.join(" ")}\` on a queued run, for ${WATCH_SECONDS} s`,
      flow: `${times.length - 1} queries, slowing to one in **${Math.round(gap)} s**`,
      beside: "",
    };
  };
  return Promise.all([countQueries("wait"), countQueries("status", "--watch")]);
}
