import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { pbs } from "../../../src/schedulers/pbs/pbs.js";
import { quote } from "../../../src/system/quote.js";
import { context, free, submission } from "../replay.js";
import { answer, open } from "./records.js";

/** The words of a job's qsub command that depend on its resources and raw arguments. */
async function requests(fields, site = {}, server = "limits") {
  const { scheduler } = await open({}, site, server);
  scheduler.check(submission(fields));
  const argv = scheduler.command(submission(fields), free);
  const umask = argv.findIndex((word) => word.startsWith("umask="));
  return argv.slice(umask + 1, argv.indexOf("--")).join(" ");
}

test("an array waits for each parent once, as a whole, and has the submitter's umask", async () => {
  const umask = process.umask(0o027);
  onTestFinished(() => void process.umask(umask));
  const { scheduler } = await open();
  const after = [
    { id: "1[].head", kind: "ok" },
    { id: "2[].head", kind: "any", elements: [3] },
    { id: "1[].head", kind: "any" },
  ];
  const argv = scheduler.command(submission({ size: 9, limit: 2 }), { hold: true, after });
  expect(argv.with(argv.indexOf("-c") + 1, "SCRIPT").join(" ")).toBe(
    "qsub -f -N align.r1-1-1 -J 1-9%2 -h -W depend=afterany:1[].head:2[].head" +
      " -r y -j oe -k n -m n -o localhost:/dev/null -W umask=027" +
      " -- /bin/bash -c SCRIPT /lab/.flow/p/logs/a. .log /lab/.flow/p/wrapper.sh 1",
  );
});

test("a single task is an array of one, and a delay is a local time", async () => {
  const { scheduler } = await open();
  vi.useFakeTimers({ now: new Date(2031, 0, 2, 3, 4, 5) });
  onTestFinished(() => void vi.useRealTimers());
  const argv = scheduler.command(submission({ limit: 1 }), { ...free, delaySeconds: 60 });
  expect(argv.slice(4, 8)).toEqual(["-J", "1-2:2", "-a", "203101020305.05"]);
});

test.each([
  [{}, ""],
  [
    { cpus: 4, memoryMb: 0.5, seconds: 360_061 },
    "-l select=1:ncpus=4:mem=1mb -l walltime=100:01:01",
  ],
  [{ nodes: 2 }, "-l select=2 -l place=scatter"],
  [{ nodes: 3, cpus: 8, ranks: 2 }, "-l select=3:ncpus=8:mpiprocs=2:ompthreads=4 -l place=scatter"],
  [{ gpus: { count: 2, type: "a100" } }, "-l select=1:ngpus=2:gpu_model=a100"],
  [{ queue: "small", account: "lab 7", priority: 5000 }, "-q small -A lab 7 -p 1023"],
])("the resources %j", async (resources, expected) => {
  expect(await requests({ resources })).toBe(expected);
});

test("the site file names the resources and the queue for GPUs", async () => {
  const site = { gpuQueue: "gpu", sections: { pbs: { gpu: "cards", "gpu-type": "kind" } } };
  const resources = { gpus: { count: 1, type: "v100" } };
  expect(await requests({ resources }, site, "no-history")).toBe(
    "-l select=1:cards=1:kind=v100 -q gpu",
  );
});

test.each([
  [["-l", "select=model=rome:ncpus=8"], "-l select=2:ncpus=8:model=rome -l place=scatter"],
  [["-lselect=1:ncpus=1+4:ncpus=2"], "-l select=1:ncpus=1+4:ncpus=2 -l place=scatter"],
  [["-l", 'place=excl,fs="a,b"'], '-l select=2:ncpus=4 -l place=scatter:excl -l fs="a,b"'],
  [["-l", "place=pack", "-Vqsmall"], "-l select=2:ncpus=4 -l place=pack -q small -V"],
  [["-p", "-5", "-A", "-N"], "-l select=2:ncpus=4 -l place=scatter -p -5 -A -N"],
])("the raw arguments %j", async (raw, expected) => {
  expect(await requests({ resources: { nodes: 2, cpus: 4 }, raw })).toBe(expected);
});

test("a job's raw arguments come after the site's", async () => {
  const site = { sections: { pbs: { args: ["-l", "select=os=el8:ib=True", "-P", "all"] } } };
  expect(await requests({ raw: ["-l", "select=os=el9", "-P", "mine"] }, site)).toBe(
    "-l select=1:os=el9:ib=True -P all -P mine",
  );
});

