// The files of a source with `after` are all read again when any task of that job runs.
import { expect, test } from "vitest";
import { finished } from "./project.js";

const pipeline = (source: string) => `
vars: { out: parts, sample: [a], part: { ${source}, after: split } }
defaults: { fresh: true }
jobs:
  split:
    each: sample
    outputs: { folder: "parts/\${sample}", log: "logs/\${sample}" }
    run: mkdir "$folder"; echo "$sample" | tee "$log" > "$folder/list"
  use: { each: part, run: "true" }
`;

test.each([
  'glob: "parts/*/*"',
  'glob: "*/*/list"',
  'glob: "./${out}/${sample}/l*"',
  'lines: "${split.folder}/list"',
])("a new row brings back the deleted files of the others: %s", async (source) => {
  const p = await finished(pipeline(source));
  p.remove("parts/a");
  expect(await p.wouldRun()).toEqual([]);
  p.edit("[a]", "[a, b]");
  expect(await p.wouldRun()).toEqual(["split[a]: output parts/a is missing", "split[b]: new"]);
});

test("a deleted output that the source does not read is not made again", async () => {
  const p = await finished(pipeline('glob: "parts/*/*"'));
  p.remove("logs/a");
  p.edit("[a]", "[a, b]");
  expect(await p.wouldRun()).toEqual(["split[b]: new"]);
});
