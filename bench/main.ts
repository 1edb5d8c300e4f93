// Runs the benchmarks and prints a Markdown table. docs/internals/performance.md gives the method.
//
//   npm run bench -- [ROW…] [--graph FILE] [--gwf PROGRAM] [--snakemake PROGRAM]
//                    [--earlier FLOW.js] [--keep]
import { availableParallelism, cpus, totalmem } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { doneJobs, impliedNeeds, largeFolder, setAside, sources, withFiles } from "./files.js";
import type { TableRow } from "./measure.js";
import { backOff, finished, finishedWithFiles } from "./monitoring.js";
import { oneGroup, packs } from "./packs.js";
import { type Benchmark, Rig } from "./rig.js";
import { hyperQueue, local, startUp, wrapper } from "./running.js";
import { allToAll, manyJobs, refusals } from "./shapes.js";
import { arrays, dryRun, graph, million } from "./submitting.js";
import { shortTasks, uneven } from "./uneven.js";
import { year } from "./year.js";

const BENCHMARKS: Record<string, Benchmark> = {
  arrays,
  graph,
  "dry-run": dryRun,
  million,
  finished,
  "finished-files": finishedWithFiles,
  year,
  wrapper,
  local,
  hyperqueue: hyperQueue,
  "with-files": withFiles,
  "set-aside": setAside,
  uneven,
  "short-tasks": shortTasks,
  "one-group": oneGroup,
  packs,
  "start-up": startUp,
  "all-to-all": allToAll,
  "many-jobs": manyJobs,
  "done-jobs": doneJobs,
  "implied-needs": impliedNeeds,
  "large-folder": largeFolder,
  sources,
  "back-off": backOff,
  refusals,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    graph: { type: "string" },
    gwf: { type: "string" },
    snakemake: { type: "string" },
    earlier: { type: "string" },
    keep: { type: "boolean" },
  },
});
const unknown = positionals.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`no row named "${unknown}"; there are ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}
// npm runs scripts in the package's root, and INIT_CWD is the folder that the user was in.
for (const key of ["graph", "gwf", "snakemake", "earlier"] as const)
  values[key] &&= resolve(process.env.INIT_CWD ?? ".", values[key]);

// Node reads these certificates at every start. That would slow the baseline, and make flow's
// ratios look better than they are.
delete process.env.NODE_EXTRA_CA_CERTS;

const rig = new Rig(process.cwd(), values);
for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => rig.close().finally(() => process.exit(130)));

console.log("| Work | flow | Beside it |\n|---|---|---|");
const durations: string[] = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(BENCHMARKS)) {
  const began = performance.now();
  await execa("sync");
  try {
    for (const tableRow of await BENCHMARKS[name]!(rig)) console.log(line(tableRow));
  } catch (error) {
    console.error(`${name} failed: ${(error as Error).message}`);
    process.exitCode = 1;
  }
  durations.push(`${name} ${Math.round((performance.now() - began) / 1000)} s`);
}
const memoryGib = Math.round(totalmem() / 2 ** 30);
const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${memoryGib} GiB`;
const programs = [`Node ${process.versions.node}`, ...(await rig.versions())];
console.log(`\nMeasured on ${machine}, with ${programs.join(", ")}.`);
await rig.close();
console.error(`\nRows took: ${durations.join(", ")}.`);
if (values.keep) console.error(`Their files are in ${rig.scratch}.`);

function line({ work, flow, beside }: TableRow): string {
  return `| ${[work, flow, beside].join(" | ")} |`;
}
