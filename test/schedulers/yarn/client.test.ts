// Standbys, Kerberos and failures half way through a submit, against test doubles of Hadoop's web servers.
import { join } from "node:path";
import { expect, test } from "vitest";
import type { Graph } from "../../../src/schedulers/scheduler.js";
import { yarn } from "../../../src/schedulers/yarn/yarn.js";
import { folderWith, type Reply, siteWith, webDouble } from "./rig.js";

const id = "application_1_0001";
const sent = { token: "run-1-1", id, size: 3 };
const offer = { "application-id": id, "maximum-resource-capability": { memory: 8192, vCores: 4 } };

function open(managers: string[], nameNodes: string[], files: Record<string, string> = {}) {
  const workdir = folderWith({ ".flow/p/steps/1/environment": "", ...files });
  const stateFolder = join(workdir, ".flow/p");
  const site = siteWith({ "resource-manager": managers, "name-node": nameNodes });
  const env = { HADOOP_CONF_DIR: workdir, HADOOP_USER_NAME: "ada" };
  const folder = join(stateFolder, "steps/1");
  const output = { folder, prefix: "", suffix: "" };
  const submission = {
    ...sent,
    name: "a",
    job: "a",
    resources: {},
    raw: [],
    wrapper: ["w"],
    output,
    gates: [],
  };
  const environmentFile = join(folder, "environment");
  const graph: Graph = {
    step: 1,
    folder,
    environmentFile,
    submissions: [submission],
    gates: [],
    earlier: [],
  };
  return {
    scheduler: yarn({ site, env, user: "ada", workdir, stateFolder, runId: "run" }),
    graph,
    submission,
  };
}

function listing(application: object): Reply {
  return {
    body: { apps: { app: [{ id, user: "ada", applicationTags: "run-1,run", ...application }] } },
  };
}

/** Keeps the names of the files that it is given. */
async function hdfsDouble() {
  const files = new Set<string>();
  const server = await webDouble((_method, url) => {
    const op = url.searchParams.get("op");
    if (op === "CREATE" && !url.searchParams.has("data"))
      return { status: 307, headers: { location: `${url}&data` } };
    if (op === "CREATE") files.add(url.pathname.split("/").at(-1)!);
    if (op === "DELETE") files.clear();
    const FileStatus = [...files].map((pathSuffix) => ({
      pathSuffix,
      length: 1,
      modificationTime: 1,
    }));
    return { body: { FileStatuses: { FileStatus } } };
  });
  return { ...server, files };
}

test("a standby's redirect is followed, and a lost id is found by its tag", async () => {
  const active = await webDouble(() => listing({ state: "RUNNING" }));
  const standby = await webDouble((_, url) => ({
    status: 307,
    headers: { location: `${active.address}${url.pathname}?applicationTags=run` },
  }));
  const { scheduler } = open([standby.address], [standby.address], {
    ".flow/p/steps/1/started.tsv": "run-1-1\t1\tc1\tn:1\nrun-1-1\t2\tc2\tn:1\n",
    ".flow/p/steps/1/ended.tsv": "run-1-1\t1\t\t\t\n",
  });
  expect((await scheduler.query([{ ...sent, id: "" }])).entries).toEqual([
    { token: sent.token, id, state: "running", elements: [[2, 2]], node: "n" },
    {
      token: sent.token,
      id,
      state: "pending",
      elements: [[3, 3]],
      waiting: {
        code: "RUNNING",
        meaning: "it waits for the tasks that it needs, or for a container",
      },
    },
  ]);
  expect(active.calls).toEqual(["GET /ws/v1/cluster/apps?applicationTags=run&user.name=ada"]);
});

test("an address that is down or knows no active partner is passed over, and not asked again", async () => {
  const down = await webDouble(() => ({}));
  const standby = await webDouble(() => ({
    body: "Can not find any active RM. Will retry in next 1 seconds.",
  }));
  const active = await webDouble(() => ({ body: { apps: null } }));
  await down.close();
  const { scheduler } = open([down.address, standby.address, active.address], [active.address]);
  expect((await scheduler.query([sent])).entries).toEqual([]);
  await scheduler.query([sent]);
  expect([standby.calls.length, active.calls.length]).toEqual([1, 2]);
});

test("no usable answer is never an empty queue", async () => {
  for (const reply of [
    { body: "<html>Maintenance</html>" },
    { body: {} },
    { status: 503 },
    { status: 404 },
    {},
  ]) {
    const { address } = await webDouble(() => reply);
    await expect(open([address], [address]).scheduler.query([sent])).rejects.toMatchObject({
      kind: "unreachable",
    });
  }
});

test("a server that asks for Kerberos is refused by name", async () => {
  const { address } = await webDouble(() => ({
    status: 401,
    headers: { "www-authenticate": "Negotiate" },
  }));
  await expect(open([address], [address]).scheduler.limits()).rejects.toThrow(
    `this Hadoop cluster demands Kerberos (says the ResourceManager at ${address}), which flow does not support yet`,
  );
});

test("GPUs are refused where the cluster has none", async () => {
  const { address } = await webDouble(() => ({ body: offer }));
  const { scheduler, submission } = open([address], [address]);
  await scheduler.limits();
  expect(() => scheduler.check({ ...submission, resources: { gpus: { count: 1 } } })).toThrow(
    "a asks for 1 GPU, and YARN's largest container has none",
  );
});

test("a submit that gets no answer is killed and unstaged, past a standby NameNode", async () => {
  const hdfs = await hdfsDouble();
  const standby = await webDouble(() => ({
    status: 403,
    body: { RemoteException: { exception: "StandbyException" } },
  }));
  let staged: string[] = [];
  const manager = await webDouble((method, url) => {
    if (url.pathname.endsWith("new-application")) return { body: offer };
    if (method === "PUT")
      return { status: 404, body: { RemoteException: { exception: "NotFoundException" } } };
    if (method === "GET") return { body: { apps: {} } };
    staged = [...hdfs.files];
    return { status: 504 };
  });
  const { scheduler, graph } = open([manager.address], [standby.address, hdfs.address]);
  await expect(scheduler.launch(graph)).rejects.toMatchObject({ kind: "unreachable" });
  expect(staged).toEqual(expect.arrayContaining(["Master.java", "plan.tsv", "flow-environment"]));
  expect(hdfs.calls[0]).toBe(
    `PUT /webhdfs/v1/user/ada/.flow/run-${id}?op=MKDIRS&permission=700&user.name=ada`,
  );
  expect(manager.calls.at(-1)).toBe(`PUT /ws/v1/cluster/apps/${id}/state?user.name=ada`);
  expect([...hdfs.files]).toEqual([]);
});

test("an application that YARN has forgotten has lost its tasks", async () => {
  const { address } = await webDouble(() => ({ body: { apps: {} } }));
  const ended = { ...sent, element: 1, resources: {}, output: () => "" };
  expect(await open([address], [address]).scheduler.accounting([ended])).toEqual([
    { cause: "lost", detail: `YARN no longer knows ${id}` },
  ]);
});
