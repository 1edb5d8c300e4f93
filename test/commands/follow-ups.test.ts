import { expect, test, vi } from "vitest";
import { status } from "../../src/commands/status.js";
import { resubmit } from "../../src/commands/submit.js";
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

test("a pack is made smaller when more time for each member would pass the site's maximum", async () => {
  const p = await queued(
    `
vars: { i: [1, 2, 3, 4] }
jobs: { a: { each: i, pack: 4, retry: 1, resources: { time: 10m }, run: 'false' } }`,
    { quirks: { accounting: true, ceiling: { seconds: 3000 } } },
  );
  await p.double.kill(p.latest("a").elements[0], "cancelled");
  await resubmit(p.target, { time: "20m" });
  expect(p.latest("a")).toMatchObject({ size: 2, resources: { seconds: 2402 } });
});
