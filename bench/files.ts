// These benchmarks measure what flow's care for files costs.
import { mkdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expectEqual, medianRuns, show, type TableRow, type Timing, time } from "./measure.js";
import { type Files, flowFile, range } from "./pipelines.js";
import { LOCALLY, type Rig } from "./rig.js";

type Measure = () => Promise<Timing>;

async function compare(
  work: string,
  rounds: number,
  own: Measure,
  [title, other]: [string, Measure],
): Promise<TableRow> {
  const [flow, beside] = await medianRuns(rounds, own, other);
  const ratio = (flow.seconds / beside.seconds).toFixed(2);
  return {
    work,
    flow: `${show.time(flow)}: **${ratio}×**`,
    beside: `${title}: ${show.time(beside)}`,
  };
}

/** Compares this build with `--earlier`, where that is given. */
async function besideEarlier(
  rig: Rig,
  work: string,
  rounds: number,
  prepare: (command: string[]) => Promise<Measure>,
): Promise<TableRow> {
  const own = await prepare(rig.command);
  const { earlier } = rig.options;
  if (!earlier) return { work, flow: show.time((await medianRuns(rounds, own))[0]), beside: "" };
  return compare(work, rounds, own, [
    "The earlier build",
    await prepare([process.execPath, earlier]),
  ]);
}

function withManyFiles(rig: Rig, files: Files, count: number, name: (n: number) => string): string {
  const cwd = rig.folder(files);
  mkdirSync(join(cwd, "in"));
  for (const n of range(count)) writeFileSync(join(cwd, "in", name(n)), "x");
  return cwd;
}

export async function withFiles(rig: Rig): Promise<TableRow[]> {
  const firstRun = (command: string[], keys: string) => (): Promise<Timing> => {
    const files = 'inputs: { from: "in/${n}" }, outputs: { to: "out/${n}" }';
    const job = `copy: { each: n, ${keys}${files}, run: 'cp "$from" "$to"' }`;
    const cwd = withManyFiles(rig, flowFile([job], "n: { from: 1, to: 1000 }"), 1000, String);
    return time([...command, "submit", ...LOCALLY], { cwd });
  };
  const work = "Run 1,000 tasks with an input and an output, on this machine";
  return [
    await besideEarlier(rig, work, 3, async (command) => firstRun(command, "")),
    await compare("The same", 3, firstRun(rig.command, ""), [
      "With `fresh: false`",
      firstRun(rig.command, "fresh: false, "),
    ]),
  ];
}

export async function setAside(rig: Rig): Promise<TableRow[]> {
  // The parent's end marks the moment from which the task's wrapper can start.
  const untilScript = async (count: number): Promise<Measure> => {
    const run = `: >started; mkdir -p out; cd out; seq ${count} | xargs touch`;
    const jobs = ["first: { run: ': >ready' }", `a: { needs: first, outputs: out, run: '${run}' }`];
    const cwd = rig.folder(flowFile(jobs));
    await rig.flow(cwd, ["submit", ...LOCALLY]);
    const timeOf = (name: string): number => statSync(join(cwd, name)).mtimeMs / 1000;
    return async () => {
      const timing = await rig.flow(cwd, ["submit", ...LOCALLY, "--from", "first", "--from", "a"]);
      return { ...timing, seconds: timeOf("started") - timeOf("ready") };
    };
  };
  const work = "The wait of a rerun's script, while an old folder of 100,000 files is set aside";
  return [await compare(work, 3, await untilScript(100_000), ["One file", await untilScript(1)])];
}

export async function doneJobs(rig: Rig): Promise<TableRow[]> {
  const jobs = range(2000).map((n) => {
    const input = n > 1 ? `needs: j${n >> 1}, inputs: out/${n >> 1}, ` : "";
    return `j${n}: { ${input}outputs: out/${n}, run: 'echo ${n} > out/${n}' }`;
  });
  const work = "`flow status` of 2,000 done jobs with files";
  const tableRow = await besideEarlier(rig, work, 7, async (command) => {
    const cwd = rig.folder(flowFile(jobs));
    await time([...command, "submit", ...LOCALLY], { cwd });
    return () => time([...command, "status", "bench.yaml"], { cwd });
  });
  return [tableRow];
}

