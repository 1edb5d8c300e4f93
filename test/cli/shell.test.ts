import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { taskScript } from "../../src/index.js";
import { project } from "./project.js";

const PIPELINE = `
vars:
  sample: [a, "b $(touch hacked) 'c"]
  depth: 1
jobs:
  trim:
    each: sample
    outputs: { fq: "trimmed/\${sample}.fq" }
    run: echo "$sample" > "$fq"
  join:
    inputs: { fqs: "\${trim.fq}" }
    outputs: { out: joined.txt }
    fresh: true
    resources: { cpus: 2 }
    env: { MODE: "x y" }
    setup: greet() { echo hello; }
    run: |
      { greet; printf '%s\\n' "\${fqs[@]}" "$depth" "$MODE" "$PWD" "$-"; } >> "$out"
      env | grep -E '^FLOW_(TASK|JOB|ATTEMPT|CPUS|PIPELINE_DIR)=' | sort >> "$out"
      cat "$FLOW_UPSTREAM" >> "$out"
`;

test("the shell and the printed script give a task what a run gave it, and record nothing", async () => {
  const { flow, bash, read, folder } = project({ "p.yaml": PIPELINE });
  expect((await flow("submit", "--set", "depth=7", "--wait")).exitCode).toBe(0);
  const fromRun = read("joined.txt");
  const state = "find .flow/*/steps -type f -not -path '*/local/*' | sort | xargs cksum";
  const before = await bash(state);

  const piped = await bash(
    `echo 'cat "$out" > seen; rm "$out"; run_script; exit 4' | flow shell join`,
  );
  expect(piped).toEqual({ exitCode: 4, stdout: "", stderr: "" });
  expect([read("seen"), read("joined.txt")]).toEqual([fromRun, fromRun]);
  expect(await bash(state)).toEqual(before);

  const alone = await bash(`
    flow shell join --print > task.sh && rm -r .flow p.yaml && mkdir tmp
    work=$PWD; cd /; env -i PATH=/usr/bin:/bin TMPDIR="$work/tmp" bash "$work/task.sh"`);
  expect(alone).toEqual({ exitCode: 0, stdout: "", stderr: "" });
  expect(read("joined.txt")).toBe(fromRun);
  expect(readdirSync(join(folder, "tmp"))).toEqual([]);
  expect(existsSync(join(folder, "hacked"))).toBe(false);
});

test("on a terminal it is a shell that outlives a failed command, before any submit", async () => {
  const { bash, folder } = project({ "p.yaml": PIPELINE });
  const typed = 'false\ngreet\necho "count=${#fqs[@]}"\nexit 3\n';
  const { exitCode, stdout } = await bash(
    `printf '${typed}' | script -qec 'flow shell join' /dev/null`,
  );
  expect(stdout).toContain("note: this task needs trim[a], which is new, and 1 more task not done");
  expect(stdout).toMatch(/\[join\] work.*hello.*count=2/s);
  expect(exitCode).toBe(3);
  expect(existsSync(join(folder, ".flow"))).toBe(false);
});

test("the library gives the script, and a selector must pick one task", async () => {
  const { folder, write, bash, read } = project({ "p.yaml": PIPELINE });
  const file = join(folder, "p.yaml");
  write("task.sh", await taskScript(file, "trim:sample=a"));
  await bash("bash task.sh");
  expect(read("trimmed/a.fq")).toBe("a\n");
  await expect(taskScript(file, "trim")).rejects.toThrow('"trim" selects 2 tasks');
});
