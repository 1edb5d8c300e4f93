import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { load } from "../../src/api/load.js";
import { setResource } from "../../src/pipeline/amounts.js";
import { loadPipeline } from "../../src/pipeline/load.js";
import { betterRequest, usageOf } from "../../src/render/report/usage.js";
import { attempt, failed, historyOf, START, task } from "./runs.js";

/** The job of a pipeline that has this line, and what it asks for where `${size}` is 8G. */
async function jobWith(line: string, run = "true") {
  const text = `vars: { size: 8G }\njobs:\n  a:\n    ${line}\n    run: ${run}\n`;
  const { pipeline, problems } = await loadPipeline("p.yaml", text);
  expect(problems).toEqual([]);
  const job = pipeline.jobs[0];
  const request = {};
  for (const [key, [{ literals }]] of Object.entries(job.resources))
    setResource(request, key, literals.join("8G"));
  return { job, request };
}

/**
 * Each further argument is a task: its attempts, which asked for the job's request, or its state.
 */
async function usage(resources: string | string[], ...tasks) {
  const [written, run] = [resources].flat();
  const { job, request } = await jobWith(`resources: { ${written} }`, run);
  const history = historyOf(
    tasks.map((own, i) => {
      if (typeof own === "string") return task(`a[${i}]`, [], { state: own, request });
      const attempts = [own].flat().map((one) => ({ ...one, asked: { ...request, ...one.more } }));
      return task(`a[${i}]`, attempts, { request });
    }),
  );
  return usageOf({ ...history, jobs: [job] })[0];
}

const advice = async (...args) => betterRequest(await usage(...args));
const line = async (...args) => (await advice(...args)).line;

function ran(seconds: number, memoryMb: number | null, cpuSeconds = seconds, changes = {}) {
  return attempt({ endedAt: START + 10 + seconds, used: { cpuSeconds, memoryMb }, ...changes });
}
const killed = (reason: string, seconds: number, memoryMb: number | null) =>
  ran(seconds, memoryMb, 0, { state: "failed", reason });

