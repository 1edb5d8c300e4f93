import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SCHEDULERS } from "../../src/pipeline/model.js";
import { detectScheduler, openScheduler, traitsOf } from "../../src/schedulers/registry.js";
import { context } from "./replay.js";

/** An environment whose PATH holds only these stand-ins, each a line of sh. */
function installed(programs: Record<string, string>) {
  const folder = mkdtempSync(join(tmpdir(), "flow-path-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, line] of Object.entries(programs)) {
    writeFileSync(join(folder, name), `#!/bin/sh\n${line}\n`, { mode: 0o755 });
  }
  return { PATH: folder };
}

const slurm = { sbatch: "", scontrol: "echo 'Slurmctld(primary) at head is UP'" };
const silentSlurm = { sbatch: "", scontrol: "echo 'Slurmctld(primary) at head is DOWN'" };
const slurmQsub = { qsub: "echo Unknown option: version >&2; exit 2", qstat: "" };
const slurmBsub = { bsub: "", lsid: "echo Slurm 24.11.5, Feb 1 2025" };
const sge = { qsub: `echo 'qsub: invalid option argument "--version"' >&2; exit 2`, qconf: "" };
const pbs = { qsub: "echo pbs_version = 2022.1.3", qstat: "echo pbs_version = 2022.1.3" };
const torque = { qsub: "echo Version: 6.1.3 >&2", qstat: "echo Version: 6.1.3 >&2" };

test.each([
  ["local", { hadoop: "", yarn: "" }],
  ["slurm", slurm],
  ["slurm", { ...slurm, ...torque }],
  ["slurm", { ...slurm, ...slurmQsub, ...slurmBsub }],
  ["sge", { ...silentSlurm, ...sge, qstat: "" }],
  ["lsf", { bsub: "", lsid: "" }],
  ["pbs", pbs],
  ["pbs", { ...silentSlurm, ...pbs, qconf: "" }],
])("%s is chosen", async (name, programs) => {
  expect(await detectScheduler(installed(programs))).toBe(name);
});

test.each([
  ["Grid Engine", sge],
  ["PBS", pbs],
])("Slurm and %s must be chosen between, if both answer", async (title, other) => {
  await expect(detectScheduler(installed({ ...slurm, ...other }))).rejects.toMatchObject({
    exitCode: 2,
    message: `more than one scheduler answers here: Slurm and ${title}`,
  });
});

test("one that is silent never means running on the login node", async () => {
  await expect(detectScheduler(installed({ ...silentSlurm, ...slurmQsub }))).rejects.toMatchObject({
    exitCode: 3,
    message: [
      "Slurm is installed but does not answer",
      "  $ scontrol ping",
      "  Slurmctld(primary) at head is DOWN",
      "To run on this machine, pass --scheduler local.",
    ].join("\n"),
  });
});

test("a silent PBS is not taken for Grid Engine", async () => {
  const env = installed({ ...pbs, qstat: "echo Connection refused >&2; exit 255" });
  await expect(detectScheduler(env)).rejects.toThrow(/^PBS is installed but does not answer\n/);
});

async function limitsOf(name, env) {
  return (await openScheduler(name, context({}, { env }))).limits();
}

test.each([torque, { ...torque, qstat: `${torque.qstat}; exit 1` }])(
  "Torque is refused by name",
  async (programs) => {
    const env = installed(programs);
    const refusal = {
      exitCode: 2,
      message: `${env.PATH}/qstat belongs to Torque 6.1.3, which flow does not support`,
    };
    await expect(detectScheduler(env)).rejects.toMatchObject(refusal);
    await expect(limitsOf("pbs", env)).rejects.toMatchObject(refusal);
  },
);

test.each([pbs, torque])("PBS's qsub is refused when asked for as sge", async (programs) => {
  const env = { PATH: `${installed(programs).PATH}:${installed(sge).PATH}` };
  await expect(limitsOf("sge", env)).rejects.toThrow("qsub belongs to PBS or Torque");
});

test.each([{ ...sge, qstat: "exit 1" }, slurmQsub])(
  "another qstat is refused when asked for as pbs",
  async (programs) => {
    await expect(limitsOf("pbs", installed(programs))).rejects.toThrow(
      "qstat does not belong to PBS Professional or OpenPBS",
    );
  },
);

function readProjectFile(path) {
  return readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
}

test("the site file can choose each scheduler, and has a section for it", () => {
  const { properties } = JSON.parse(readProjectFile("schemas/site.schema.json"));
  expect(properties.scheduler.enum).toEqual(SCHEDULERS);
  expect(Object.keys(properties)).toEqual(expect.arrayContaining([...SCHEDULERS]));
});

test.each(SCHEDULERS)("%s opens, with a job key if it takes raw arguments", async (name) => {
  const scheduler = await openScheduler(name, context({}));
  const { definitions } = JSON.parse(readProjectFile("schemas/pipeline.schema.json"));
  expect(scheduler.name).toBe(name);
  expect(name in definitions.job.properties).toBe(scheduler.takes === "submissions");
  expect(traitsOf(name).onThisMachine).toBe(name === "local");
});

test("a scheduler that only a later release has is refused by name", async () => {
  await expect(openScheduler("flux", context({}))).rejects.toMatchObject({
    exitCode: 2,
    message: 'this release of flow has no scheduler "flux"',
  });
});
