// What only YARN has: a master that can die, staged files, containers and their account.
import { chmodSync, chownSync } from "node:fs";
import { expect } from "vitest";
import { addresses, applications, askManager, staged, untilApplicationsEnd } from "./rig/hadoop.js";
import { ids, on, type Project, pairs, range, states, until } from "./rig/index.js";
import { notRoot, processes } from "./rig/machine.js";

const jar = process.env.FLOW_TEST_YARN_JAR;

/** Kills the JVM of this application's master, once it has one. */
async function killMaster(application: string | number): Promise<void> {
  const { pid } = await until("the master", () =>
    processes({ root: `/${application}/` } as Project).find(
      ({ argv }) => argv[0]!.endsWith("/java") && argv.includes("flow.Master"),
    ),
  );
  process.kill(pid, "SIGKILL");
}

on("yarn", "a master killed mid-run is replaced, and every task runs once", async (p) => {
  p.pipeline(`
    vars: { i: { from: 1, to: 4 } }
    jobs:
      a: { each: i, limit: 2, run: work }
      b: { needs: a, each: i, run: work }
  `);
  p.hold("a[2]", "a[3]", "a[4]");
  await p.submit();
  await p.untilStarted("a[2]", "a[3]");
  await p.untilState("b[1]", "done");
  expect(await staged(p)).toEqual(["700"]);

  const [{ id }] = await applications(p);
  await killMaster(id);
  // One ends while there is no master, and one outlives the gap.
  p.release("a[2]");
  await p.untilStarted("a[4]", "b[2]");
  expect((await p.task("a[3]")).state).toBe("running");
  p.release();

  expect((await p.wait()).counts).toEqual({ done: 8 });
  expect(p.trace.started).toEqual(ids(["a", "b"], range(4)));
  expect(p.trace.outOfOrder(pairs("a", "b", range(4)))).toEqual([]);
  expect(p.trace.peak("a")).toBe(2);
  expect(await untilApplicationsEnd(p)).toMatchObject([{ finalStatus: "SUCCEEDED" }]);
  expect((await askManager(`apps/${id}/appattempts`)).appAttempts.appAttempt).toHaveLength(2);
  expect(await staged(p)).toEqual([]);
});

on("yarn", "cancel leaves no container, no process and nothing in HDFS", async (p) => {
  p.pipeline(`
    jobs:
      deaf: { run: "trap '' TERM; work" }
      after: { needs: deaf, run: work }
  `);
  p.hold("deaf");
  await p.submit();
  await p.untilStarted("deaf");
  expect((await p.flow("cancel")).exitCode).toBe(0);

  expect(await applications(p)).toMatchObject([
    { state: expect.stringMatching(/KILLED|FINISHED/) },
  ]);
  expect(await staged(p)).toEqual([]);
  await until("the task, which ignores TERM, to be killed", () => processes(p).length === 0);
  expect(p.trace.ended).toEqual([]);
  expect(states(await p.status())).toEqual({ deaf: "cancelled", after: "cancelled" });
});

on(
  "yarn",
  "a later step goes on when an earlier application is killed, and status cleans up after it",
  async (p) => {
    p.pipeline(`
    vars: { i: [1] }
    jobs:
      a: { each: i, limit: 1, run: work }
  `);
    p.hold("a[1]");
    await p.submit();
    await p.untilStarted("a[1]");
    await p.submit("--set", "i=1,2");
    const [first] = await until("the second master", async () => {
      const all = await applications(p);
      return all[1]!.state === "RUNNING" ? all : undefined;
    });
    expect(p.trace.started).toEqual(["a[1]"]);

    await askManager(`apps/${first!.id}/state`, { method: "PUT", body: '{"state":"KILLED"}' });
    expect(states(await p.wait())).toEqual({ "a[1]": "cancelled", "a[2]": "done" });
    await untilApplicationsEnd(p);
    expect(await staged(p)).toEqual([]);
  },
);

