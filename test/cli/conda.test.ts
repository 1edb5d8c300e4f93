// `conda`, with a TEST DOUBLE for micromamba. test/conformance/rnaseq.test.ts uses the real one.
import { chmodSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { printed, project } from "./project.js";

/** It "installs" a program that prints the environment file. */
const MICROMAMBA = `#!/bin/bash
file=$3 folder=$5
echo built >>"$HOME/work/builds"
mkdir -p "$folder"/{bin,conda-meta,etc/conda/activate.d}
if grep -q nonsense "$file"; then echo "nonsense does not exist" >&2; exit 1; fi
while [[ -e $HOME/work/slow ]]; do sleep 0.1; done
printf '#!/bin/sh\\necho %s "$MODE"\\n' "$(cat "$file")" >"$folder/bin/tool"
chmod +x "$folder/bin/tool"
echo 'false; export MODE=active$NEVER_SET' >"$folder/etc/conda/activate.d/tool.sh"
echo {} >"$folder/conda-meta/my-tool-1.2-h0_0.json"
`;

function withConda(environment) {
  const p = project({
    "env.yaml": environment,
    "pipeline.yaml": `jobs:
      a: { conda: env.yaml, setup: 'tool > setup.txt', outputs: a.txt, run: 'tool > a.txt' }
      b: { run: 'command -v tool > b.txt || true' }`,
  });
  const home = p.options.env.HOME;
  writeFileSync(join(home, "bin/micromamba"), MICROMAMBA);
  chmodSync(join(home, "bin/micromamba"), 0o755);
  const environments = () =>
    readdirSync(join(home, ".cache/flow/conda")).filter((name) => name !== "lock");
  return { ...p, environments, builds: () => p.read("builds").split("\n").length - 1 };
}

test("an environment is built once, is active for its job alone, and outdates it when edited", async () => {
  const p = withConda("one");
  expect((await p.flow("submit", "--dry-run")).exitCode).toBe(0);
  expect(() => p.builds()).toThrow("ENOENT");
  expect((await p.flow("submit", "--wait")).stderr).toContain("Building the conda environment");
  expect(["setup", "a", "b"].map((name) => p.read(`${name}.txt`))).toEqual([
    "one active\n",
    "one active\n",
    "",
  ]);

  p.write("env.yaml", "two");
  expect((await p.json("why", "a.txt")).run.packages).toEqual(["my-tool=1.2=h0_0"]);
  expect((await p.flow("report", "--format", "methods")).stdout).toContain("my-tool=1.2=h0_0");
  const { tasks } = await p.json("submit", "--dry-run");
  expect(tasks.map(({ id, why }) => `${id}: ${why}`)).toEqual(["a: conda changed"]);
  expect((await p.bash("echo tool | flow shell a")).stdout).toContain("two active");
  await p.flow("submit", "--wait");
  expect([p.read("a.txt"), p.builds()]).toEqual(["two active\n", 2]);
});

test("a build that fails shows the solver's message, leaves nothing and submits nothing", async () => {
  const p = withConda("nonsense");
  const { exitCode, stderr } = await p.flow("submit");
  expect(exitCode).toBe(2);
  expect(stderr).toMatch(/pipeline.yaml:2:\d+ could not build .*nonsense does not exist/s);
  expect(p.environments()).toEqual([]);
  expect((await p.json("status")).counts).toEqual({ new: 2 });
});

test("an interrupted build is made again, and two submits at once build once", async () => {
  const p = withConda("one");
  p.write("slow", "");
  const interrupted = p.start("submit");
  await expect.poll(() => p.builds(), { timeout: 60_000 }).toBe(1);
  interrupted.kill("SIGINT");
  expect((await interrupted).exitCode).toBe(130);
  expect(p.environments()).toEqual([]);

  p.write("other/env.yaml", "one");
  p.write("other/pipeline.yaml", p.read("pipeline.yaml"));
  const first = p.start("submit", "--wait");
  await printed(first.stderr, "Building");
  const second = p.start("submit", "other/pipeline.yaml", "--wait");
  await printed(second.stderr, "Waiting for another flow");
  await p.bash("rm slow");
  expect([(await first).exitCode, (await second).exitCode, p.builds()]).toEqual([0, 0, 2]);
  expect(p.read("other/a.txt")).toBe("one active\n");
});
