// A long sheet is stored as its changes, and must come back cell for cell.
import { rmSync, statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { frozenBaseOf, readFrozenPipeline } from "../../src/store/frozen-file.js";
import { RunPaths } from "../../src/store/paths.js";
import { clean, history, submit } from "../model/api.js";
import { dice } from "../model/dice.js";
import { project } from "../reruns/project.js";

async function withSheet() {
  const rows = Array.from({ length: 500 }, (_, n) => [`sample${n}`, `/data/é${n % 7}.fq`]);
  const text = () => `id,file\n${rows.join("\n")}\n`;
  const pipeline = "vars: { s: { sheet: s.csv } }\njobs: { a: { run: 'echo ${all_id[@]}' } }";
  const p = await project(pipeline, { "s.csv": text() });
  const paths = new RunPaths(p.workdir, "p");
  return {
    ...p,
    rows,
    paths,
    size: (step) => statSync(paths.step(step, "pipeline.json")).size,
    storedRows(step) {
      const [[, ids], [, files]] = Object.values(readFrozenPipeline(paths, step).files)[0];
      return ids.map((id, row) => [id, files[row]]);
    },
    submitSheet() {
      p.write("s.csv", text());
      return submit(p.target);
    },
  };
}

test("rows that are changed, added, removed or moved are stored alone", async () => {
  const p = await withSheet();
  const { below, pick } = dice(1);
  const row = () => below(p.rows.length);
  const wholeCopies = [];
  for (let step = 2; step <= 40; step++) {
    pick([
      () => p.rows[row()].splice(1, 1, `new${step}`),
      () => p.rows.splice(row(), 0, [`added${step}`, "x"]),
      () => p.rows.splice(row(), 3),
      () => p.rows.push(...p.rows.splice(below(400), 20)),
    ])();
    await p.submitSheet();
    expect(p.storedRows(step)).toEqual(p.rows);
    if (frozenBaseOf(p.paths, step) === undefined) wholeCopies.push(step);
    else expect(p.size(step)).toBeLessThan(p.size(1) / 4);
  }
  // The changes add up, until a new whole copy is cheaper.
  expect(wholeCopies).toHaveLength(1);
});

test("flow clean keeps the whole copy that the last step needs", async () => {
  const p = await withSheet();
  p.rows[3][0] = "renamed";
  await p.submitSheet();
  await p.drain();
  await clean(p.target);
  const { methods } = await history(p.target, { methods: true });
  expect((await methods.readVariables()).sheets.map(({ rows }) => rows)).toEqual([p.rows]);
});

test("a lost whole copy is named, and the next change stores a new one", async () => {
  const p = await withSheet();
  p.rows.pop();
  await p.submitSheet();
  const base = p.paths.step(1, "pipeline.json");
  writeFileSync(base, '{"pipeline":{},"readings":{}}');
  expect(() => p.storedRows(2)).toThrow(`${base} is damaged: it lacks rows`);
  rmSync(base);
  expect(() => p.storedRows(2)).toThrow(`${base} is damaged: it is missing`);
  p.rows.pop();
  await p.submitSheet();
  expect(p.storedRows(3)).toEqual(p.rows);
});
