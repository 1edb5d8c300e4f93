import { expect, test } from "vitest";
import { loadPipeline } from "../../src/pipeline/load.js";

test("loads", async () => {
  const { pipeline, problems } = await loadPipeline("p.yaml", "jobs:\n  a: { run: x, needs: b }\n  b: { run: y }\n");
  expect(problems).toEqual([]);
  expect(pipeline.jobs.map((job) => job.name)).toEqual(["a", "b"]);
});
