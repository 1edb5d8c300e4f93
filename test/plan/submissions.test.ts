import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { submit } from "../model/api.js";
import { SchedulerDouble } from "../model/scheduler-double.js";

let double: SchedulerDouble;

/** A line for each submission: `#id job×size`, `held`, and its dependencies as `kind:#id`. */
async function submitted(text, quirks = {}) {
  const workdir = mkdtempSync(join(tmpdir(), "flow-plan-"));
  onTestFinished(() => rmSync(workdir, { recursive: true }));
  double = new SchedulerDouble({
    maxArray: 1000,
    maxDependencies: 100,
    cap: Infinity,
    tellsCap: true,
    ...quirks,
  });
  const pipeline = parse(text);
  await submit({ workdir, definition: { name: "p", defaults: { run: "true" }, ...pipeline } });
  const alive = double.jobs.filter((job) => job.elements[0].state !== "ended");
  return alive.map(({ id, job, size, after, limit }) =>
    [
      `#${id} ${job}×${size}${limit ? `%${limit}` : ""}`,
      ...after.map(({ kind, id }) => `${kind}:#${id}`),
    ].join(" "),
  );
}

const samples = (count) => `vars: { s: { from: 1, to: ${count} } }\n`;

test("arrays are split at the limit with partners aligned, and a gather may be cancelled early", async () => {
  expect(
    await submitted(
      `${samples(1500)}jobs: { a: { each: s }, b: { each: s, needs: a }, all: { needs: b } }`,
    ),
  ).toEqual([
    "#0 a×1000",
    "#1 a×500",
    "#2 b×1000 pair:#0",
    "#3 b×500 pair:#1",
    "#4 all×1 ok:#2 ok:#3",
  ]);
});

test("an edge that the partner has too is dropped, and any other ends the pairing", async () => {
  const jobs =
    "index: {}, other: {}, a: { each: s, needs: index }, b: { each: s, needs: [index, a] }, c: { each: s, needs: [a, b] }, d: { each: s, needs: [other, c] }";
  expect((await submitted(`${samples(3)}jobs: { ${jobs} }`)).slice(2)).toEqual([
    "#2 a×3 ok:#0",
    "#3 b×3 pair:#2",
    "#4 c×3 pair:#3",
    "#5 d×3 ok:#1 any:#4",
  ]);
});

test("nothing above an always task may be cancelled early", async () => {
  expect(
    await submitted(
      "jobs: { x: {}, y: {}, z: { needs: [x, y] }, w: { needs: { job: z, when: always } } }",
    ),
  ).toEqual(["#0 x×1", "#1 y×1", "#2 z×1 any:#0 any:#1", "#3 w×1 any:#2"]);
});

test("each part of a job with a limit waits for all the parts before it", async () => {
  expect(
    await submitted(`${samples(6)}jobs: { a: { each: s, limit: 1 } }`, { maxArray: 2 }),
  ).toEqual(["#0 a×2%1", "#1 a×2%1 any:#0", "#2 a×2%1 any:#0 any:#1"]);
});

test("runs of a few builds each wait for their own build", async () => {
  const text =
    "vars: { cfg: [x, y], seed: { from: 1, to: 50 } }\njobs: { build: { each: cfg }, run: { each: [seed, cfg], needs: build }, check: { each: [seed, cfg], needs: run } }";
  expect(await submitted(text)).toEqual([
    "#0 build×1",
    "#1 build×1",
    "#2 run×50 ok:#0",
    "#3 run×50 ok:#1",
    "#4 check×50 pair:#2",
    "#5 check×50 pair:#3",
  ]);
});