export async function impliedNeeds(rig: Rig): Promise<TableRow[]> {
  const dryRun = (samples: number, isWritten: boolean): Measure => {
    const step = (job: string, parent: string): string =>
      `${job}: { each: s, ${isWritten ? `needs: ${parent}, ` : ""}inputs: "${parent}/\${s}", ` +
      `outputs: "${job}/\${s}", run: 'cp "${parent}/$s" "${job}/$s"' }`;
    const first = `a: { each: s, outputs: "a/\${s}", run: 'touch "a/$s"' }`;
    const jobs = [first, step("b", "a"), step("c", "b"), step("d", "c")];
    const cwd = rig.folder(flowFile(jobs, `s: { from: 1, to: ${samples} }`));
    return () => rig.flow(cwd, ["submit", "bench.yaml", "--scheduler", "local", "--dry-run"]);
  };
  const work = "Dry run of 100,000 tasks whose needs follow from their files";
  const [small, large] = await medianRuns(1, dryRun(25_000, false), dryRun(250_000, false));
  return [
    await compare(work, 5, dryRun(25_000, false), ["With `needs`", dryRun(25_000, true)]),
    {
      work: "The same, of 1,000,000 tasks",
      flow:
        `${show.time(large)}, ${show.memory(large)}: **${show.times(large.seconds / small.seconds)}** ` +
        `the time, **${show.times(large.peakMb / small.peakMb)}** the memory`,
      beside: `100,000: ${show.time(small)}, ${show.memory(small)}`,
    },
  ];
}

export async function largeFolder(rig: Rig): Promise<TableRow[]> {
  const cwd = withManyFiles(rig, flowFile(["a: { inputs: in, run: ':' }"]), 200_000, String);
  await rig.flow(cwd, ["submit", ...LOCALLY]);
  expectEqual("states", await rig.counts(cwd), { done: 1 });
  const tableRow = await compare(
    "`flow status` of a task whose input folder has 200,000 files",
    3,
    () => rig.flow(cwd, ["status", "bench.yaml"]),
    ["`find`, with a stat of each", () => time(["find", "in", "-printf", "%s %T@ %p\\n"], { cwd })],
  );
  writeFileSync(join(cwd, "in/123456"), "changed");
  expectEqual("states", await rig.counts(cwd), { outdated: 1 });
  return [tableRow];
}

export async function sources(rig: Rig): Promise<TableRow[]> {
  const rows = range(100_000).map((n) => `S${n},${n % 2 ? "control" : "treated"},${n}\n`);
  const sheet = { "rows.csv": `sample,condition,reads\n${rows.join("")}` };
  const cwd = withManyFiles(rig, sheet, 100_000, (n) => `S${n >> 2}_L${n & 3}.fq`);
  let files = 0;
  const validate = (each: string, source: string): Measure => {
    const name = `${++files}.yaml`;
    const pipeline = flowFile([`a: { each: ${each}, run: ':' }`], `x: { ${source} }`);
    writeFileSync(join(cwd, name), pipeline["bench.yaml"]!);
    return () => rig.flow(cwd, ["validate", name]);
  };
  const schema =
    "{ required: [sample], properties: { sample: { type: string, pattern: '^S' }, " +
    "condition: { enum: [control, treated] }, reads: { type: integer, minimum: 1 } } }";
  return [
    await compare(
      "`flow validate` of a glob with captures, over 100,000 files",
      5,
      validate("x", 'glob: "in/{sample}_{lane}.fq"'),
      ["Without captures", validate("x", 'glob: "in/*_*.fq"')],
    ),
    await compare(
      "`flow validate` of a sheet of 100,000 rows with a schema",
      5,
      validate("sample", `sheet: rows.csv, schema: ${schema}`),
      ["Without the schema", validate("sample", "sheet: rows.csv")],
    ),
  ];
}
