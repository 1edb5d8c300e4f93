// Nodes whose programs differ from this machine's. The programs here are stand-ins.
import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { packScript, wrapperScript } from "../../src/wrapper/script.js";
import { queued } from "../model/queued.js";
import { folderWith } from "../pipeline/helpers.js";

/** Puts the program first on the PATH of the submit, and so of the task. */
function withProgram(name: string, script: string) {
  const folder = folderWith({ [name]: `#!/bin/bash\n${script}\n` });
  chmodSync(join(folder, name), 0o755);
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test("a runtime that has neither --no-eval nor --mount is given neither", async () => {
  withProgram(
    "apptainer",
    `if [[ $2 == --help ]]; then echo 'singularity exec [--bind spec] [--pwd path]'; exit; fi
     shift
     while [[ $1 == --bind || $1 == --pwd ]]; do shift 2; done
     [[ $1 == *old.sif ]] || { echo "unknown flag: $1" >&2; exit 1; }
     exec env -i PATH=/usr/bin:/bin "\${@:2}"`,
  );
  const p = await queued(`
jobs:
  a: { container: old.sif, env: { OWN: '$$(echo run) a,b' }, run: 'echo "$OWN $FLOW_TASK" >got' }`);
  expect(p.run("a")).toBe(0);
  expect(p.read("got")).toBe("$(echo run) a,b a\n");
});

// uutils' stat, which Ubuntu has from 25.10, passes a time through a 64-bit float.
test.each([
  ["1700000000.097019933", "1700000000.097020000"],
  ["1700000000.999999950", "1700000001.000000000"],
])("a task stays done where stat prints the time %s as %s", async (time, printed) => {
  const p = await queued("jobs: { a: { inputs: large, run: 'true' } }", {
    prepare: (workdir) => execFileSync("truncate", ["--size=1G", join(workdir, "large")]),
  });
  const touch = (when) => execFileSync("touch", ["-d", `@${when}`, join(p.workdir, "large")]);
  touch(time);
  withProgram("stat", `PATH=\${PATH#*:} stat "$@" | sed 's/${time}/${printed}/g'`);
  expect(p.run("a")).toBe(0);
  expect(await p.states()).toEqual({ a: "done" });
  touch("1700000002");
  expect(await p.states()).toEqual({ a: "outdated" });
});

test("the wrapper assigns no array in a declare -g, which bash 4.2 would make local", () => {
  expect((wrapperScript() + packScript()).match(/declare -g.*=.*/g)).toBeNull();
});

test("no two files of the wrapper define the same function", () => {
  const names = (wrapperScript() + packScript()).match(/^\w+(?=\(\) )/gm);
  expect(names).toContain("run_attempt");
  expect(names.filter((name, index) => names.indexOf(name) !== index)).toEqual([]);
});
