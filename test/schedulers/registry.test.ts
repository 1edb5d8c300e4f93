import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { SCHEDULERS } from "../../src/pipeline/scheduler-names.js";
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

const slurm = { sbatch: "", sinfo: "echo batch" };
const silentSlurm = { sbatch: "", sinfo: "echo Unable to contact slurm controller >&2; exit 1" };
const sge = { qsub: "", qconf: "" };
const pbs = { qsub: "echo pbs_version = 2022.1.3" };

test.each([
  ["local", { hadoop: "", yarn: "" }],
  ["slurm", slurm],
  ["slurm", { ...slurm, ...pbs }],
  ["sge", { ...silentSlurm, ...sge }],
  ["lsf", { bsub: "", lsid: "" }],
])("%s is chosen", async (name, programs) => {
  expect(await detectScheduler(installed(programs))).toBe(name);
});

test("two that answer must be chosen between", async () => {
  await expect(detectScheduler(installed({ ...slurm, ...sge }))).rejects.toMatchObject({
    exitCode: 2,
    message: "more than one scheduler answers here: Slurm and Grid Engine",
  });
});

test("one that is silent never means running on the login node", async () => {
  await expect(detectScheduler(installed(silentSlurm))).rejects.toMatchObject({
    exitCode: 3,
    message: [
      "Slurm is installed but does not answer",
      "  $ sinfo --noheader --format=%R",
      "  Unable to contact slurm controller",
      "To run on this machine, pass --scheduler local.",
    ].join("\n"),
  });
});

test.each([pbs, { qsub: "echo Version: 6.1.3 >&2" }])(
  "PBS is refused by name, also when asked for as sge",
  async (qsub) => {
    const env = installed(qsub);
    await expect(detectScheduler(env)).rejects.toThrow("qsub belongs to PBS");
    const both = { PATH: `${env.PATH}:${installed(sge).PATH}` };
    await expect((await openScheduler("sge", context({}, { env: both }))).limits()).rejects.toThrow(
      "belongs to PBS",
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