describe("a better request", () => {
  test("keeps every other key of the job, and gives its ranks no fewer CPUs", async () => {
    const others = 'gpus: "a100:1", ranks: 4, nodes: 2';
    const last = 'queue: "long,short", account: "lab$$7", priority: "-5"';
    const better = await line(
      `cpus: 4, memory: 16G, ${others}, time: 4h, ${last}`,
      ran(100, 800, 1),
    );
    expect(better).toBe(`resources: { cpus: 4, memory: 1G, ${others}, time: 5m, ${last} }`);
    expect((await jobWith(better)).request).toEqual({
      ...{ cpus: 4, memoryMb: 1024, gpus: { type: "a100", count: 1 }, ranks: 4, nodes: 2 },
      ...{ seconds: 300, queue: "long,short", account: "lab$7", priority: -5 },
    });
    expect(await line("ranks: 4, time: 4h", ran(100, null, 1))).toBe(
      "resources: { ranks: 4, time: 5m }",
    );
  });

  test("keeps a value that comes from a variable, and says what it should be", async () => {
    expect(await advice('memory: "${size}", time: 4h', ran(100, 800))).toEqual({
      line: 'resources: { memory: "${size}", time: 5m }',
      remarks: ["memory is ${size}; the largest should be 1G"],
    });
  });

  test.each(["running", "queued", "unknown"])("is not given while a task is %s", async (state) => {
    expect(await advice("memory: 1G, time: 1h", ran(100, 5), state)).toEqual({
      remarks: ["no advice until every task has ended"],
    });
  });

  test.each(["cancelled", "blocked", "new", "outdated", failed()])(
    "lowers nothing unless most tasks are done (%#)",
    async (other) => {
      expect(await advice("cpus: 8, memory: 8G, time: 1h", ran(100, 5), other)).toEqual({
        remarks: ["too few tasks are done to lower anything"],
      });
    },
  );

  test("comes from the tasks that are done if one has a bad input, and says so", async () => {
    const done = Array(5).fill(ran(100, 15));
    expect(
      await advice("memory: 8G", ...done, failed({ used: { cpuSeconds: 0, memoryMb: 0 } })),
    ).toEqual({
      line: "resources: { memory: 128M, time: 5m }",
      remarks: ["from the 5 of 6 tasks that are done"],
    });
    expect(await advice("memory: 8G, time: 1h", ...done, killed("timeout", 3600, 15))).toEqual({
      line: "resources: { memory: 8G, time: 2h }",
      remarks: ["time is a guess, since a task ran out of it"],
    });
  });

  test("says why it leaves memory that was hardly used", async () => {
    expect(await advice("memory: 16G, time: 5m", ran(40, 13))).toEqual({
      remarks: ["too short to measure memory"],
    });
    expect(await advice("memory: 16G, time: 5m", ran(100, null))).toEqual({
      remarks: ["memory was not measured"],
    });
  });

  test.each([
    ["cpus: 8, memory: 16G, time: 4h", "warn: { before: 5m, signal: USR1 }", "time: 10m"],
    ["memory: 16G, time: 2d", "warn: { before: 3h, signal: USR1 }", "time: 4h"],
    ["cpus: 16, ranks: 4, nodes: 2, time: 4h", "retry: 1", "cpus: 16"],
    ["cpus: 4, time: 4h", "pack: 2", "cpus: 1"],
    ['memory: "2 * 8G", time: 4h', "retry: 1", 'memory: "2 * 8G"'],
  ])("validates in place of { %s } beside %s", async (resources, key, expected) => {
    const { job } = await jobWith(`${key}\n    resources: { ${resources} }`);
    const { request } = await jobWith(`resources: { ${resources.replace('"2 * 8G"', "16G")} }`);
    const history = historyOf([task("a", [ran(100, 50, 1, { asked: request })])]);
    const { line } = betterRequest(usageOf({ ...history, jobs: [job] })[0]);
    expect(line).toContain(expected);
    const definition = parse(`name: p\njobs:\n  a:\n    ${key}\n    ${line}\n    run: "true"`);
    expect((await load(definition)).warnings).toEqual([]);
  });

  test("doubles what ran out, and covers the peak with its margin", async () => {
    expect(await line("memory: 4G, time: 2h", killed("memory", 9, null))).toBe(
      "resources: { memory: 8G, time: 2h }",
    );
    expect(await line("memory: 50M", killed("memory", 1, 126))).toBe("resources: { memory: 256M }");
    expect(await line("memory: 4G, time: 2h", killed("timeout", 7200, 9))).toBe(
      "resources: { memory: 4G, time: 4h }",
    );
  });

  test("takes what a retry succeeded with, even if the peak was missed", async () => {
    const retry = ran(100, 20, 100, { attempt: 2, more: { memoryMb: 2048 } });
    expect(await line("memory: 1G, time: 5m", [killed("memory", 9, 20), retry])).toBe(
      "resources: { memory: 2G, time: 5m }",
    );
  });

  test("does not lower memory that accounting may have missed", async () => {
    expect(await line("memory: 4G, time: 5m", ran(20, 3))).toBeUndefined();
    expect(await line("memory: 4G, time: 5m", ran(100, 300), ran(100, 0))).toBeUndefined();
  });

  test("allows more time where it gives fewer CPUs", async () => {
    expect(await line("cpus: 8, time: 30m", ran(1000, null, 1900))).toBe(
      "resources: { cpus: 2, time: 1h }",
    );
  });

  test("leaves the CPUs of a script that uses srun, whose work is not measured", async () => {
    expect(await line(["cpus: 8, time: 5m", "srun solve"], ran(100, null, 0.1))).toBeUndefined();
  });

  test("is not given again once it is pasted", async () => {
    const before = ran(1000, 2400, 2500, { more: { cpus: 8, memoryMb: 16384, seconds: 14400 } });
    const better = "cpus: 3, memory: 3G, time: 1h";
    expect(await line("cpus: 8, memory: 16G, time: 4h", before)).toBe(`resources: { ${better} }`);
    expect(await advice(better, before)).toEqual({ remarks: [] });
  });
});

test("CPU efficiency is the CPU time of all tasks over what they were given", async () => {
  const efficiency = async (...args) => (await usage(...args)).cpuEfficiency;
  expect(await efficiency("cpus: 4", ran(100, 1, 400), ran(300, 1, 0))).toBe(0.25);
  expect(await efficiency("cpus: 4", ran(100, 1, 400), killed("timeout", 300, 1))).toBe(1);
  expect(await efficiency("ranks: 4", ran(100, 1, 1))).toBeNull();
});
