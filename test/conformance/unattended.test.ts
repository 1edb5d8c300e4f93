// Follow-up jobs that start early for a retry, and those that have to start more than once.
import { expect } from "vitest";
import { conform, ids, on, type Project, range, until } from "./rig/index.js";
import { drained, endRescheduled, shell } from "./rig/machine.js";
import { Shims } from "./rig/shims.js";

function untilEnded(p: Project, ...tasks: string[]) {
  return until(`${tasks} to end`, () => tasks.every((task) => p.trace.ended.includes(task)));
}

conform(
  "tasks that run out of time together are retried together, while a sibling runs",
  { needs: ["early retry"] },
  async (p) => {
    p.pipeline(`
      vars: { n: { from: 1, to: 4 } }
      defaults: { retry: { times: 1, time: 100 } }
      jobs:
        slow: { run: work }
        short: { each: n, resources: { time: 2s }, run: "((FLOW_ATTEMPT > 1)) || sleep 300; work" }
        last: { needs: [slow, { job: short, when: always }], retry: 0, run: work }
    `);
    p.hold("slow");
    await p.submit();
    await untilEnded(p, ...ids("short", range(4)));
    p.release();
    await untilEnded(p, "last");
    await drained(p);
    const { counts, notes } = await p.status();
    expect([counts, notes]).toEqual([{ done: 6 }, []]);
    expect(p.trace.started).toEqual(["last", ...ids("short", range(4)), "slow"]);
  },
);

conform(
  "one kill for memory after another is retried while the same array runs",
  { needs: ["early retry", "memory limit"] },
  async (p) => {
    p.pipeline(`
      vars: { kind: [first, second, slow] }
      jobs:
        a:
          each: kind
          resources: { memory: 100M }
          retry: 1
          run: |
            work
            [[ $kind == slow || $FLOW_ATTEMPT == 2 ]] || dd if=/dev/zero bs=300M count=1 | sleep 300
            touch "$kind.done"
        b: { each: kind, needs: a, run: work }
    `);
    p.hold("a[second]", "a[slow]");
    await p.submit();
    await untilEnded(p, "b[first]");
    p.release("a[second]");
    await untilEnded(p, "b[second]");
    expect(p.has("slow.done")).toBe(false);
    p.release();
    expect((await p.wait()).counts).toEqual({ done: 6 });
    await drained(p);
    const twice = ids("a", ["first", "second"]);
    const once = ids(["a", "b"], ["first", "second", "slow"]);
    expect(p.trace.started).toEqual([...once, ...twice].sort());
  },
);

const FAN_OUT = `
  vars: { part: { lines: parts, after: split } }
  jobs:
    split: { run: "work; seq 2 > parts" }
    handle: { each: part, run: work }
`;

const REQUEUES = {
  slurm: {
    full: "sbatch: error: AssocMaxSubmitJobLimit",
    isWaiting: async (p: Project, id: string) =>
      (await shell(p, "squeue", "-h", "-j", id, "-o", "%T %r")).stdout === "PENDING BeginTime",
    // slurmd refuses a job that starts within the second of its requeue: "Job credential revoked".
    startSoon: (id: string) => ["scontrol", "update", `JobId=${id}`, "StartTime=now+2"],
    preempt: (id: string) => [["scontrol", "requeue", id]],
  },
  sge: {
    full: "Unable to run job: job rejected: only 5 jobs are allowed per user (current job count: 5)",
    isWaiting: async (p: Project, id: string) =>
      new RegExp(`^ *${id} .* Rq `, "m").test((await shell(p, "qstat", "-u", "*")).stdout) &&
      endRescheduled(p, id),
    startSoon: (id: string) => ["qalter", "-a", "202001010000", id],
    preempt: (id: string) => [
      ["qalter", "-a", "203701010000", id],
      ["qmod", "-rj", id],
    ],
  },
};

for (const cluster of ["slurm", "sge"] as const) {
  on(
    cluster,
    "a follow-up waits out a full queue without a core, and survives a requeue",
    async (p) => {
      const { full, isWaiting, startSoon, preempt } = REQUEUES[cluster];
      const type = ([program, ...words]: string[]) => shell(p, program!, ...words);
      const shims = new Shims(p);
      const onSubmit = (script: string) =>
        shims.intercept(`if [[ $command == ${shims.submit} ]]; then ${script}; else real; fi`);
      p.pipeline(FAN_OUT);
      p.hold("split");
      const { submissions } = await p.submit();
      const id = submissions.find(({ job }) => job === "(follow-up)")!.schedulerId!;

      onSubmit(`echo "${full}" >&2; exit 1`);
      p.release();
      await until("the follow-up to be requeued", () => isWaiting(p, id), 1000);
      expect((await p.status()).state).toBe("queued");

      // This time it is stopped in the middle of its submit, with the run's lock held.
      onSubmit("while kill -0 $flow; do sleep 0.2; done; exit 1");
      await type(startSoon(id));
      await until("the follow-up to submit", () => shims.submits > 0);
      for (const command of preempt(id)) await type(command);
      await until("the follow-up to be requeued again", () => isWaiting(p, id), 1000);

      onSubmit("real");
      await type(startSoon(id));
      await untilEnded(p, "handle[1]", "handle[2]");
      await drained(p);
      expect(await p.status()).toMatchObject({ counts: { done: 3 }, notes: [] });
      expect(p.trace.started).toEqual(["handle[1]", "handle[2]", "split"]);
    },
  );
}
