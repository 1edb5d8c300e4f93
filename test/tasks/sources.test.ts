// Empty lists, rows that a join cannot match, and random numbers.
import { describe, expect, test } from "vitest";
import { refusalOf } from "../pipeline/helpers.js";
import { byId, expandText, waitsIn } from "./expanding.js";

const valuesOf = (tasks) => Object.values(byId(tasks, "j", (job, n) => job.taskIndex.value(n, 0)));

test("a list written [] gives no tasks, nor does what comes from it", async () => {
  const text = `vars: { x: [], f: { glob: "\${x}/*" }, b: { total: "\${all_f}", size: 2 } }
jobs:
  first: { run: x }
  j: { needs: first, each: [x, f, b], run: x }
  last: { needs: j, run: x }
`;
  expect(waitsIn(await expandText(text))).toEqual({ first: [], last: ["first"] });
  const set = await expandText(text, { set: { x: "d" }, files: { "d/1": "" } });
  expect(valuesOf(set)).toEqual(["d"]);
});

describe("unmatched", () => {
  const joined = (keys, sheet = "sample,lane\nS1,1\nS4,1\n") =>
    expandText(
      `vars:\n  sample: [S1, S2, S3]\n  units: { sheet: u.csv, ${keys} }
jobs: { j: { each: sample, run: x }, m: { run: x } }`,
      { files: { "u.csv": sheet } },
    );
  const MISMATCH =
    '"units" has no row for sample "S2", "S3", and has sample "S4", which the table that it joins lacks';

  test("rows are refused, kept, or dropped", async () => {
    expect(await refusalOf(joined("join: sample"))).toEqual([`p.yaml:3:3 ${MISMATCH}`]);
    const results = await Promise.all(
      ["keep", "drop"].map((word) => joined(`join: sample, unmatched: ${word}`)),
    );
    expect(results.map((tasks) => valuesOf(tasks).join())).toEqual(["S1,S2,S3,S4", "S1"]);
    expect(results.flatMap(({ warnings }) => warnings)).toEqual([]);
  });

  test("error passes only a sheet that matches", async () => {
    const keys = "join: sample, unmatched: error";
    expect(await refusalOf(joined(keys))).toEqual([`p.yaml:3:3 ${MISMATCH}`]);
    expect(valuesOf(await joined(keys, "sample,lane\nS3,1\nS2,1\nS1,1\nS1,2\n"))).toHaveLength(3);
  });

  test.each([
    ["unmatched: keep", "unmatched goes only with join"],
    ["join: sample, unmatched: dorp", 'keep, drop or error, not "dorp"; did you mean "drop"?'],
    ["join: sample, unmatched: drop, after: m", "unmatched: drop does not go with after"],
    ["join: sample, unmatched: drop", '"units" matches no row'],
  ])("%s is refused", async (keys, message) => {
    const errors = await refusalOf(joined(keys, "sample,lane\nS9,1\n"));
    expect(errors).toEqual([expect.stringContaining(message)]);
  });
});