test("the samples of a scatter and a gather each get arrays of their own", async () => {
  const jobs = `jobs:
    index: {}
    trim: { each: s }
    call: { each: [s, chrom], needs: [trim, index] }
    merge: { each: s, needs: call }
    joint: { each: chrom, needs: call }`;
  expect(await submitted(`vars: { s: [a, b], chrom: [1, 2, 3] }\n${jobs}`)).toEqual([
    "#0 index×1",
    "#1 trim×1",
    "#2 trim×1",
    "#3 call×3 ok:#1 ok:#0",
    "#4 call×3 ok:#2 ok:#0",
    "#5 merge×1 ok:#3",
    "#6 merge×1 ok:#4",
    "#7 joint×3 any:#3 any:#4",
  ]);
  const many = await submitted(`vars: { s: { from: 1, to: 320 }, chrom: [1, 2, 3] }\n${jobs}`);
  expect(many.filter((line) => line.includes("call"))).toHaveLength(16);
  expect(many.filter((line) => /merge×20 ok|merge×20 any:#\d+$/.test(line))).toHaveLength(16);
});

test("packs of one size pair off, and a serial job goes link by link", async () => {
  expect(
    await submitted(
      `${samples(25)}jobs: { a: { each: s, pack: 10 }, b: { each: s, pack: 10, needs: a } }`,
    ),
  ).toEqual(["#0 a×3", "#1 b×3 pair:#0"]);
  expect(
    await submitted(
      "vars: { s: [a, b], leg: [1, 2, 3] }\njobs: { sim: { each: [s, leg], serial: leg } }",
    ),
  ).toEqual(["#0 sim×2", "#1 sim×2 pair:#0", "#2 sim×2 pair:#1"]);
});

test("relays gather more parents than one argument can name", async () => {
  const lines = await submitted("jobs: { a: {}, b: {}, c: {}, all: { needs: [a, b, c] } }", {
    maxDependencies: 2,
  });
  expect(lines.slice(3)).toEqual([
    "#3 (relay)×1 any:#0 any:#1",
    "#4 (relay)×1 any:#2",
    "#5 all×1 any:#3 any:#4",
  ]);
});

test("a retry that needs another allocation gets a follow-up, which an always task waits for", async () => {
  const text = (retry) =>
    `${samples(3)}jobs: { a: { each: s, retry: ${retry} }, w: { needs: { job: a, when: always } } }`;
  expect(await submitted(text("1"))).toEqual([
    "#0 a×3",
    "#1 (follow-up)×1 any:#0",
    "#2 w×1 any:#0 any:#1",
  ]);
  expect(await submitted(text("{ times: 1, for: [exit] }"))).toEqual(["#0 a×3", "#1 w×1 any:#0"]);
});

test("under a cap, what fits goes in two halves and the next wave waits for the first", async () => {
  expect(await submitted(`${samples(100)}jobs: { a: { each: s } }`, { cap: 21 })).toEqual([
    "#0 a×10",
    "#1 a×10",
    "#2 (follow-up)×1 any:#0",
  ]);
});

test("a cap that cannot be read is learnt from refusals", async () => {
  const lines = await submitted(`${samples(100)}jobs: { a: { each: s } }`, {
    cap: 21,
    tellsCap: false,
  });
  expect(lines.at(-1)).toMatch(/\(follow-up\)×1 any/);
  expect(double.live.length).toBeGreaterThan(10);
});

test("arrays wait for each other only where a limit could be passed", async () => {
  const rows = "vars: { t: [1m, 2m, 3m] }\n";
  const job = (limit) => `jobs: { a: { each: t, limit: ${limit}, resources: { time: "\${t}" } } }`;
  expect(await submitted(rows + job(3))).toEqual(["#0 a×1%3", "#1 a×1%3", "#2 a×1%3"]);
  expect(await submitted(rows + job(2))).toEqual([
    "#0 a×1%2",
    "#1 a×1%2 any:#0",
    "#2 a×1%2 any:#0 any:#1",
  ]);
  expect(await submitted(`${samples(3)}jobs: { a: { each: s, serial: s, limit: 1 } }`)).toEqual([
    "#0 a×1%1",
    "#1 a×1%1 ok:#0",
    "#2 a×1%1 ok:#1",
  ]);
});
