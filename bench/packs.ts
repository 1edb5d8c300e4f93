// These benchmarks run packs and groups on Slurm, and time them from the submit to the result.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expectEqual, medianRuns, show, type TableRow, time, trace } from "./measure.js";
import { flowFile } from "./pipelines.js";
import { ON_SLURM, type Rig } from "./rig.js";

const CORES = 32;
/** Of the bench's partitions, only `gpu` is up. */
export const RUNNING = "resources: { queue: gpu, memory: 100M }";

export async function oneGroup(rig: Rig): Promise<TableRow[]> {
  await rig.slurm();
  const SAMPLES = 320;
  const shared = `group: all, pack: { parallel: ${CORES} }, ${RUNNING}`;
  const step = (name: string, needs: string): string =>
    `${name}: { each: i, needs: [${needs}], ${shared}, run: 'sleep 0.5; : >out/${name}$i' }`;
  const gather = `gather: { needs: c, ${shared}, run: 'sleep 0.5; : >out/gather' }`;
  const jobs = [step("a", ""), step("b", "a"), step("c", "b"), gather];
  const files = flowFile(jobs, `i: { from: 1, to: ${SAMPLES} }`);
  const xargs = `
    for job in a b c; do
      seq ${SAMPLES} | xargs -P ${CORES} -I {} bash -c "sleep 0.5; : >out/$job{}"
    done
    bash -c 'sleep 0.5; : >out/gather'`;

  async function run(argv: string[]): Promise<{ seconds: number }> {
    const cwd = rig.folder(files);
    await time(["mkdir", "out"], { cwd });
    const timing = await time(argv, { cwd });
    expectEqual("files made", readdirSync(join(cwd, "out")).length, 3 * SAMPLES + 1);
    return timing;
  }

  const planned = await rig.submissions(rig.folder(files), "--dry-run");
  expectEqual(
    "allocations",
    planned.map(({ pack }) => pack?.allocations),
    [1],
  );
  const [flow, floor] = await medianRuns(
    3,
    () => run([...rig.command, "submit", ...ON_SLURM, "--wait"]),
    () => run(["bash", "-c", xargs]),
  );
  const ratio = flow.seconds / floor.seconds;
  return [
    {
      work: `Run 961 half-second tasks as one group, on ${CORES} cores`,
      flow: `${show.time(flow)}: **${ratio.toFixed(2)}×** xargs`,
      beside: `xargs, with no scheduler: ${show.time(floor)}`,
    },
  ];
}

const SLURM_COMMAND = /^s(batch|queue|control|info|acct|acctmgr|cancel)$/;

export async function packs(rig: Rig): Promise<TableRow[]> {
  await rig.slurm();

  async function run(tasks: number): Promise<{ seconds: number; calls: number }> {
    const job = `a: { each: i, pack: { tasks: 5000, parallel: 16 }, ${RUNNING}, run: ': "$i"' }`;
    const files = flowFile([job], `i: { from: 1, to: ${tasks} }`);
    // Tracing slows a submit, so the calls are counted in one whose jobs never start.
    const text = files["bench.yaml"]!.replace("queue: gpu", "queue: batch");
    const counted = rig.folder({ "bench.yaml": text });
    const { programs } = await trace([...rig.command, "submit", ...ON_SLURM], counted);
    await rig.slurm();
    const cwd = rig.folder(files);
    const { seconds } = await rig.flow(cwd, ["submit", ...ON_SLURM, "--wait"]);
    expectEqual("tasks", await rig.counts(cwd), { done: tasks });
    const calls = programs.filter((program) => SLURM_COMMAND.test(program)).length;
    return { seconds: seconds / tasks, calls };
  }

  const [few, many] = [await run(10_000), await run(100_000)];
  const ratio = many.seconds / few.seconds;
  return [
    {
      work: "Run 100,000 instant tasks in parallel packs",
      flow:
        `${show.time(many)} a task: **${ratio.toFixed(2)}×** that of 10,000; ` +
        `**${show.count(many.calls, "call")}** to submit`,
      beside: `10,000: ${show.time(few)} a task; ${show.count(few.calls, "call")}`,
    },
  ];
}
