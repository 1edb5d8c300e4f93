import { expect, test } from "vitest";
import { resubmit, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

const samples = (count: number): string =>
  `defaults: { run: "true" }\nvars: { s: { from: 1, to: ${count} } }\n`;

type Options = Parameters<typeof queued>[1];

/** A line for each submission: `job×size%limit`, what one element asks for, and `kind:#parent`. */
function lines({ double }: Awaited<ReturnType<typeof queued>>): string[] {
  return double.jobs.map(({ job, size, limit, resources, after }) => {
    const { cpus, memoryMb, gpus, seconds, queue } = job === "(follow-up)" ? {} : resources;
    return [
      `${job}×${size}${limit ? `%${limit}` : ""}`,
      cpus && `${cpus}cpu`,
      memoryMb && `${memoryMb}M`,
      gpus && `${gpus.count}gpu`,
      seconds && `${seconds}s`,
      queue,
      ...after.map(({ kind, id }) => `${kind}:#${id}`),
    ]
      .filter(Boolean)
      .join(" ");
  });
}

async function planned(count: number, jobs: string, options?: Options): Promise<string[]> {
  return lines(await queued(`${samples(count)}jobs: { ${jobs} }`, options));
}

const SIZED = "each: s, resources: { cpus: 2, memory: 1G, time: 59s }";

test.each([
  ["grace: 30s", "a×20 2cpu 1024M 89s"],
  ["pack: 8", "a×3 2cpu 1024M 480s"],
  ["pack: { tasks: 8 }", "a×3 2cpu 1024M 480s"],
  ["pack: { tasks: 10, parallel: 4 }", "a×2 8cpu 4096M 180s"],
  ["pack: { parallel: 4 }", "a×5 8cpu 4096M 60s"],
  ["pack: { tasks: 512, parallel: 64 }", "a×1 40cpu 20480M 60s"],
  ["pack: { tasks: 10, parallel: 5 }, grace: 30s", "a×2 10cpu 5120M 180s"],
  ["pack: { tasks: 4, parallel: 2 }, limit: 5", "a×5%2 4cpu 2048M 120s"],
  ["pack: { tasks: 10, parallel: 8 }, limit: 3", "a×2%1 6cpu 3072M 240s"],
])("20 tasks with %s ask for %s", async (keys, expected) => {
  expect(await planned(20, `a: { ${SIZED}, ${keys} }`)).toEqual([expected]);
});

test("a packed job is one submission, although its logs fill several folders", async () => {
  const pack = "each: s, pack: { tasks: 4000, parallel: 2 }";
  const p = await queued(`${samples(10_002)}jobs: { a: { ${pack} }, b: { ${pack}, needs: a } }`);
  expect(lines(p)).toEqual(["a×3 2cpu", "b×3 2cpu pair:#0"]);
  expect((await p.task("a[10002]")).schedulerId).toBe("0_3");
});

const NODE = { quirks: { ceiling: { cpus: 16, memoryMb: 8192, gpus: 2, seconds: 3600 } } };

test.each([
  ["cpus: 4", /64 cpus for 16 tasks at once, and the largest node has 16 cpus.*to 4 or less/s],
  ["memory: 1G", /16G of memory for 16 tasks at once, and the largest node has 8G.*to 8 or less/s],
  ["gpus: 1", /16 GPUs for 16 tasks at once.*to 2 or less/s],
  ["cpus: 17", /even one task is too large/],
  ["time: 40m", /needs 1h20m2s, and its queue allows 1h/],
  ["ranks: 2", /"parallel" does not go with "nodes" or "ranks"/],
])("a pack of tasks with %s is refused", async (resources, message) => {
  const job = `a: { each: s, resources: { ${resources} }, pack: { tasks: 32, parallel: 16 } }`;
  const error = await planned(32, `first: {}, ${job}`, NODE).catch((thrown) => thrown);
  const [{ message: text, hint }] = error.problems;
  expect(`${text}\n${hint}`).toMatch(message);
});

test("fewer tasks run at once when each is given more memory", async () => {
  const job = "a: { each: s, resources: { memory: 1G }, pack: { tasks: 8, parallel: 8 } }";
  const p = await queued(`${samples(8)}jobs: { ${job} }`, NODE);
  await p.double.kill(p.latest("a").elements[0], "cancelled");
  await resubmit(p.target, { memory: "3G" });
  expect(lines(p)).toEqual(["a×1 8cpu 8192M", "a×1 2cpu 6144M"]);
});

test.each([
  ["each: s", "a×4 32cpu"],
  ["each: s, resources: { cpus: 5, time: 59s }", "a×17 30cpu 60s"],
  ["each: s, resources: { memory: 10G }", "a×17 6cpu 61440M"],
  ["each: s, resources: { gpus: 1 }", "a×25 4cpu 4gpu"],
  ["each: s, resources: { cpus: 40 }", "a×100 40cpu"],
  ["each: s, resources: { cpus: 2, ranks: 2 }", "a×100 2cpu"],
  ["each: s, limit: 10", "a×10%1 10cpu"],
  ["each: s, pack: 1", "a×100"],
  ["each: s, slurm: [--ntasks=32]", "a×100"],
  ["each: s, slurm: [--exclusive, --constraint=mem]", "a×4 32cpu"],
  ["each: s, pack: 50", "a×2"],
  ["resources: { cpus: 2 }", "a×1 2cpu"],
])("on whole nodes, a job with %s is sent as %s", async (keys, expected) => {
  const site = { "whole-node": { cpus: 32, memory: "64G" } };
  const options = { site, quirks: { ceiling: { gpus: 4 } } } as Options;
  expect(await planned(100, `a: { ${keys} }`, options)).toEqual([expected]);
});

const TRIM = "trim: { each: s, group: g, resources: { cpus: 1, memory: 4G, time: 59s } }";
const align = (keys = ""): string =>
  `align: { each: s, group: g, needs: trim, resources: { cpus: 4, memory: 1G, time: 119s }, ${keys} }`;

test("a unit asks for the most that a member does, and the sum of their times", async () => {
  expect(await planned(6, `${TRIM}, ${align()}`)).toEqual(["g×6 4cpu 4096M 180s"]);
});

test("pack counts units, and whole nodes are filled with them", async () => {
  const packed = `${TRIM}, ${align("pack: { tasks: 4, parallel: 2 }")}`;
  expect(await planned(6, packed)).toEqual(["g×2 8cpu 8192M 360s"]);
  const site = { "whole-node": { cpus: 12 } };
  expect(await planned(6, `${TRIM}, ${align()}`, { site } as Options)).toEqual([
    "g×2 12cpu 12288M 180s",
  ]);
});

test("a gather in the group joins all into one unit, whose branches can run at once", async () => {
  const all = "all: { group: g, needs: align, resources: { time: 59s } }";
  expect(await planned(6, `${TRIM}, ${align()}, ${all}`)).toEqual(["g×1 4cpu 4096M 1140s"]);
  expect(await planned(6, `${TRIM}, ${align("pack: { parallel: 100 }")}, ${all}`)).toEqual([
    "g×1 24cpu 24576M 390s",
  ]);
});

test("a group waits for what any member needs, and other jobs pair off with its units", async () => {
  const jobs = [
    "a: { each: s, group: g }",
    "index: {}",
    "b: { each: s, group: g, needs: [a, index] }",
    "c: { each: s, needs: a }",
    "all: { needs: b }",
  ];
  expect(await planned(5, jobs.join(", "))).toEqual([
    "index×1",
    "g×5 any:#0",
    "c×5 pair:#1",
    "all×1 any:#1",
  ]);
});

test("a group keeps a need that only some of its tasks have through another group", async () => {
  const jobs = [
    "index: {}",
    "a: { each: s, group: g, needs: index }",
    "b: { each: s, group: g, needs: a }",
    "c: { each: s, group: h, needs: index }",
    "d: { each: s, group: h, needs: [a, b, c] }",
  ];
  expect((await planned(3, jobs.join(", "))).at(-1)).toBe("h×3 any:#0 any:#1");
});

test("the links of a serial job in a group share an allocation", async () => {
  const p = await queued(`
vars: { s: [x, y], leg: [1, 2, 3] }
jobs: { sim: { each: [s, leg], serial: leg, group: g, run: 'echo $leg >>$s' } }`);
  expect(lines(p)).toEqual(["g×2"]);
  p.run("g", 2);
  expect(p.read("y")).toBe("1\n2\n3\n");
});

test("a group's retries share one follow-up job, which a task with when: always waits for", async () => {
  const retried = "each: s, group: g, retry: 1";
  const always = "c: { each: s, group: g, needs: { job: b, when: always } }";
  expect(await planned(3, `a: { ${retried} }, b: { ${retried}, needs: a }, ${always}`)).toEqual([
    "g×3",
    "(follow-up)×1 any:#0",
    "g×3 any:#0 any:#1",
  ]);
});

test("under a queue limit, whole units are held back", async () => {
  const jobs = "a: { each: s, group: g }, b: { each: s, group: g, needs: a }";
  const p = await queued(`${samples(7)}jobs: { ${jobs} }`, { quirks: { cap: 5, tellsCap: true } });
  expect(lines(p)).toEqual(["g×2", "g×2", "(follow-up)×1 any:#0"]);
  await p.drain();
  expect(new Set(Object.values(await p.states()))).toEqual(new Set(["done"]));
});

test("members may name one queue between them, but not two", async () => {
  const jobs = (first: string): string =>
    `a: { group: g, resources: { ${first} } }, b: { group: g, needs: a, resources: { queue: long } }`;
  expect(await planned(1, jobs("cpus: 1"))).toEqual(["g×1 1cpu long"]);
  await expect(planned(1, jobs("queue: short"))).rejects.toThrow(
    'the group "g" would need two queues: "short" for a and "long" for b',
  );
});

test("adding, changing or removing pack and group makes nothing outdated", async () => {
  const p = await queued(`${samples(2)}jobs: { a: { each: s }, b: { each: s, needs: a } }`);
  await p.drain();
  for (const keys of [{ group: "g" }, { pack: { tasks: 4, parallel: 2 } }, {}]) {
    p.target.definition.defaults = { run: "true", ...keys };
    expect((await submit(p.target)).tasks).toEqual([]);
  }
});
