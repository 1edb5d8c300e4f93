// Where YARN and HDFS are and how the master is run, from the site file and Hadoop's own files.

import { existsSync, readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join, resolve } from "node:path";
import { XMLParser, XMLValidator } from "fast-xml-parser";
import { setResource } from "../../pipeline/amounts.js";
import type { Resources } from "../../pipeline/model.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import type { Environment } from "../../system/process.js";
import type { Context } from "../scheduler.js";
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

/**
 * A setting of Hadoop's, with `${other.key}` and `${env.NAME}` filled in. Undefined where it is
 * unset or empty.
 */
export type HadoopConfig = (key: string) => string | undefined;

interface Configuration {
  property?: { name?: unknown; value?: unknown; final?: unknown }[];
  include?: { "@_href"?: string; fallback?: unknown }[];
}

type Values = Map<string, { value: string; final: boolean }>;

const FILES = ["core-site.xml", "hdfs-site.xml", "yarn-site.xml"];
/** Hadoop's own limit on substitutions. It also ends a loop of includes. */
const MAX_STEPS = 20;

/** Where Hadoop's own commands would look. */
function configFolder(env: Environment): string | undefined {
  const given = env.HADOOP_CONF_DIR || env.YARN_CONF_DIR;
  if (given) return given;
  const usual = [env.HADOOP_HOME && join(env.HADOOP_HOME, "etc/hadoop"), "/etc/hadoop/conf"];
  return usual.find((folder) => folder && existsSync(folder));
}

/**
 * Undefined where the folder holds none of Hadoop's files. Throws InputError for one that cannot be
 * read.
 */
function readHadoopConfig(folder: string, env: Environment): HadoopConfig | undefined {
  const files = FILES.map((name) => join(folder, name)).filter((file) => existsSync(file));
  if (files.length === 0) return undefined;
  const values: Values = new Map();
  for (const file of files) readInto(values, file, 0);

  const fill = (whole: string, name: string): string => {
    const [, variable, colon, fallback] = /^env\.(\w+)(?:(:?)-(.*))?$/.exec(name) ?? [];
    if (!variable) return values.get(name)?.value ?? whole;
    return (colon ? env[variable] || fallback : (env[variable] ?? fallback)) ?? whole;
  };
  return (key) => {
    let value = values.get(key)?.value;
    for (
      let step = 0;
      step < MAX_STEPS && value?.includes("${") && value.length < 100_000;
      step++
    ) {
      value = value.replace(/\$\{([^${}\s]+)\}/g, fill);
    }
    return value || undefined;
  };
}

function readInto(values: Values, file: string, depth: number): void {
  const { property = [], include = [] } = parse(file);
  for (const { "@_href": href, fallback } of include) {
    const included = resolve(dirname(file), (href ?? "").replace(/^file:(\/\/)?/, ""));
    if (depth >= MAX_STEPS) throw problem(file, "it includes itself");
    if (fallback === undefined || existsSync(included)) readInto(values, included, depth + 1);
  }
  for (const { name, value, final } of property) {
    if (typeof name !== "string" || typeof value !== "string" || values.get(name)?.final) continue;
    values.set(name, { value, final: final === "true" });
  }
}

function parse(file: string): Configuration {
  let text: string;
  try {
    text = new TextDecoder().decode(readFileSync(file));
  } catch (error) {
    throw problem(file, (error as Error).message);
  }
  const verdict = XMLValidator.validate(text);
  if (verdict !== true) throw problem(file, verdict.err.msg, verdict.err.line);
  const document = new XMLParser({
    parseTagValue: false,
    removeNSPrefix: true,
    ignoreAttributes: (name) => name !== "href",
    isArray: (name) => name === "property" || name === "include",
  }).parse(text);
  // An included file may hold bare properties.
  return document.configuration || document;
}

function problem(file: string, cause: string, line?: number): InputError {
  const message = `cannot read Hadoop's settings: ${cause}`;
  return new InputError([{ severity: "error", message, place: { file, line } }]);
}
