import { expect, test, vi } from "vitest";
import { status } from "../../src/commands/status.js";
import { queued } from "../model/queued.js";

vi.mock(
  "../../src/schedulers/choose.js",
  async () => (await import("../model/scheduler-double.js")).SchedulerDouble.chooser,
);

test.each([true, false])(
  "members whose pack is killed before their turn use up no retry (accounting: %s)",
  async (accounting) => {
    const p = await queued(
      `
vars: { i: [1, 2, 3] }
jobs: { a: { each: i, pack: 3, retry: 1, run: '[[ $i == 3 || $FLOW_ATTEMPT == 2 ]] || kill -KILL $PPID' } }`,
      { quirks: { accounting } },
    );
    await p.drain();
    expect((await status(p.target)).tasks.map(({ state, attempt }) => `${state} ${attempt}`)).toEqual([
      "done 2",
      "done 2",
      "done 1",
    ]);
  },
);
