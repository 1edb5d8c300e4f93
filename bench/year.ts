// This benchmark compares a run that was submitted every hour for a year with one submitted once.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { COMPACTION } from "../src/store/compact.js";
import { RunHistory } from "../src/store/history.js";
import { RunPaths } from "../src/store/paths.js";
import type { SubmitResult } from "../src/types.js";
import { HourlyRun, type Schedule } from "./hourly-run.js";
import { expectEqual, medianRuns, show, type TableRow, type Timing } from "./measure.js";
import { range } from "./pipelines.js";
import type { Rig } from "./rig.js";

const SUBMITS = 8760;
const SCHEDULES: Record<string, Schedule> = {
  "each changes a row": { submits: SUBMITS, firstRows: 1666, rowsOf: (step) => [step % 1666] },
  "each adds a row": { submits: SUBMITS, firstRows: 2, rowsOf: (step) => [step] },
};

export async function year(rig: Rig): Promise<TableRow[]> {
  const tableRows: TableRow[] = [];
  for (const [name, schedule] of Object.entries(SCHEDULES)) {
    const hourly = new HourlyRun(
      rig.folder(),
      range(schedule.firstRows).map((n) => `first${n}`),
    );
    await hourly.follow(schedule);
    const once = new HourlyRun(rig.folder(), hourly.versions);
    await once.submit(1);
    const tasks = hourly.versions.length * 3 + 1;
    for (const { folder } of [hourly, once]) {
      await rig.flow(folder, ["submit", "bench.yaml", "--json"]);
      const { jobs } = JSON.parse(readFileSync(join(folder, "stdout"), "utf8")) as SubmitResult;
      expectEqual("jobs to submit", jobs, []);
      expectEqual("states", await rig.counts(folder), { done: tasks });
    }
    const { nextStep, compactedUpTo } = new RunHistory(new RunPaths(hourly.folder, "bench"));
    expectEqual("steps", nextStep - 1, SUBMITS);
    expectEqual("steps since the compaction", SUBMITS - compactedUpTo, COMPACTION.afterSteps - 1);
    const what = `${show.count(tasks, "task")} after ${show.count(SUBMITS)} submits; ${name}`;
    for (const [command, work] of [
      ["status", `\`flow status\` of ${what}`],
      ["submit", "Submit them again, with nothing to do"],
    ] as const) {
      const [afterYear, afterOne] = await medianRuns(
        9,
        () => rig.flow(hourly.folder, [command, "bench.yaml"]),
        () => rig.flow(once.folder, [command, "bench.yaml"]),
      );
      tableRows.push(compare(work, afterYear, afterOne));
    }
  }
  return tableRows;
}

function compare(work: string, afterYear: Timing, afterOne: Timing): TableRow {
  const [time, memory] = [afterYear.seconds / afterOne.seconds, afterYear.peakMb / afterOne.peakMb];
  return {
    work,
    flow:
      `${show.time(afterYear)}, ${show.memory(afterYear)}: ` +
      `**${show.times(time)}** the time, **${show.times(memory)}** the memory`,
    beside: `Submitted once: ${show.time(afterOne)}, ${show.memory(afterOne)}`,
  };
}
