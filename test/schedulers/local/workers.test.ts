// The real runner with the real wrapper, which goes on from one short task to the next.
import { readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../../cli/project.js";

const ONE_CORE = "scheduler: local\nlocal: { cpus: 1 }\n";

test("tasks that share a wrapper keep their own values, logs and results", async () => {
  const { flow, json, folder } = project({
    "one.yaml": ONE_CORE,
    "p.yaml": `
vars: { i: [1, 2, 3] }
jobs:
  a: { each: i, env: { ONLY_A: a }, run: 'echo "$i $ONLY_A"; cat; test "$i" != 2' }
  b: { each: i, needs: a, run: 'echo "$i \${ONLY_A-none}"; tail -n 1 "$FLOW_UPSTREAM"' }`,
  });
  await flow("submit", "p.yaml", "--site", "one.yaml", "--wait");
  const { tasks } = await json("status", "p.yaml");
  expect(tasks.map(({ state }) => state).join(" ")).toBe("done failed done done blocked done");
  const logs = (await flow("logs", "p.yaml", "a", "b[1]", "b[3]")).stdout.match(/^[\da].*/gm);
  expect(logs).toEqual(["1 a", "2 a", "3 a", "1 none", "a[1]\tdone\t1", "3 none", "a[3]\tdone\t3"]);
  expect(readdirSync(join(folder, ".flow/p/steps/1/0")).join()).not.toContain("upstream");
});

test("what a task leaves running is gone before its wrapper takes the next task", async () => {
  const { flow } = project({
    "one.yaml": ONE_CORE,
    "p.yaml": `
jobs:
  leave: { run: 'set -m; sleep 600 &>/dev/null & echo $! > pid' }
  next:
    needs: leave
    resources: { time: 30s }
    run: |
      ! grep -qv ') Z' "/proc/$(cat pid)/stat"`,
  });
  expect((await flow("submit", "p.yaml", "--site", "one.yaml", "--wait")).exitCode).toBe(0);
});

test("inside an allocation, tasks keep to its cores and share out its GPUs", async () => {
  const { bash, read } = project({
    "wide.yaml": "scheduler: local\nlocal: { cpus: 16 }\n",
    "p.yaml": `
vars: { i: [1, 2, 3] }
jobs:
  gpu:
    each: i
    resources: { gpus: 1, time: 30s }
    run: |
      mkdir "busy.$CUDA_VISIBLE_DEVICES"
      echo "$CUDA_VISIBLE_DEVICES" >> used
      until (($(wc -l < used) >= 2)); do sleep 0.05; done
      rmdir "busy.$CUDA_VISIBLE_DEVICES"
  wide: { resources: { cpus: 4 }, run: 'true' }`,
  });
  const job = "SLURM_JOB_ID=7 SLURM_CPUS_ON_NODE=3 CUDA_VISIBLE_DEVICES=4,6";
  const { exitCode, stderr } = await bash(`${job} flow submit p.yaml --site wide.yaml --wait`);
  expect(stderr).toContain("wide asks for 4 cpus and this machine has 3");
  expect([exitCode, new Set(read("used").trim().split("\n"))]).toEqual([0, new Set(["4", "6"])]);
});

test("a runner of another version is given no tasks, and finishes those that it has", async () => {
  const { flow, folder } = project({
    "one.yaml": ONE_CORE,
    "p.yaml": `
vars: { i: [1] }
jobs: { a: { each: i, run: 'until [[ -e go ]]; do sleep 0.05; done' } }`,
  });
  await flow("submit", "p.yaml", "--site", "one.yaml");
  const file = join(folder, ".flow/p/runner/runner.json");
  writeFileSync(`${file}.new`, readFileSync(file, "utf8").replace(/"version":\d+/, '"version":0'));
  renameSync(`${file}.new`, file);
  const refused = await flow("submit", "p.yaml", "--site", "one.yaml", "--set", "i=1,2");
  writeFileSync(join(folder, "go"), "");
  expect([refused.exitCode, (await flow("wait", "p.yaml")).exitCode]).toEqual([2, 0]);
  expect(refused.stderr).toContain("another release of flow");
});

test("the runner's stamps are those of stat and sha256sum, which take the files that it leaves", async () => {
  const { bash, flow, json, folder } = project({
    "p.yaml": `
vars: { name: [plain, große, large] }
jobs: { a: { each: name, inputs: "\${name}", outputs: "\${name}.out", run: 'cp "$name" "$name.out"' } }`,
  });
  await bash(
    "echo 1 >plain; echo 2 >große; seq 100000 >large; touch -d @1700000000.000000042 plain",
  );
  await flow("submit", "p.yaml", "--scheduler", "local", "--wait");
  const expected = await bash(`for file in {plain,große,large}{,.out}; do
    echo "$(stat -c '%s %.9Y' $file) $(sha256sum $file | cut -c 1-32)@$(stat -c %i:%.3Z $file | tr -d .) $file"; done`);
  const claims = await bash(`cat '${folder}'/.flow/p/steps/1/0/*.claim.1.*`);
  expect(claims.stdout.match(/(?<=^(read|wrote) ).*/gm)).toEqual(
    expected.stdout.trim().split("\n"),
  );
  expect((await json("status", "p.yaml")).counts).toEqual({ done: 3 });
});
