import { availableParallelism, cpus, totalmem } from "node:os";
import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { backOff, finished } from "./following.js";
import type { Finding } from "./measure.js";
import { Rig, type Row } from "./rig.js";
import { local, startUp, wrapper } from "./running.js";
import { allToAll, groups, manyJobs, refusals } from "./shapes.js";
import { arrays, dryRun, graph, million } from "./submitting.js";

// npm run bench -- [ROW…] [--graph FILE] [--gwf PROGRAM] [--snakemake PROGRAM] [--keep]
// The table goes to stdout. docs/performance.md gives the method.

const ROWS: Record<string, Row> = {
  arrays,
  graph,
  "dry-run": dryRun,
  million,
  finished,
  wrapper,
  local,
  "start-up": startUp,
  "all-to-all": allToAll,
  "many-jobs": manyJobs,
  groups,
  "back-off": backOff,
  refusals,
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    graph: { type: "string" },
    gwf: { type: "string" },
    snakemake: { type: "string" },
    keep: { type: "boolean" },
  },
});
const unknown = positionals.find((name) => !Object.hasOwn(ROWS, name));
if (unknown) {
  console.error(`no row named "${unknown}"; there are ${Object.keys(ROWS).join(", ")}`);
  process.exit(2);
}
// npm runs scripts in the package's root, and says where the user was.
for (const key of ["graph", "gwf", "snakemake"] as const)
  values[key] &&= resolve(process.env.INIT_CWD ?? ".", values[key]);

// Node reads these certificates at every start, which would pad the floor and flatter flow beside it.
delete process.env.NODE_EXTRA_CA_CERTS;

const rig = new Rig(process.cwd(), values);
for (const signal of ["SIGINT", "SIGTERM"])
  process.once(signal, () => rig.close().finally(() => process.exit(130)));

console.log("| Work | flow | Beside it | Target | Met |\n|---|---|---|---|---|");
const spent: string[] = [];
for (const name of positionals.length > 0 ? positionals : Object.keys(ROWS)) {
  const began = performance.now();
  try {
    for (const finding of await ROWS[name]!(rig)) console.log(line(finding));
  } catch (error) {
    console.error(`${name} failed: ${(error as Error).message}`);
    process.exitCode = 1;
  }
  spent.push(`${name} ${Math.round((performance.now() - began) / 1000)} s`);
}
const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${Math.round(totalmem() / 2 ** 30)} GiB`;
const programs = [`Node ${process.versions.node}`, ...(await rig.versions())];
console.log(`\nMeasured on ${machine}, with ${programs.join(", ")}.`);
await rig.close();
console.error(
  `\nRows took: ${spent.join(", ")}.${values.keep ? ` Their files are in ${rig.scratch}.` : ""}`,
);

function line({ work, flow, beside, target, met }: Finding): string {
  return `| ${[work, flow, beside, target, met ? "yes" : "**no**"].join(" | ")} |`;
}
