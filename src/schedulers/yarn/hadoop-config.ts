import { existsSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { XMLParser, XMLValidator } from "fast-xml-parser";
import { InputError } from "../../system/errors.js";
import type { Environment } from "../../system/process.js";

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
export function configFolder(env: Environment): string | undefined {
  const given = env.HADOOP_CONF_DIR || env.YARN_CONF_DIR;
  if (given) return given;
  const usual = [env.HADOOP_HOME && join(env.HADOOP_HOME, "etc/hadoop"), "/etc/hadoop/conf"];
  return usual.find((folder) => folder && existsSync(folder));
}

/**
 * Undefined where the folder holds none of Hadoop's files. Throws InputError for one that cannot be
 * read.
 */
export function readHadoopConfig(folder: string, env: Environment): HadoopConfig | undefined {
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
