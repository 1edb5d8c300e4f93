// What the scheduler modules tell the engine, asked of the real schedulers without a pipeline.
import { expect } from "vitest";
import { stockSite } from "../../src/pipeline/site.js";
import { openScheduler } from "../../src/schedulers/registry.js";
import { on, type Project, states, until } from "./rig/index.js";
import { disown, drained, endRescheduled, notRoot, runAs, shell } from "./rig/machine.js";

function open(p: Project, user: string, runId = "none") {
  const folders = { workdir: p.dir, stateFolder: p.path(".flow/pipeline") };
  return openScheduler(p.scheduler, { site: stockSite(), env: p.env, user, runId, ...folders });
}

const holds = {
  slurm: { user: ["scontrol", "uhold"], administrator: ["scontrol", "hold"] },
  sge: { user: ["qhold"], administrator: ["qhold", "-h", "o"] },
};

for (const name of ["slurm", "sge"] as const) {
  on(
    name,
    "a hold is told from a dependency, and a colleague's cancel is refused",
    { unless: notRoot },
    async (p) => {
      await disown(p, "bin");
      p.pipeline(
        "jobs: { a: { run: work }, b: { needs: a, run: work }, c: { needs: b, run: work } }",
      );
      p.hold("a");
      const id = (await p.submit()).submissions[1]!.schedulerId!;
      const scheduler = await open(p, "bin", JSON.parse(p.read(".flow/pipeline/run.json")).id);
      const heldJobs = async () => (await scheduler.query([])).entries.filter(({ hold }) => hold);
      const run = ([program, ...words]: string[]) => shell(p, program!, ...words);

      await run([...holds[name].user, id]);
      p.release();
      const byUser = await until("the hold", async () => (await heldJobs())[0], 500);
      expect(byUser).toMatchObject({ id, hold: { by: "user" } });
      await run([...holds[name].administrator, id]);
      const byAdministrator = await heldJobs();
      expect(byAdministrator).toMatchObject([{ id, hold: { by: "administrator" } }]);

      const cancel = name === "slurm" ? "scancel" : "qdel";
      const asColleague = `PATH='${p.cluster.env.PATH ?? process.env.PATH}' ${runAs("sys").join(" ")}`;
      p.stub(cancel, `${asColleague} ${cancel} "$@"`);
      await expect(scheduler.cancel([{ token: "", id, size: 1 }])).rejects.toMatchObject({
        kind: "refused",
      });

      for (const { hold } of [byUser, ...byAdministrator])
        await run(hold!.releaseCommand.split(" "));
      expect((await p.wait()).counts).toEqual({ done: 3 });
    },
  );
}

on(
  "slurm",
  "a user that squeue cannot look up has an unknown queue, not an empty one",
  async (p) => {
    await expect((await open(p, "no-such-user")).query([])).rejects.toMatchObject({
      kind: "unreachable",
      message: expect.stringContaining("Invalid user"),
    });
  },
);

on(
  "sge",
  "a task that an administrator reschedules is lost, and so is retried",
  { unless: notRoot },
  async (p) => {
    p.pipeline("jobs: { a: { retry: { times: 1, for: [lost] }, run: work } }");
    p.hold("a");
    const [{ schedulerId }] = (await p.submit()).submissions;
    await p.untilStarted("a");
    // Rescheduled while the qmaster still has it in transfer, a job is never stopped on its node.
    const isRunning = new RegExp(`^ *${schedulerId} .* r +\\d`, "m");
    await until("the qmaster to see it run", async () =>
      isRunning.test((await shell(p, "qstat", "-u", "*")).stdout),
    );
    await shell(p, "qalter", "-h", "u", schedulerId!);
    await shell(p, "qmod", "-f", "-rj", schedulerId!);
    await until("the node to forget it", () => endRescheduled(p, schedulerId!));
    await shell(p, "qrls", schedulerId!);
    await until("the retry", () => p.trace.started.length === 2);
    p.release();
    await drained(p);
    expect([states(await p.status()), p.trace.ended]).toEqual([{ a: "done" }, ["a"]]);
  },
);
