// These benchmarks use graphs that could cause quadratic work, and input that is past the limits.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expectEqual, show, type TableRow, type Timing } from "./measure.js";
import { type Files, flowFile, range } from "./pipelines.js";
import { LOCALLY, ON_SLURM, type Rig } from "./rig.js";

/** Four times the size takes 4× the time if the work is linear, and 16× if it is quadratic. */
async function growth(
  work: string,
  size: number,
  run: (size: number) => Promise<Timing>,
): Promise<TableRow> {
  const [quarter, whole] = [await run(size / 4), await run(size)];
  const ratio = whole.seconds / quarter.seconds;
  return {
    work,
    flow:
      `${show.time(whole)}, ${show.memory(whole)}: ` +
      `**${show.times(ratio)}** the time of a quarter`,
    beside: `A quarter of the size: ${show.time(quarter)}`,
  };
}

export async function allToAll(rig: Rig): Promise<TableRow[]> {
  const run = async (size: number): Promise<Timing> => {
    const vars = `i: { from: 1, to: ${size} }, j: { from: 1, to: ${size} }`;
    const cwd = rig.folder(
      flowFile(["a: { each: i, run: ':' }", "b: { each: j, needs: a, run: ':' }"], vars),
    );
    const timing = await rig.flow(cwd, ["submit", ...LOCALLY]);
    expectEqual("states", await rig.counts(cwd), { done: 2 * size });
    return timing;
  };
  return [await growth("Run 3,000 tasks that each wait for 3,000 others", 3000, run)];
}

export async function manyJobs(rig: Rig): Promise<TableRow[]> {
  await rig.slurm();
  const plan = (jobs: (size: number) => string[]) => (size: number) =>
    rig.flow(rig.folder(flowFile(jobs(size))), ["submit", ...ON_SLURM, "--dry-run"]);
  const flat = (size: number): string[] => range(size).map((n) => `j${n}: { run: echo ${n} }`);
  const chain = (size: number): string[] =>
    range(size).map((n) => `j${n}: { ${n > 1 ? `needs: j${n - 1}, ` : ""}run: echo ${n} }`);
  const fanIn = (size: number): string[] => [
    ...flat(size),
    `last: { needs: [j${range(size).join(", j")}], run: date }`,
  ];
  const tableRows = [
    await growth("Dry run of a file of 50,000 jobs", 50_000, plan(flat)),
    await growth("Dry run of a chain 50,000 deep", 50_000, plan(chain)),
  ];
  const parents = await growth("Dry run of a job with 20,000 parents", 20_000, plan(fanIn));
  const submissions = await rig.submissions(rig.folder(flowFile(fanIn(20_000))), "--dry-run");
  // Each placeholder is replaced by a ten-digit id, as on a cluster that has run for years.
  const lengths = submissions.flatMap(({ argv }) =>
    argv.map((word) => word.replace(/<[^>]*>/g, "1234567890").length),
  );
  const longest = lengths.reduce((max, length) => Math.max(max, length)) / 1024;
  parents.flow += `; longest argument ${Math.ceil(longest)} KiB`;
  return [...tableRows, parents];
}

export async function refusals(rig: Rig): Promise<TableRow[]> {
  const refuse = async (work: string, files: Files, expectedMessage: RegExp): Promise<TableRow> => {
    const cwd = rig.folder(files);
    const env = { NODE_OPTIONS: "--max-old-space-size=1024" };
    const run = await rig.flow(cwd, ["submit", ...LOCALLY], { status: 2, env });
    expectEqual(
      `the refusal matches ${expectedMessage}`,
      expectedMessage.test(readFileSync(join(cwd, "stderr"), "utf8")),
      true,
    );
    return {
      work,
      flow: `**${show.time(run)}**, ${show.memory(run)}`,
      beside: "",
    };
  };
  const ranges = ["i", "j", "k"].map((name) => `${name}: { from: 1, to: 10000 }`).join(", ");
  const laughs = range(9).map(
    (n) =>
      `l${n}: &l${n} [${Array(10)
        .fill(`*l${n - 1}`)
        .join(", ")}]`,
  );
  return [
    await refuse(
      "Refuse a product of three 10,000-long ranges",
      flowFile(["cube: { each: [i, j, k], run: ':' }"], ranges),
      /cube/,
    ),
    await refuse(
      "Refuse a billion-laughs file",
      flowFile(["a: { run: ':' }"], `l0: &l0 [lol], ${laughs.join(", ")}`),
      /alias/,
    ),
  ];
}
