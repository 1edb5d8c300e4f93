import { readdirSync } from "node:fs";
import { expect } from "vitest";
import type { CheckResult } from "../../src/api/doctor.js";
import { conform, on, type Project } from "./rig/index.js";

async function doctor(p: Project, ...args: string[]) {
  const { exitCode, stdout } = await p.flow(
    "doctor",
    "--scheduler",
    p.scheduler,
    "--json",
    ...args,
  );
  const findings: CheckResult[] = JSON.parse(stdout).findings;
  const texts = Object.fromEntries(findings.map(({ name, text }) => [name, text]));
  return { exitCode, texts, faults: findings.filter(({ ok }) => !ok).map(({ name }) => name) };
}

conform(
  "doctor --submit needs no pipeline, sees a job submit another, and leaves nothing",
  { severalNodes: true },
  async (p) => {
    const { exitCode, texts, faults } = await doctor(p, "--submit");
    expect({ exitCode, faults }).toEqual({ exitCode: 0, faults: [] });
    expect(texts).toMatchObject({
      node: `${process.version} at ${process.execPath}`,
      "follow-up": "a job may submit another",
    });
    expect(readdirSync(p.dir)).toEqual([]);
  },
);

on("local", "doctor --submit finds that the site's Node is missing", async (p) => {
  p.site({ "follow-up": { node: "/no/node" } });
  const { exitCode, texts, faults } = await doctor(p, "--submit");
  expect({ exitCode, faults }).toEqual({ exitCode: 1, faults: ["node"] });
  expect(texts.node).toContain("/no/node: No such file or directory");
  expect(texts.node).toMatch(/Set these in \S+site.yaml:\n {2}follow-up:\n {4}node: \/\S*node$/);
  expect(readdirSync(p.dir)).toEqual([]);
});

on("local", "doctor reports a mistake in the site file with its place", async (p) => {
  p.write("flow.site.yaml", "max-queued: many\n");
  const { texts, faults } = await doctor(p, "--site", "flow.site.yaml");
  expect(faults).toEqual(["site file"]);
  expect(texts["site file"]).toContain("flow.site.yaml:1:13");
});

on("slurm", "doctor shows the limits and units that flow read", async (p) => {
  p.site({ "max-time": "3d" });
  expect((await doctor(p)).texts).toMatchObject({
    arrays: "at most 1000 elements",
    memory: "at most 64G a task",
    time: "at most 3d a task",
    resources: "4 cpus, 8G and 1h30m: --ntasks=1 --cpus-per-task=4 --mem=8192M --time=90",
    gpus: "1 GPU: --gres=gpu:1 --partition=gpu",
  });
});

on("sge", "doctor shows the cell's names, and what it lacks is no fault", async (p) => {
  const { texts, faults } = await doctor(p);
  expect(faults).toEqual([]);
  expect(texts.resources).toBe("4 cpus, 8G and 1h30m: -pe smp 4 -l h_rt=5400,mem_free=8192M");
  expect(texts.nodes).toContain("no parallel environment that spans hosts");
});

on("slurm", "doctor --submit shows a refusal, and leaves nothing", async (p) => {
  p.site({ resources: { queue: "nope" } });
  const { texts, faults } = await doctor(p, "--submit");
  expect(faults).toEqual(["job"]);
  expect(texts.job).toContain("invalid partition specified: nope");
  expect(readdirSync(p.dir)).toEqual([]);
});

on("local", "doctor --submit finds a stat that is not coreutils'", async (p) => {
  // A stand-in for BusyBox's, which has neither option.
  const refuses =
    '[[ $* != *--version* && $* != *--printf* ]] || { echo "stat: unrecognized option"; exit 1; }';
  p.stub("stat", `${refuses}; exec /usr/bin/stat "$@"`);
  const { texts, faults } = await doctor(p, "--submit");
  expect(faults).toEqual(["job"]);
  expect(texts.job).toMatch(/^stat on \S+ is not that of coreutils.*\nstat: unrecognized option$/);
});
