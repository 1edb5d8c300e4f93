// What the test cluster holds of a project's run, asked without flow.
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { type Project, until } from "./project.js";

const user = userInfo().username;

/** Its web addresses, as test/clusters/yarn.sh wrote them. */
export function addresses() {
  const port = (file: string, key: string) =>
    new RegExp(`${key}</name><value>[^<]*:(\\d+)<`).exec(
      readFileSync(join(process.env.HADOOP_CONF_DIR!, file), "utf8"),
    )![1];
  return {
    "resource-manager": `http://127.0.0.1:${port("yarn-site.xml", "yarn.resourcemanager.webapp.address")}`,
    "name-node": `http://127.0.0.1:${port("hdfs-site.xml", "dfs.namenode.http-address")}`,
  };
}

export async function askManager(path: string, init?: RequestInit) {
  const url = new URL(`${addresses()["resource-manager"]}/ws/v1/cluster/${path}`);
  url.searchParams.set("user.name", user);
  return JSON.parse(
    await (await fetch(url, { headers: { "content-type": "application/json" }, ...init })).text(),
  );
}

function runId(p: Project, run = "pipeline"): string {
  return JSON.parse(p.read(`.flow/${run}/run.json`)).id;
}

/** Oldest first. */
export async function applications(
  p: Project,
  run?: string,
): Promise<Record<string, string | number>[]> {
  const { apps } = await askManager(`apps?applicationTags=${runId(p, run)}`);
  return (apps?.app ?? []).sort((a: { id: string }, b: { id: string }) => a.id.localeCompare(b.id));
}

/** The permissions of each of the run's folders in HDFS. */
export async function staged(p: Project, folder = `/user/${user}/.flow`): Promise<string[]> {
  const reply = await fetch(
    `${addresses()["name-node"]}/webhdfs/v1${folder}?op=LISTSTATUS&user.name=${user}`,
  );
  const found: { pathSuffix: string; permission: string }[] = JSON.parse(await reply.text())
    .FileStatuses.FileStatus;
  return found
    .filter(({ pathSuffix }) => pathSuffix.startsWith(runId(p)))
    .map(({ permission }) => permission);
}

export function isLive({ state }: Record<string, unknown>): boolean {
  return state !== "FINISHED" && state !== "FAILED" && state !== "KILLED";
}

export function untilApplicationsEnd(p: Project) {
  return until("the run's applications to end", async () => {
    const all = await applications(p);
    return all.some(isLive) ? undefined : all;
  });
}