describe("random numbers", () => {
  const draw = async (keys, options = {}) =>
    valuesOf(
      await expandText(`vars: { lr: { ${keys} } }\njobs: { j: { each: lr, run: x } }`, options),
    );
  const LOG = "random: 3, from: 1e-5, to: 1e-2, scale: log";

  test("follow from the run's salt, and a larger count keeps the earlier ones", async () => {
    // Stored runs have these in their task ids, so they must never change.
    expect(await draw(LOG)).toMatchInlineSnapshot(`
      [
        "0.000857658",
        "0.0000210665",
        "0.000427166",
      ]
    `);
    expect((await draw(LOG, { set: { lr: "30" } })).slice(0, 3)).toEqual(await draw(LOG));
    expect(await draw(LOG, { salt: "other" })).not.toEqual(await draw(LOG));
  });

  test.each([
    ["from: 1e-5, to: 1e-2, scale: log", 1e-5, 1e-2, 10 ** -3.5],
    ["from: -1, to: 3", -1, 3, 1],
    ["from: 0.999999, to: 0.9999999, scale: linear", 0.999999, 0.9999999, 0.99999945],
  ])("%s are distinct and evenly spread", async (keys, from, to, middle) => {
    const numbers = (await draw(`random: 2000, ${keys}`)).map(Number);
    expect(new Set(numbers).size).toBe(2000);
    expect(numbers.filter((number) => !(number >= from && number <= to))).toEqual([]);
    expect(numbers.filter((number) => number < middle).length / 2000).toBeCloseTo(0.5, 1);
  });

  describe("with each", () => {
    const trials = async (trial, each = "trial") => {
      const tasks = await expandText(`
vars:
  lr: { random: 1, each: ${each}, from: 1e-5, to: 1e-2, scale: log }
  decay: { random: 1, each: ${each}, from: 1e-5, to: 1e-2, scale: log }
  trial: ${trial}
  net: [small, large]
jobs: { j: { each: [trial, lr, decay], run: x } }`);
      return Object.keys(byId(tasks, "j", () => true));
    };

    test("every trial gets one pair of its own", async () => {
      const ids = await trials("{ from: 1, to: 3 }");
      // Stored runs depend on these values, so they must never change.
      expect(ids).toMatchInlineSnapshot(`
        [
          "j[1,0.0000205749,0.00990685]",
          "j[2,0.0000934309,0.00535479]",
          "j[3,0.0000205657,0.000941309]",
        ]
      `);
      expect(await trials("[4, 3, 2, 1]")).toEqual([expect.any(String), ...ids.toReversed()]);
      expect(await trials("2")).toEqual([ids[1]]);
      expect(await trials("[{ x: 1, trial: 2 }, { x: 2, trial: 2 }]")).toEqual([ids[1]]);
      expect(await trials("[]")).toEqual([]);
    });

    test("several variables give a draw for each combination, in any order", async () => {
      const ids = await trials("[1, 2, 3]", "[trial, net]");
      expect(ids).toHaveLength(6);
      expect((await trials("[1, 2, 3]", "[net, trial]")).sort()).toEqual(ids.sort());
    });

    test("a variable that is found at run time holds back the draw", async () => {
      const text = `
vars: { part: { lines: parts, after: split }, seed: { random: 2, each: part } }
jobs: { split: { run: x }, j: { each: seed, run: x } }`;
      expect((await expandText(text)).byName.has("j")).toBe(false);
      const tasks = await expandText(text, { files: { parts: "a\nb\n" }, ended: ["split"] });
      expect(waitsIn(tasks)).toEqual({
        split: [],
        ...Object.fromEntries(valuesOf(tasks).map((seed) => [`j[${seed}]`, ["split"]])),
      });
      expect(valuesOf(tasks)).toHaveLength(4);
    });
  });

  test.each([
    ["random: 1, each: trial", 'no variable named "trial"'],
    ["random: 1, each: lr", '"lr" needs "lr", which cannot be known before it'],
    ["from: 1, to: 2, each: x", '"each" does not go with "from"'],
    ["random: 2, from: 1", 'lr has no "to"'],
    ["random: 2, from: 2, to: 1", 'needs "from" below "to"'],
    ["random: 2, from: 0, to: 1, scale: log", 'needs "from" above 0 for a log scale'],
    ["random: 2, from: 1, to: 2, step: 1", '"step" does not go with "random"'],
    ["from: 1, to: 2, scale: log", '"scale" does not go with "from"'],
    ["from: 1e3, to: 2000", 'from must be a number, not "1e3"'],
    ["random: 9, from: 1, to: 1.000000000000001", "has too narrow a range"],
    ["required: true", "required must be a few words that say what to give"],
  ])("%s is refused", async (keys, message) => {
    expect(await refusalOf(draw(keys))).toEqual([expect.stringContaining(message)]);
  });
});
