// A run that an earlier release accepted goes on under its rules.
import { expect, test } from "vitest";
import { queued } from "../model/queued.js";

test("its follow-up work is not refused, and moves no input", async () => {
  const p = await queued(`
vars:
  part: { lines: parts, after: split }
  none: { glob: "none/*", after: split, optional: true }
jobs:
  split: { run: echo db > parts; echo old > db }
  edit: { each: part, fresh: false, inputs: ["\${part}"], outputs: ["\${part}"], run: echo new >> db }
  idle: { each: none, run: "true" }`);
  // Such a release wrote no format here, and asked for neither of these two keys.
  const frozen = ".flow/p/steps/1/pipeline.json";
  const { format, ...stored } = JSON.parse(p.read(frozen));
  expect(format).toBeDefined();
  delete stored.pipeline.sources[1].optional;
  delete stored.pipeline.jobs[1].fresh;
  p.write(frozen, JSON.stringify(stored));

  await p.drain();
  expect(p.read("db")).toBe("old\nnew\n");
  expect(JSON.parse(p.read(".flow/p/steps/2/pipeline.json")).format).toBeUndefined();
});
