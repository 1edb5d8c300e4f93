// A pipeline queued on the scheduler double, whose elements a test starts by hand. FLOW_TEST_BASH names another bash for them.
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { parse } from "yaml";
import { RunPaths } from "../../src/store/paths.js";
import { followUp, status, submit } from "./api.js";
import { SchedulerDouble } from "./scheduler-double.js";

export const BASH = process.env.FLOW_TEST_BASH ?? "/bin/bash";

export async function queued(
  text,
  { site = { "record-wait": "0s" }, quirks = {}, options = {}, prepare = (_workdir) => {} } = {},
) {
  const workdir = mkdtempSync(join(tmpdir(), "flow-queued-"));
  onTestFinished(() => rmSync(workdir, { recursive: true }));
  const double = new SchedulerDouble({
    maxArray: 1000,
    maxDependencies: 100,
    cap: Infinity,
    ...quirks,
  });
  const target = { workdir, definition: { name: "p", ...parse(text) } };
  const write = (file, content) => writeFileSync(join(workdir, file), content);
  // A follow-up job only waits, while the test takes its step.
  const node = join(workdir, "node-double");
  writeFileSync(node, '#!/bin/bash\necho started >&3; read -r code <&3; exit "$code"\n', {
    mode: 0o755,
  });
  write("flow.site.yaml", JSON.stringify({ ...site, "follow-up": { node } }));
  prepare(workdir);
  await submit(target, options);
  const latest = (job) => double.jobs.findLast((each) => each.job === job);
  const start = ({ wrapper, elements }, number, env = { PATH: process.env.PATH }) => {
    const code = spawnSync(BASH, [...wrapper, String(number)], { env }).status;
    // A wrapper that is killed was out of memory.
    Object.assign(elements[number - 1] ?? {}, {
      state: "ended",
      ok: code === 0,
      cause: code === null ? "memory" : undefined,
    });
    return code;
  };
  const tasks = async () => (await status(target)).tasks;
  return {
    workdir,
    target,
    double,
    latest,
    write,
    read: (file) => readFileSync(join(workdir, file), "utf8"),
    run: (job, element = 1, env = undefined) => start(latest(job), element, env),
    task: async (id) => (await tasks()).find((task) => task.id === id),
    states: async () => Object.fromEntries((await tasks()).map(({ id, state }) => [id, state])),
    /** Runs all that can run, one element at a time. */
    async drain() {
      for (let turns = 0; double.startable.length > 0; turns++) {
        if (turns === 100) throw new Error("the queue does not drain");
        const [element] = double.startable;
        if (element.job.job !== "(follow-up)") {
          start(element.job, element.number);
          continue;
        }
        await double.start(element);
        await followUp(new RunPaths(workdir, "p"), element.job.token, {}).finally(() =>
          double.finish(element, 0),
        );
      }
    },
  };
}
