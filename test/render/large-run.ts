// A made-up run of 36 jobs that has every state, long names, and 210 failures of one kind.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { attempt, failed, historyOf, START, task } from "./runs.js";

export const LONG_NAME = "recalibrate_base_quality_scores";

export function largeRun(folder: string) {
  const log = (name: string, output: string) => {
    writeFileSync(join(folder, name), `# task\n# ---\n${output}\n`);
    return join(folder, name);
  };
  const noReference = log("common.log", `${"reading\n".repeat(40)}error: no reference`);
  const fullDisk = log("rare.log", "error: No space left on device");
  const during = (from: number, to: number | null) => ({
    startedAt: START + from,
    endedAt: to === null ? null : START + to,
    asked: { cpus: 4, memoryMb: 16384, seconds: 14400 },
  });
  const times = (length: number, make) => Array.from({ length }, (_, i) => make(i));
  const blocked = { state: "blocked", attempt: 1, detail: "merge is blocked" };
  const blockedBy = { id: `${LONG_NAME}[S0]`, state: "failed" };
  const tasks = [
    ...times(28, (i) => task(`prepare_${i}`, [attempt(during(i, i + 70))])),
    ...times(210, (i) =>
      task(`${LONG_NAME}[S${i}]`, [
        failed({ ...during(90 + i / 5, 100 + i / 5), log: i === 150 ? fullDisk : noReference }),
      ]),
    ),
    task(`${LONG_NAME}[S210]`, [failed({ ...during(90, 95), exitCode: 12, log: fullDisk })]),
    task("merge", [], { ...blocked, blockedBy }),
    task("summary", [], { ...blocked, blockedBy }),
    task("plot", [failed({ ...during(100, 130), exitCode: 139, log: log("plot.log", "crash") })]),
    task("train", [
      attempt({ ...during(20, 60), state: "cancelled", log: log("t.log", "epoch 3") }),
    ]),
    task("download[0]", [attempt({ ...during(50, null), state: "running" })]),
    ...times(5, (i) =>
      task(`download[${i + 1}]`, [], { state: "queued", attempt: 1, queuedAt: START }),
    ),
    task("unpack", [], { state: "queued", attempt: 1, queuedAt: START }),
    task("publish", []),
  ];
  const history = historyOf(tasks, { plot: "prepare_27", train: "prepare_25", download: "" });
  const script = {
    setup: "module load gatk",
    run: 'gatk "$sample"',
    container: null,
    env: [],
    inputs: [],
    outputs: [],
  };
  const variant = {
    tasks: ["plot"],
    steps: [1],
    script,
    values: [],
    digests: {},
    requests: [],
    files: [],
    packages: [],
  };
  const variants = [{ ...variant, versions: new Map([["gatk 4.5", 1]]) }];
  history.status.notes = ["5 tasks wait for room in the queue; a follow-up job will send them"];
  history.methods = { jobs: new Map([[LONG_NAME, { variants, accepted: [] }]]) };
  return history;
}