on(
  "yarn",
  "a site file alone is enough: the master is compiled, and containers are as large as asked",
  async (p) => {
    p.env.HADOOP_CONF_DIR = p.rig;
    p.site({
      yarn: {
        ...addresses(),
        staging: "/tmp/flow staging",
        "master-heap": "128M",
        bash: "/bin/bash",
      },
    });
    p.pipeline(`
    jobs:
      a: { resources: { cpus: 3, memory: 640M, gpus: 1 }, run: work }
  `);
    p.hold("a");
    const { stderr } = await p.trySubmit();
    await p.untilStarted("a");

    const [application] = await applications(p);
    expect(stderr).toContain(
      `tracking URL: ${addresses()["resource-manager"]}/cluster/app/${application!.id}`,
    );
    expect(application).toMatchObject({
      allocatedMB: 640 + 192,
      allocatedVCores: 3 + 1,
      applicationType: "flow",
    });
    expect(JSON.stringify(application!.resourceInfo)).toMatch(
      /"name":"yarn.io\/gpu"[^}]*"value":1\}/,
    );
    expect(await staged(p, "/tmp/flow staging")).toEqual(["700"]);
    p.release();
    expect((await p.wait()).counts).toEqual({ done: 1 });
    await untilApplicationsEnd(p);
    expect(await staged(p, "/tmp/flow staging")).toEqual([]);
  },
);

on("yarn", "what the cluster can never run is refused before anything is submitted", async (p) => {
  const refusals = {
    "memory: 33G": "a asks for 33G of memory, and YARN's largest container has 32G",
    "cpus: 33": "a asks for 33 cpus, and YARN's largest container has 32",
    "gpus: 5": "a asks for 5 GPUs, and YARN's largest container has 4",
    "gpus: 'a100:1'": "a asks for a100 GPUs, and YARN cannot choose GPUs by type",
    "nodes: 2": "a asks for 2 nodes, and a YARN container is on one",
    "queue: small":
      "a asks for the queue small and b for default, but a YARN application has one queue",
  };
  for (const [request, message] of Object.entries(refusals)) {
    p.pipeline(
      `jobs: { a: { resources: { ${request} }, run: work }, b: { resources: { queue: default }, run: work } }`,
    );
    expect(await p.trySubmit()).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining(message),
    });
  }
  expect((await p.status()).counts).toEqual({ new: 2 });
});

on(
  "yarn",
  "a queue that does not exist is exit 3 and leaves nothing, and a queue's own maximum is named",
  async (p) => {
    p.pipeline(
      "jobs: { a: { resources: { queue: nowhere, memory: 3G }, run: work }, b: { run: work } }",
    );
    expect(await p.trySubmit()).toMatchObject({
      exitCode: 3,
      stderr: expect.stringContaining("unknown queue: nowhere"),
    });
    expect(await staged(p)).toEqual([]);

    p.edit("pipeline.yaml", "nowhere", "small");
    expect((await p.run()).tasks).toMatchObject([
      {
        id: "a",
        state: "failed",
        detail: expect.stringContaining("it asks for 3072 MB, and its queue allows 2048"),
      },
      { id: "b", state: "done" },
    ]);
    expect((await applications(p)).at(-1)!.queue).toBe("root.small");
  },
);

on("yarn", "a cluster that does not answer is exit 3, with a way out", async (p) => {
  // The NameNode is up, but is no ResourceManager.
  p.site({ yarn: { jar, "resource-manager": addresses()["name-node"] } });
  p.pipeline("jobs: { a: { run: work } }");
  const { exitCode, stderr } = await p.trySubmit();
  expect(exitCode).toBe(3);
  expect(stderr).toMatch(/the ResourceManager does not answer[\s\S]*--scheduler local/);
});

on(
  "yarn",
  "a work directory that the containers cannot write is named by status and doctor",
  { unless: notRoot },
  async (p) => {
    p.pipeline("jobs: { a: { run: work } }");
    // The test cluster's containers are root's, but must heed permissions.
    chownSync(p.dir, 65534, 65534);
    chmodSync(p.dir, 0o755);
    expect(states(await p.run())).toEqual({ a: "failed: lost" });
    expect((await p.flow("status")).stdout).toContain(
      `the work directory ${p.dir} cannot be written by the account root`,
    );
    expect(await staged(p)).toEqual([]);
  },
);

on("yarn", "a master that cannot start says why in status", async (p) => {
  p.site({ yarn: { classpath: ["/no/hadoop/*"] } });
  p.pipeline("jobs: { a: { run: work } }");
  const { tasks } = await p.run();
  const detail = expect.stringMatching(
    /the master of application_\w+ failed: .*package org.apache.hadoop.*set yarn.classpath/,
  );
  expect(tasks).toMatchObject([{ state: "failed", reason: "lost", detail }]);
  expect(await staged(p)).toEqual([]);
});
