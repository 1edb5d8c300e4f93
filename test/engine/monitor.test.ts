// A command that only reads holds no lock, so a submit can begin or end at any point of it.
import { expect, test } from "vitest";
import { describeRun } from "../../src/api/status.js";
import { RunMonitor } from "../../src/engine/monitor.js";
import { schedulers, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const PIPELINE = `
jobs:
  a: { run: 'true' }
  b: { needs: a, run: 'true' }
`;

test.each(["before submit", "after submit", "before release"])(
  "a submit does not look interrupted to a reader that opened the run %s",
  async (moment) => {
    const p = await queued(PIPELINE);
    await p.drain();
    let monitor: RunMonitor | undefined;
    p.double.around = async (point) => {
      if (point !== moment) return;
      monitor ??= await RunMonitor.open(p.target, { pipeline: "current", schedulers });
    };
    await submit(p.target, { from: ["a"] });

    const status = (await describeRun(monitor!)).status();
    expect(status).toMatchObject({ state: "queued", counts: { queued: 2 }, notes: [] });
  },
);
