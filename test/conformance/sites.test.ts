// A Slurm with rules that real sites have: limits by QOS, a submit filter, a task prolog and
// hidden nodes.
import { expect } from "vitest";
import { parse } from "yaml";
import type { CheckResult } from "../../src/api/doctor.js";
import { flowScript, on, type Project, states, until } from "./rig/index.js";
import { disown, drained, notRoot, runAs, shell } from "./rig/machine.js";
import { ownSlurm } from "./rig/own-slurm.js";

const asRoot = { unless: notRoot, needs: ["own Slurm" as const] };

// The user daemon must name an account and the QOS "open", and may not use --mem. The user
// games must give the nodes and a time, and may have neither an array nor --gres.
const submitFilter = `
  function slurm_job_submit(job, partitions, uid)
    local complaint = uid == 1 and ((job.min_mem_per_node ~= nil and "--mem is not allowed here")
        or (job.account == nil and "name an account")
        or (job.qos ~= "open" and "name a QOS"))
      or uid == 5 and ((job.min_nodes == slurm.NO_VAL and "give the number of nodes")
        or (job.time_limit == slurm.NO_VAL and "give a time")
        or (job.array_inx ~= nil and "arrays are not supported")
        or (job.tres_per_node ~= nil and "--gres and --gpus-per-node are not supported"))
    if not complaint then return slurm.SUCCESS end
    slurm.log_user(complaint)
    return slurm.ERROR
  end
  function slurm_job_modify() return slurm.SUCCESS end
`;

const taskProlog = `
  echo "export OMP_NUM_THREADS=$SLURM_CPUS_ON_NODE"
  echo "export SCRATCH=/scratch/$SLURM_JOB_ID"
  echo "unset XDG_RUNTIME_DIR"
`;

const strict = ownSlurm(["AccountingStorageEnforce=associations,limits,qos", "PrivateData=nodes"], {
  accounting: true,
  submitFilter,
  taskProlog,
});
let prepared: Promise<void> | undefined;

async function addUsersAndQos(p: Project): Promise<void> {
  const add = (words: string) => shell(p, "sacctmgr", "-i", "add", ...words.split(" "));
  await add("qos debug MaxSubmitJobsPerUser=5");
  await add("qos open");
  await add("account lab");
  await add("user bin,daemon,games,sys account=lab qos=normal,open defaultqos=normal");
  const succeeds = (...words: string[]) =>
    shell(p, words[0]!, ...words.slice(1)).catch(() => false);
  await until("the controller to know the QOS", () =>
    succeeds("scontrol", "update", "PartitionName=batch", "QoS=debug"),
  );
  await until("the controller to know the users", () =>
    succeeds(...runAs("sys"), "sbatch", "--test-only", "--wrap=true"),
  );
}

async function serve(p: Project, account: "bin" | "daemon" | "games" | "sys"): Promise<void> {
  await strict.serve(p);
  prepared ??= addUsersAndQos(p);
  await prepared;
  await disown(p, account);
}

on("slurm", "a partition's limit on queued jobs counts only its own jobs", asRoot, async (p) => {
  await serve(p, "bin");
  p.pipeline(`
    vars: { n: { from: 1, to: 30 }, few: [1, 2, 3, 4] }
    jobs:
      first: { run: work }
      wide: { needs: first, each: n, slurm: [-p, gpu], run: work }
      narrow: { needs: first, each: few, run: work }
  `);
  p.hold("first");
  expect(await p.submit()).toMatchObject({ waiting: 0, tasks: { length: 35 } });
  const { stdout } = await p.flow("doctor", "--scheduler", "slurm");
  expect(stdout).toMatch(/FAULT +queued jobs +at most 5 under QOS debug .*; you have 5\n/);
  await p.json("cancel");
  await drained(p);
});

on(
  "slurm",
  "doctor --submit prints the site file lines that a submit filter asks for",
  asRoot,
  async (p) => {
    await serve(p, "daemon");
    const doctor = async () => {
      const { stdout } = await p.flow("doctor", "--scheduler", "slurm", "--submit", "--json");
      return (JSON.parse(stdout).findings as CheckResult[]).filter(({ ok }) => !ok);
    };
    const [fault] = await doctor();
    const [said, lines] = fault!.text.split(`Set these in ${p.env.FLOW_SITE}:\n`);
    expect(said).toContain("name an account");
    expect(parse(lines!)).toEqual({
      resources: { account: "lab" },
      slurm: { memory: "per-cpu", args: ["--qos=open"] },
    });
    p.site(parse(lines!));
    expect(await doctor()).toEqual([]);

    // Without the account and the QOS in the site file, a follow-up job takes them from the one
    // job.
    p.site({ slurm: { memory: "per-cpu" } });
    p.pipeline(`
    vars: { part: { glob: "made", after: a } }
    defaults: { slurm: [--account=lab, --qos=open, --cpus-per-task=3] }
    jobs:
      a: { resources: { memory: 300M }, run: "echo $SLURM_MEM_PER_CPU >made" }
      b: { each: part, run: work }
  `);
    const { submissions } = await p.submit();
    const followUp = submissions.find(({ job }) => job === "(follow-up)")!;
    expect(followUp.argv.filter((word) => /^--(account|qos|cpus|mem)/.test(word))).toEqual([
      "--cpus-per-task=1",
      "--mem-per-cpu=1024M",
      "--account=lab",
      "--qos=open",
    ]);
    await drained(p);
    expect([p.read("made"), p.trace.started]).toEqual(["100\n", ["b[made]"]]);
  },
);

