// The examples under workflows/, run as they are.
import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { conform, generic, type Project, queued, repository } from "./rig/index.js";
import { flowProcesses, lacks } from "./rig/machine.js";

function checkOut(p: Project) {
  const filter = (path: string) => !/\/workflows\/(results|\.flow)$/.test(path);
  cpSync(join(repository, "workflows"), p.dir, { recursive: true, filter });
}

function lines(p: Project, name: string) {
  return p.read(name).split("\n").slice(0, -1);
}

conform("hello.yaml greets everyone, and then only the newcomer", async (p) => {
  checkOut(p);
  expect((await p.trySubmit("hello.yaml", "--wait")).exitCode).toBe(0);
  expect(p.read("results/hello/all.txt")).toBe("Hello, Ada!\nHello, Grace!\nHello, Alan!\n");

  expect(queued(await p.submit("hello.yaml", "--set", "who=Ada,Grace,Alan,Edsger"))).toEqual([
    "collect",
    "greet[Edsger]",
  ]);
  expect((await p.wait("hello.yaml")).counts).toEqual({ done: 6 });
});

generic(
  "variants.yaml finds the variants that were planted",
  { unless: lacks("bwa", "samtools", "bcftools") },
  async (p) => {
    checkOut(p);
    await p.submit("variants.yaml");
    if (p.scheduler !== "local") expect(flowProcesses(p)).toEqual([]);
    expect((await p.wait("variants.yaml")).counts).toEqual({ done: 24 });
    const planted = lines(p, "variants/planted.tsv").slice(1);
    expect(planted).toHaveLength(7);
    expect(lines(p, "results/variants/found.tsv").sort()).toEqual(planted.sort());
  },
);

generic("photogrammetry.yaml handles every photo exactly once in each stage", async (p) => {
  checkOut(p);
  await p.submit("photogrammetry.yaml");
  expect((await p.wait("photogrammetry.yaml")).counts).toEqual({ done: 15 });
  const stages = { features: [40, 10], matches: [20, 20, 10], depth: [12, 12, 12, 12, 2] };
  for (const [stage, sizes] of Object.entries(stages)) {
    const folder = `results/photogrammetry/${stage}`;
    const blocks = readdirSync(p.path(folder))
      .sort()
      .map((name) => lines(p, `${folder}/${name}`));
    expect(blocks.map((block) => block.length)).toEqual(sizes);
    expect(blocks.flat()).toEqual(lines(p, "photogrammetry/photos.txt"));
  }
});

generic(
  "regression.yaml fails the runs that log an error, and reruns them with waves",
  { unless: lacks("iverilog") },
  async (p) => {
    checkOut(p);
    await p.submit("regression.yaml");
    const { tasks } = await p.wait("regression.yaml");
    const summary = [
      "narrow add: 3 done",
      "narrow shift: 2 done",
      "narrow xor: 1 done",
      "wide add: 3 done",
      "wide shift: 2 failed",
      "wide xor: 1 done",
    ];
    expect(lines(p, "results/regression/summary.txt")).toEqual(summary);
    const failures = tasks.filter((task) => task.state === "failed");
    const logged = { reason: "pattern", exitCode: 0, detail: expect.stringContaining("ERROR at") };
    expect(failures).toMatchObject([logged, logged]);

    const again = await p.resubmit("regression.yaml", "--set", "waves=1");
    expect(queued(again)).toEqual([...failures.map(({ id }) => id).sort(), "summary"]);
    await p.wait("regression.yaml");
    const waves = readdirSync(p.path("results/regression/wide")).filter((name) =>
      name.endsWith(".vcd"),
    );
    expect(waves.sort()).toEqual(failures.map(({ vars }) => `shift.${vars.seed}.vcd`).sort());
    expect(lines(p, "results/regression/summary.txt")).toEqual(summary);
  },
);
