// What status and the report say of a run under way, on the scheduler double.
import { readdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { history } from "../../src/api/history.js";
import { status } from "../../src/api/status.js";
import { why } from "../../src/api/why.js";
import { schedulers, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

/** A script that runs until the test ends it, or succeeds at once if the test does not hold it. */
const HELD = `'if [[ -e hold ]]; then echo started >&3; read -r code <&3; exit "$code"; fi'`;

/** The double, with more to say of each element than it does by itself. */
function talkative({ entry = (_entry) => ({}), accounting = {}, calls = [] }) {
  return {
    ...schedulers,
    async open(...words) {
      const plain = await schedulers.open(...words);
      return {
        ...plain,
        async query(open) {
          calls.push("query");
          const { entries, used } = await plain.query(open);
          return { entries: entries.map((one) => ({ ...one, ...entry(one) })), used };
        },
        async accounting(ended) {
          calls.push("accounting");
          return ended.map(() => accounting);
        },
      };
    },
  };
}

/** Makes each done task of the first step seem to have taken this long, one after the other. */
function setTimes(workdir: string, seconds: number) {
  const folder = join(workdir, ".flow/p/steps/1/0");
  const claims = readdirSync(folder).filter((name) => name.includes(".claim."));
  for (const [nth, name] of claims.entries()) {
    const text = readFileSync(join(folder, name), "utf8")
      .replace(/^start \S+/m, `start ${1e9 + nth * seconds}`)
      .replace(/^end \S+/m, `end ${1e9 + (nth + 1) * seconds}`);
    writeFileSync(join(folder, name), text);
  }
}

const PIPELINE = `
vars: { n: [1, 2, 3, 4, 5, 6] }
jobs:
  a: { each: n, resources: { time: 1h }, ignore: [hold], outputs: "out/\${n}", run: 'touch "out/$n"; ${HELD.slice(1)} }
  b: { needs: a, run: "true" }
`;

test("each task says why it waits or how long it has run, from one query", async () => {
  const { target, run, write, double, latest, workdir } = await queued(PIPELINE);
  run("a", 1);
  setTimes(workdir, 100);
  write("hold", "");
  await double.start(latest("a").elements[1]);
  const calls = [];
  const entry = ({ state, id }) =>
    state === "running"
      ? { node: "n7" }
      : id === latest("b").id
        ? { waiting: { code: "Dependency" }, limitSeconds: 600 }
        : { waiting: { code: "Priority", meaning: "others go first" }, expectedStartAt: 2e9 };
  const found = await status(target, { tasks: true }, talkative({ entry, calls }));
  expect(calls).toEqual(["query"]);
  const [done, running, pending] = found.tasks;
  expect(done).toMatchObject({ state: "done", runSeconds: 100, limitSeconds: 3600, waiting: null });
  expect(running).toMatchObject({ state: "running", node: "n7", runSeconds: expect.any(Number) });
  expect(pending).toMatchObject({
    waiting: { code: "Priority", meaning: "others go first" },
    expectedStartAt: 2e9,
    runSeconds: null,
  });
  expect(found.tasks.at(-1)).toMatchObject({
    waiting: { code: "Dependency", meaning: "waits for a[2] and 4 more" },
    limitSeconds: 600,
  });
  const { task } = await why(target, "a[3]", {}, talkative({ entry }));
  expect(task).toMatchObject({ state: "queued", detail: "Priority: others go first" });
  expect(found.jobs.map(({ waiting }) => waiting?.code)).toEqual(["Priority", undefined]);
  await double.finish(latest("a").elements[1], 0);
});

test("the estimate waits for a basis, and names the jobs that it leaves out", async () => {
  const { target, write, double, latest, workdir } = await queued(PIPELINE);
  const now = () => status(target, {}, schedulers);
  const [first, second, third] = latest("a").elements;
  write("hold", "");
  await double.start(first);
  expect((await now()).estimate).toBeNull();

  await double.finish(first, 0);
  setTimes(workdir, 1000);
  expect((await now()).estimate).toBeNull();

  await double.start(second);
  await double.start(third);
  const { estimate, jobs } = await now();
  expect(jobs[0].took).toEqual({ tasks: 1, medianSeconds: 1000, longestSeconds: 1000 });
  expect(estimate).toMatchObject({ tasks: 1, atOnce: 2, without: ["b"] });
  // Five tasks of 1,000 s are left, two at a time.
  expect(estimate.seconds).toBeGreaterThan(2400);
  expect(estimate.seconds).toBeLessThanOrEqual(2500);
  await double.finish(second, 0);
  await double.finish(third, 0);
});

describe("a task that the scheduler killed outright", () => {
  async function killed() {
    const run = await queued(`jobs:\n  a: { run: ${HELD} }`);
    run.write("hold", "");
    const [element] = run.latest("a").elements;
    await run.double.start(element);
    await run.double.kill(element, "memory");
    return run;
  }

  test("has the run time that accounting gives", async () => {
    const { target } = await killed();
    const provider = talkative({
      accounting: { cause: "memory", runSeconds: 104, peakMemoryMb: 400 },
    });
    const [{ startedAt, endedAt }] = (await history(target, {}, provider)).tasks[0].attempts;
    expect(endedAt - startedAt).toBeCloseTo(104);
    const { tasks, failures } = await status(target, { tasks: true }, provider);
    expect(tasks[0].runSeconds).toBe(104);
    expect(failures).toMatchObject([{ reason: "memory", tasks: ["a"], peakMemoryMb: 400 }]);
  });

  test("ran until its log's last write, where there is no accounting", async () => {
    const { target } = await killed();
    const attempt = async () => (await history(target, {}, schedulers)).tasks[0].attempts[0];
    const { log, startedAt } = await attempt();
    utimesSync(log, startedAt + 70, startedAt + 70);
    expect((await attempt()).endedAt - startedAt).toBeCloseTo(70);
  });
});

test("a failure is not blamed for a job that tolerates it", async () => {
  const { target, drain } = await queued(`
jobs:
  a: { run: exit 1 }
  b: { run: exit 1 }
  both: { needs: [a, b], run: "true" }
  qc: { needs: [{ job: a, when: always }, b], run: "true" }
  plot: { needs: qc, run: "true" }
`);
  await drain();
  const { blockedJobs } = await history(target, {}, schedulers);
  expect(Object.fromEntries(blockedJobs)).toEqual({ a: ["both"], b: ["both", "qc", "plot"] });
});

test("status notes a job whose tasks recorded different versions", async () => {
  const { target, drain, write } = await queued(`
vars: { n: [1] }
jobs:
  a: { each: n, versions: "echo tool; cat v*", run: "true" }
`);
  const notes = async () => (await status(target, {}, schedulers)).notes;
  write("v", "2.7.10\n");
  await drain();
  await submit(target, { set: { n: "1,2" } });
  await drain();
  expect(await notes()).toEqual([]);
  write("v", "2.7.11\n");
  await submit(target, { set: { n: "1,2,3" } });
  await drain();
  expect(await notes()).toEqual([
    "the tasks of a ran with different versions\n  a[1]: 2.7.10\n  a[3]: 2.7.11\n" +
      "To run them all with today's: flow submit --from a",
  ]);
});

test("a path selects the task that makes it, and a folder those that fill it", async () => {
  const { target, workdir } = await queued(PIPELINE);
  const ids = async (...selectors) =>
    (await status(target, { selectors }, schedulers)).tasks.map(({ id }) => id);
  expect(await ids("out/2", join(workdir, "out/4"), "./out//5")).toEqual(["a[2]", "a[4]", "a[5]"]);
  expect(await ids("out/")).toHaveLength(6);
  await expect(ids("out/7")).rejects.toThrow("no task has out/7 among its outputs");
  await expect(ids("")).rejects.toThrow('no job named ""');
  const again = await submit(target, { until: ["out/3"], from: ["out/3"], dryRun: true });
  expect(again.tasks.map(({ id }) => id)).toContain("a[3]");
});

test("a submit says how many core-hours and GPU-hours it asks for", async () => {
  const { target } = await queued(`jobs: { first: { run: "true" } }`);
  target.definition.vars = { n: [1, 2, 3, 4] };
  Object.assign(target.definition.jobs, {
    plain: { each: "n", resources: { cpus: 8, time: "30m" }, run: "true" },
    wide: { resources: { cpus: 4, nodes: 3, gpus: 2, time: "2h" }, run: "true" },
    packed: { each: "n", pack: 2, resources: { time: "1h" }, run: "true" },
    open: { each: "n", run: "true" },
  });
  const { asked } = await submit(target, { dryRun: true });
  expect(asked).toEqual({
    coreHours: expect.closeTo(16 + 24 + 4, 1),
    gpuHours: 12,
    tasksWithoutLimit: 4,
  });
});
