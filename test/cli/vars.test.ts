// One copy of a pipeline serves several projects, each with its own vars file.
import { expect, test } from "vitest";
import { project } from "./project.js";

const LAB = {
  "lab/p.yaml": "include: steps.yaml\n",
  "lab/steps.yaml": `vars: { ref: { required: the reference FASTA }, sample: [S0] }
jobs:
  j: { each: sample, run: 'echo "$sample $ref" >> ran.txt' }
`,
};

test("a run remembers its vars file, reads it again, and can be moved", async () => {
  const { bash, write } = project({ ...LAB, "a/my vars.yaml": "ref: hg38\nsample: [S1]\n" });
  const planned = async (command) =>
    JSON.parse((await bash(`${command} --dry-run --json`)).stdout).tasks.map(({ id }) => id);

  const refused = await bash("cd lab && flow validate");
  expect(refused.exitCode).toBe(2);
  expect(refused.stderr).toContain('"ref" needs a value: the reference FASTA');

  const first = await bash("flow submit lab/p.yaml --workdir a --vars 'a/my vars.yaml' --wait");
  expect(first.stdout).toContain("With --vars 'a/my vars.yaml'");
  expect((await bash("cat a/ran.txt")).stdout).toBe("S1 hg38\n");

  write("a/my vars.yaml", "ref: hg38\nsample: [S1, S2]\n");
  await bash("mkdir moved && mv a lab moved");
  expect(await planned("cd moved/a && flow submit")).toEqual(["j[S2]"]);
  expect(await planned("cd moved/a && flow submit --no-vars --set ref=x")).toEqual(["j[S0]"]);

  // A submit that is refused does not change which file is remembered.
  write("moved/a/bad.yaml", "rfe: mm39\n");
  expect((await bash("cd moved/a && flow submit --vars bad.yaml")).exitCode).toBe(2);
  const lost = await bash("cd moved/a && rm 'my vars.yaml' && flow submit");
  expect(lost.stderr).toContain("cannot read my vars.yaml: there is no such file");
  expect(lost.stderr).toContain("Give another with --vars, or use --no-vars.");
  expect((await bash("cd moved/a && flow status")).stdout).toContain("1 of 1 task done");
});

test("another tool's include does not make its file a pipeline", async () => {
  const { bash } = project({
    "p.yaml": "jobs: { j: { run: x } }",
    ".gitlab-ci.yml": "include: [{ local: ci.yml }]\nstages: [test]\n",
  });
  expect((await bash("flow validate")).stdout).toBe("p is valid: 1 job, 1 task\n");
});

test("a project's sheet is pointed out when --workdir was forgotten", async () => {
  const { flow } = project({
    "lab/p.yaml": "vars: { t: { sheet: t.csv } }\njobs: { j: { each: a, run: x } }",
    "t.csv": "a\n1\n",
  });
  const { exitCode, stderr } = await flow("validate", "lab/p.yaml");
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("add --workdir .")]);
  expect((await flow("validate", "lab/p.yaml", "--workdir", ".")).exitCode).toBe(0);
});