on("slurm", "Slurm is found and used where it hides its nodes", asRoot, async (p) => {
  await serve(p, "sys");
  const [setpriv, ...words] = runAs("sys");
  await expect(shell(p, setpriv!, ...words, "sinfo")).rejects.toThrow(/permission denied/);
  // The other schedulers of the test machine stay out of the detection.
  for (const name of ["qconf", "lsid", "pbsnodes", "qstat"]) p.stub(name, "exit 1");
  p.pipeline("jobs: { a: { run: work } }");
  expect(await p.json("submit")).toMatchObject({ scheduler: "slurm" });
  expect(states(await p.wait())).toEqual({ a: "done" });
});

on(
  "slurm",
  "a task has what the prolog sets, also when a follow-up queued it",
  asRoot,
  async (p) => {
    await serve(p, "sys");
    Object.assign(p.env, {
      OMP_NUM_THREADS: "64",
      SCRATCH: "/login",
      XDG_RUNTIME_DIR: "/run/login",
    });
    p.pipeline(`
    vars: { part: { glob: a.seen, after: a } }
    defaults:
      slurm: [-p, gpu]
      run: echo "$OMP_NUM_THREADS \${SCRATCH/$SLURM_JOB_ID/ID} \${XDG_RUNTIME_DIR-none}" >$FLOW_JOB.seen
    jobs:
      a: { resources: { cpus: 2 } }
      b: { each: part, resources: { cpus: 3 } }
  `);
    await p.submit();
    await drained(p);
    expect([p.read("a.seen"), p.read("b.seen")]).toEqual([
      "2 /scratch/ID none\n",
      "3 /scratch/ID none\n",
    ]);
  },
);

on(
  "slurm",
  "a time limit that an administrator raised is honoured",
  { unless: notRoot },
  async (p) => {
    p.pipeline(`
    jobs:
      first: { run: work }
      slow:
        needs: first
        resources: { time: 2s }
        run: sleep 4; '${process.execPath}' '${flowScript}' time-left >left
  `);
    p.hold("first");
    const id = (await p.submit()).submissions[1]!.schedulerId!;
    await shell(p, "scontrol", "update", `job=${id}`, "TimeLimit=30");
    p.release();
    expect(states(await p.wait())).toEqual({ first: "done", slow: "done" });
    expect(Number(p.read("left"))).toBeGreaterThan(600);
  },
);

on("slurm", "a BASH_ENV file that sets IFS and strict mode breaks no task", async (p) => {
  p.write("strict.sh", "set -euo pipefail; IFS=$'\\n\\t'\n");
  p.env.BASH_ENV = p.path("strict.sh");
  p.pipeline("jobs: { a: { inputs: strict.sh, run: work } }");
  expect(states(await p.run())).toEqual({ a: "done" });
  expect((await p.submit()).tasks).toEqual([]);
});

on("slurm", "doctor --submit fits flow to a site without arrays and --gres", asRoot, async (p) => {
  await serve(p, "games");
  await shell(p, "scontrol", "update", "PartitionName=gpu", "OverSubscribe=EXCLUSIVE");
  const { stdout } = await p.flow("doctor", "--scheduler", "slurm", "--submit", "--json");
  const { text } = (JSON.parse(stdout).findings as CheckResult[]).at(-1)!;
  const fix = parse(text.split(`Set these in ${p.env.FLOW_SITE}:\n`)[1]!);
  expect(fix).toEqual({ "max-array": 1, resources: { time: "1h" }, slurm: { gpus: "none" } });
  p.site(fix);
  p.pipeline(`
    vars: { n: [1, 2] }
    jobs:
      a: { each: n, resources: { gpus: 1 }, run: "[[ $SLURM_JOB_PARTITION == gpu ]]" }
      b: { needs: a, run: "true" }
  `);
  expect((await p.run()).counts).toEqual({ done: 3 });
});
