import { userInfo } from "node:os";
import type { Resources } from "../../pipeline/model.js";
import { setResource } from "../../pipeline/units.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import type { Context } from "../scheduler.js";
import { configFolder, type HadoopConfig, readHadoopConfig } from "./hadoop-config.js";
import { kerberosRefusal, LOCAL_HINT } from "./service.js";

/** The site file's `yarn` section. */
interface Section {
  "resource-manager"?: string | string[];
  "name-node"?: string | string[];
  staging?: string;
  classpath?: string[];
  jar?: string;
  "master-heap"?: string;
  "java-options"?: string[];
  debug?: boolean;
  bash?: string;
}

export interface Settings {
  /** Web addresses. With high availability there are several, of which one is active. */
  managers: string[];
  nameNodes: string[];
  /** What the nodes put before an HDFS path. `hdfs://` alone is their own default. */
  fileSystem: string;
  /** Who flow tells Hadoop that it is. */
  user: string;
  /** The HDFS folder that holds this user's staging folders. */
  staging(user: string): string;
  classpath: string[];
  jar?: string;
  heapMb: number;
  javaOptions: string[];
  debug: boolean;
  bash: string;
}

/** Hadoop's own default, which lives in its jars. */
const STOCK_CLASSPATH = [
  "$HADOOP_CONF_DIR",
  ...["common", "hdfs", "yarn"].flatMap((part) =>
    ["*", "lib/*"].map((jars) => `$HADOOP_${part.toUpperCase()}_HOME/share/hadoop/${part}/${jars}`),
  ),
];

/**
 * The site file wins over Hadoop's files. Throws SchedulerError where neither names a cluster that
 * flow can use.
 */
export function readSettings({ site, env }: Pick<Context, "site" | "env">): Settings {
  const section = (site.sections.yarn ?? {}) as Section;
  const folder = configFolder(env);
  const found = folder ? readHadoopConfig(folder, env) : undefined;
  const config: HadoopConfig = found ?? (() => undefined);
  if (config("hadoop.security.authentication")?.toLowerCase() === "kerberos") {
    throw kerberosRefusal(`hadoop.security.authentication in ${folder}`);
  }

  const [, authority] =
    /^hdfs:\/\/([^/]+)/.exec(config("fs.defaultFS") ?? config("fs.default.name") ?? "") ?? [];
  const unknown = (what: string, key: string, lack: string): never => {
    const why = !folder
      ? "HADOOP_CONF_DIR is not set"
      : `${folder} ${found ? lack : "holds no Hadoop settings"}`;
    const advice = `Point HADOOP_CONF_DIR at the cluster's settings, or set yarn.${key} in the site file.`;
    throw new SchedulerError(
      "unreachable",
      `cannot find the ${what}: ${why}\n${advice}\n${LOCAL_HINT}`,
    );
  };
  const addresses = (given: string | string[] | undefined): string[] | undefined =>
    given ? [given].flat().map((address) => address.replace(/\/+$/, "")) : undefined;

  const heap: Resources = {};
  const message = setResource(heap, "memory", section["master-heap"] ?? "256M");
  if (message) {
    const place = site.file ? { file: site.file } : undefined;
    throw new InputError([{ severity: "error", message: `yarn.master-heap: ${message}`, place }]);
  }
  return {
    managers:
      addresses(section["resource-manager"]) ??
      (found ? managers(found) : unknown("ResourceManager", "resource-manager", "")),
    nameNodes:
      addresses(section["name-node"]) ??
      (authority
        ? nameNodes(config, authority)
        : unknown("NameNode", "name-node", "has no hdfs:// in fs.defaultFS")),
    fileSystem: `hdfs://${section["name-node"] ? "" : authority}`,
    user: env.HADOOP_USER_NAME || login(env),
    staging: (user) => section.staging?.replace(/\/+$/, "") ?? `/user/${user}/.flow`,
    classpath: section.classpath ?? split(config("yarn.application.classpath")) ?? STOCK_CLASSPATH,
    jar: section.jar,
    heapMb: heap.memoryMb!,
    javaOptions: section["java-options"] ?? [],
    debug: section.debug ?? false,
    bash: section.bash ?? "bash",
  };
}

/** An account may have no entry in the node's user database. */
function login(env: Context["env"]): string {
  try {
    return userInfo().username;
  } catch {
    return env.USER ?? String(process.getuid?.());
  }
}

function managers(config: HadoopConfig): string[] {
  const secure = config("yarn.http.policy") === "HTTPS_ONLY";
  const ids =
    config("yarn.resourcemanager.ha.enabled") === "true" &&
    split(config("yarn.resourcemanager.ha.rm-ids"));
  return (ids ? ids.map((id) => `.${id}`) : [""]).map((id) => {
    const host = config(`yarn.resourcemanager.hostname${id}`) ?? "localhost";
    const address = config(`yarn.resourcemanager.webapp${secure ? ".https" : ""}.address${id}`);
    return web(secure, address ?? `${host}:${secure ? 8090 : 8088}`, host);
  });
}

function nameNodes(config: HadoopConfig, authority: string): string[] {
  const secure = config("dfs.http.policy") === "HTTPS_ONLY";
  const key = `dfs.namenode.${secure ? "https" : "http"}-address`;
  const ids = split(config(`dfs.ha.namenodes.${authority}`));
  return (ids?.map((id) => `.${authority}.${id}`) ?? [`.${authority}`]).map((id) => {
    const host = (config(`dfs.namenode.rpc-address${id}`) ?? authority).replace(/:\d+$/, "");
    return web(secure, config(key + id) ?? config(key) ?? `${host}:${secure ? 9871 : 9870}`, host);
  });
}

/** 0.0.0.0 says where a daemon listens, not where it is. */
function web(secure: boolean, address: string, host: string): string {
  return `${secure ? "https" : "http"}://${address.replace(/^0\.0\.0\.0(?=:|$)/, () => host)}`;
}

function split(list: string | undefined): string[] | undefined {
  return list
    ?.split(/[,\n]/)
    .map((item) => item.trim())
    .filter(Boolean);
}
