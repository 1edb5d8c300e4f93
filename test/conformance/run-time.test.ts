// What each scheduler lets flow say of a task that could record no end.
import { expect } from "vitest";
import { conform, until } from "./rig/index.js";

conform(
  "a task that is killed outright has its run time, in the status and the report",
  async (p) => {
    // The task prints nothing, so its log's time would not do. Its parent is the wrapper.
    p.pipeline(`
    jobs:
      killed: { run: sleep 4; kill -KILL $PPID $$ }
  `);
    expect((await p.run()).counts).toEqual({ failed: 1 });
    // Accounting may be some seconds late, and counts in whole seconds.
    await until("the run time", async () => (await p.status("--tasks")).tasks[0].runSeconds >= 3);
    const { stdout } = await p.flow("report", "--format", "junit");
    expect(Number(/<testcase .* time="(.*?)"/.exec(stdout)[1])).toBeGreaterThanOrEqual(3);
  },
);