test.each([
  [{ raw: ["-J1-5"] }, 'job "align" passes qsub "-J 1-5", which flow must control'],
  [{ raw: ["-W", "umask=0,depend=after:1"] }, "which flow must control"],
  [{ raw: ["-Vh"] }, '"-h", which flow must control'],
  [{ raw: ["-r", "n"] }, "which flow must control"],
  [{ raw: ["place=excl"] }, '"place=excl", which is not a whole option'],
  [{ raw: ["-l"] }, '"-l", which is not a whole option'],
  [{ raw: ["--", "/bin/true"] }, '"--", which is not a whole option'],
  [{ raw: ["-l place=excl"] }, '"-l place=excl" as one word'],
  [{ resources: { queue: "gpu@far" } }, 'names a server in its queue "gpu@far"'],
  [{ resources: { gpus: { count: 1, type: "a:ncpus=9" } } }, "a PBS select statement cannot hold"],
])("%j is refused before anything is sent", async (fields, message) => {
  await expect(requests(fields)).rejects.toMatchObject({
    exitCode: 2,
    message: expect.stringContaining(message),
  });
});

test("GPUs are refused where no host has any, unless the hosts cannot be listed", async () => {
  const job = submission({ resources: { gpus: { count: 1 } } });
  await expect(requests(job, {}, "no-history")).rejects.toThrow("the resource ngpus");
  const { scheduler } = await open({ pbsnodes: { status: 1 } }, {}, "no-history");
  expect(scheduler.command(job, free)).toContain("select=1:ngpus=1");
});

test("a follow-up job takes what places a job, but not its size", async () => {
  const { scheduler } = await open();
  const raw = ["-P", "lab", "-l", "select=4:ncpus=64:model=rome,place=excl,filesystems=home", "-V"];
  expect(scheduler.helperRequest([{ resources: { queue: "small", cpus: 64 }, raw }])).toEqual({
    resources: { queue: "small" },
    raw: ["-P", "lab", "-l", "select=model=rome", "-l", "filesystems=home"],
  });
});

/** A script that ends as the real qsub did. */
function endAs({ stderr, status }) {
  return `printf %s ${quote(stderr)} >&2; exit ${status}`;
}

test.each([
  ["full", endAs(answer("limits", "-J 1-6"))],
  ["refused", endAs(answer("limits", "walltime=02"))],
  ["refused", endAs(answer("no-history", "-q nowhere"))],
  ["unreachable", endAs(answer("faults", "15999 qsub"))],
  ["unreachable", "echo qsub: waiting for the server >&2; kill -KILL $$"],
  ["unreachable", "kill -INT $$"],
])("a failure of the kind %s: %s", async (kind, script) => {
  const workdir = mkdtempSync(join(tmpdir(), "flow-qsub-"));
  onTestFinished(() => rmSync(workdir, { recursive: true }));
  writeFileSync(join(workdir, "qsub"), `#!/bin/bash\n${script}\n`, { mode: 0o755 });
  const scheduler = pbs(context({}, { workdir, env: { PATH: `${workdir}:${process.env.PATH}` } }));
  await expect(scheduler.submit(submission(), free)).rejects.toMatchObject({ kind });
});

test("a qsub that timed out may have made its job", async () => {
  const stderr = "qsub: waiting for the server\ntimed out after 180 s";
  const { scheduler } = await open({ qsub: { status: undefined, stderr } });
  await expect(scheduler.submit(submission(), free)).rejects.toMatchObject({ kind: "unreachable" });
});

test("a PBS that has no limit on running subjobs is named as the cause", async () => {
  const { scheduler } = await open({ qsub: answer("no-history", "-J 1-1") });
  await expect(scheduler.submit(submission({ size: 5, limit: 2 }), free)).rejects.toThrow(
    'job "align" has a "limit", which this version of PBS cannot keep',
  );
});

test("a job that PBS drops because its parent is forgotten is reported as stale", async () => {
  const { scheduler } = await open({
    qsub: answer("no-history", "-N late"),
    "qstat -E": answer("no-history", "-w '2[].head'"),
  });
  const after = [{ id: "0[].head", kind: "any" }];
  await expect(scheduler.submit(submission(), { hold: true, after })).rejects.toMatchObject({
    kind: "stale",
  });
});

test("a parent that is still held needs no such check", async () => {
  const { scheduler, calls } = await open({ qsub: "Charged to lab.\n7[].head.example.org\n" });
  const id = await scheduler.submit(submission(), { hold: true, after: [] });
  await scheduler.submit(submission(), { hold: false, after: [{ id, kind: "any" }] });
  expect([id, calls.length]).toEqual(["7[].head.example.org", 2]);
});
