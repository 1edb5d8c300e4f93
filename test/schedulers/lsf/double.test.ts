// The dialect against a private instance of the TEST DOUBLE, for what needs a queue in a special state.
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { describe, expect, onTestFinished, test } from "vitest";
import { lsf } from "../../../src/schedulers/lsf/lsf.js";
import type { Submission } from "../../../src/schedulers/scheduler.js";
import { context, folderWith, now, submission } from "./rig.js";

const script = fileURLToPath(new URL("../../clusters/lsf-double.sh", import.meta.url));
const soon = <T>(read: () => T) => expect.poll(read, { timeout: 30_000 });

describe.each(["ibm", "volclava"])("%s", (flavour) => {
  async function start(settings = {}, name = "work") {
    const root = folderWith();
    const control = { env: { FLOW_CLUSTER_DIR: root, LSF_DOUBLE_DIALECT: flavour, ...settings } };
    await execa(script, ["up"], control);
    onTestFinished(async () => void (await execa(script, ["down"], control)));
    const state = join(root, "lsf-double");
    const env = {
      ...process.env,
      LSF_ENVDIR: state,
      PATH: `${state}/bin:${process.env.PATH}`,
      ...settings,
    };
    const workdir = join(root, name);
    mkdirSync(workdir);
    const dialect = lsf({ ...context(env), user: "all", workdir });
    const limits = await dialect.limits();

    /** A submission whose elements run this bash in the work directory. */
    function job(number: number, text: string, changes: Partial<Submission> = {}) {
      const wrapper = join(workdir, `${number}.sh`);
      writeFileSync(wrapper, `cd "\${0%/*}"\n${text}`);
      const output = { folder: workdir, prefix: `${number}.`, suffix: ".log" };
      return submission({
        name: `a.r7-1-${number}`,
        wrapper: [wrapper, "word"],
        output,
        ...changes,
      });
    }
    const queue = async () =>
      (await dialect.query([])).entries.map(
        ({ token, id, state, elements }) => `${token} ${id} ${state} ${elements}`,
      );
    return {
      dialect,
      limits,
      job,
      queue,
      workdir,
      pid: Number(readFileSync(join(state, "pid"), "utf8")),
    };
  }

  test("any work directory will do, and the log holds only the job's output", async () => {
    const { dialect, job, queue, workdir } = await start(
      { BSUB_QUIET: "1" },
      `a b%J%s'"$x\`y\`\\;é\n#BSUB -q no`,
    );
    const id = await dialect.submit(job(1, 'echo "$1 ${LSB_NTRIES-}"; echo err >&2'), {
      hold: true,
      after: [],
    });
    expect(await queue()).toEqual(["r7-1-1 1 held 1,1"]);
    await dialect.release([id, "99"]);
    await soon(queue).toEqual([]);
    expect(readdirSync(workdir).sort()).toEqual(["1.1.log", "1.sh"]);
    expect(readFileSync(join(workdir, "1.1.log"), "utf8")).toBe("word \nerr\n");
  });

  test("a partly forgotten array is still waited for, and a forgotten one is stale", async () => {
    const { dialect, job, queue, workdir } = await start({ LSF_DOUBLE_CLEAN_PERIOD: "0" });
    const slowSecond = "until ((LSB_JOBINDEX != 2)) || [[ -e go ]]; do sleep 0.1; done";
    const id = await dialect.submit(job(1, slowSecond, { size: 3 }), now);
    await soon(queue).toEqual(["r7-1-1 1 running 2,2"]);

    await dialect.submit(job(2, "true"), { hold: false, after: [{ id, kind: "ok" }] });
    await dialect.submit(job(3, "true"), {
      hold: false,
      after: [{ id, kind: "any", elements: [2, 3] }],
    });
    expect((await queue()).sort()).toEqual([
      "r7-1-1 1 running 2,2",
      "r7-1-2 2 pending 1,1",
      "r7-1-3 3 pending 1,1",
    ]);
    const late = (elements?: number[]) =>
      dialect.submit(job(4, "true"), { hold: false, after: [{ id, kind: "any", elements }] });
    await expect(late([1])).rejects.toMatchObject({ kind: "stale" });

    writeFileSync(join(workdir, "go"), "");
    await soon(queue).toEqual([]);
    await expect(late()).rejects.toMatchObject({ kind: "stale" });
  });

  test("the pending threshold is read, and a refusal for it is `full`", async () => {
    const { dialect, limits, job } = await start({ LSF_DOUBLE_MAX_PEND: "5" });
    const held = { hold: true, after: [] };
    await dialect.submit(job(1, "true", { size: 3 }), held);
    expect([limits.maxQueued, (await dialect.query([])).used]).toEqual([5, 3]);
    await expect(dialect.submit(job(2, "true", { size: 3 }), held)).rejects.toMatchObject({
      kind: "full",
    });
  });

  test("a call to a frozen master makes one job, which its name finds", async () => {
    const { dialect, job, queue, pid } = await start({ LSB_API_RECVTIMEOUT: "1" });
    process.kill(pid, "SIGSTOP");
    await expect(dialect.submit(job(1, "true"), { hold: true, after: [] })).rejects.toMatchObject({
      kind: "unreachable",
    });
    process.kill(pid, "SIGCONT");
    await soon(queue).toEqual(["r7-1-1 1 held 1,1"]);
  });

  test("a killed element is told from one that ran out of memory", async () => {
    const { dialect, job, queue, workdir } = await start();
    const text =
      "touch $LSB_JOBINDEX.up; ((LSB_JOBINDEX == 1)) || printf -v x %40000000s; sleep 60; true";
    const sent = {
      token: "r7-1-1",
      size: 2,
      id: await dialect.submit(job(1, text, { size: 2, resources: { memoryMb: 30 } }), now),
    };
    await soon(() => existsSync(join(workdir, "1.up"))).toBe(true);
    await dialect.cancel([{ ...sent, elements: [1] }]);
    await soon(queue).toEqual([]);
    const accounts = await dialect.accounting(
      [1, 2].map((element) => ({ ...sent, element, resources: {}, output: () => "" })),
    );
    expect(accounts.map(({ cause }) => cause)).toEqual(["cancelled", "memory"]);
  });
});
