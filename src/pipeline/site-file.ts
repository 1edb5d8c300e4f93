// Reads a site file, and the files that it extends.
import { existsSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import validate from "../../schemas/site.schema.json?validator";
import { InputError } from "../system/errors.js";
import { parseDuration, parseMemory, setResource } from "./amounts.js";
import { Diagnostics } from "./diagnostics.js";
import { readNotify } from "./jobs.js";
import {
  type ResourceKey,
  type Resources,
  SCHEDULERS,
  type SchedulerName,
  type Site,
} from "./model.js";
import { entriesOf, field, type Node, readDocument, textField } from "./yaml/document.js";
import { readYamlText } from "./yaml/read.js";
import { checkSchema } from "./yaml/schema-errors.js";

const LIMIT_MB = 1;

/** `defaults` with what the file sets, and any files that it extends. Throws InputError. */
export function readSiteFile(file: string, defaults: Site, home: string): Site {
  return readLayer(file, defaults, { home, extendedBy: [] });
}

interface Chain {
  /** What `~` stands for. */
  home: string;
  /** The real paths of the files that led to this one. */
  extendedBy: string[];
}

function readLayer(file: string, defaults: Site, chain: Chain): Site {
  const diagnostics = new Diagnostics(file, readYamlText(file, "a site file", LIMIT_MB));
  const root = readDocument(diagnostics);
  let site = defaults;
  if (root && root.data !== null) {
    const base = readBase(diagnostics, root, file, defaults, chain);
    const own = readSettings(diagnostics, root, base);
    const path = (key: string): string | undefined => readPath(root, key, file, chain.home);
    site = merge(base, {
      ...own,
      condaDir: path("conda-dir"),
      environmentDir: path("environment-dir"),
    });
  }
  if (diagnostics.errors > 0) throw new InputError(diagnostics.problems());
  return site;
}

/** The settings of the file that `extends` names, or `defaults` if there is none. */
function readBase(
  diagnostics: Diagnostics,
  root: Node,
  file: string,
  defaults: Site,
  { home, extendedBy }: Chain,
): Site {
  const node = textField(root, "extends");
  const path = readPath(root, "extends", file, home);
  if (!node || !path) return defaults;
  const visited = [...extendedBy, realpathSync(file)];
  if (existsSync(path) && visited.includes(realpathSync(path))) {
    diagnostics.error(
      node.at,
      `site files extend each other in a circle: ${[...visited, path].join(" -> ")}`,
    );
    return defaults;
  }
  try {
    return readLayer(path, defaults, { home, extendedBy: visited });
  } catch (error) {
    // A mistake inside that file has its own place. A file that cannot be read has none.
    if (!(error instanceof InputError) || error.problems[0]?.place) throw error;
    diagnostics.error(node.at, error.message);
    return defaults;
  }
}

/** A site file is often a link, and a relative path is meant from where it really is. */
function readPath(root: Node, key: string, file: string, home: string): string | undefined {
  const path = textField(root, key)?.text.replace(/^~(?=\/|$)/, () => home);
  return path ? resolve(dirname(realpathSync(file)), path) : undefined;
}

/** `own` wins key by key. Only raw arguments add up, so that a user keeps the administrator's. */
function merge(base: Site, own: Site): Site {
  const sections = { ...base.sections };
  for (const name of SCHEDULERS) {
    const [below, above] = [base.sections[name], own.sections[name]];
    if (!above) continue;
    const args = Array.isArray(below?.args) &&
      Array.isArray(above.args) && [...below.args, ...above.args];
    sections[name] = { ...below, ...above, ...(args && { args }) };
  }
  return {
    ...base,
    ...Object.fromEntries(Object.entries(own).filter(([, value]) => value !== undefined)),
    resources: { ...base.resources, ...own.resources },
    followUp: {
      resources: { ...base.followUp.resources, ...own.followUp.resources },
      node: own.followUp.node ?? base.followUp.node,
    },
    sections,
  };
}

function readSettings(diagnostics: Diagnostics, root: Node, defaults: Site): Site {
  dropEmptyKeys(root, 3);
  lowerBooleans(root);
  checkSchema(diagnostics, root, validate);
  // Validating has turned the text into the types that the schema gives.
  const data = root.data as Record<string, unknown>;
  const count = (key: string): number | undefined => data[key] as number | undefined;
  const amount = (key: string, parse: typeof parseMemory, within = root): number | undefined => {
    const node = textField(within, key);
    const value = node && parse(node.text, key);
    return typeof value === "string" ? diagnostics.error(node!.at, value) : value;
  };
  const followUp = field(root, "follow-up");
  const wholeNode = field(root, "whole-node");
  return {
    file: defaults.file,
    scheduler: data.scheduler as SchedulerName | undefined,
    resources: readResources(diagnostics, field(root, "resources")),
    gpuQueue: textField(root, "gpu-queue")?.text,
    scratch: textField(root, "scratch")?.text,
    earlyStart: data["early-start"] as boolean | undefined,
    wholeNode: wholeNode && {
      cpus: Number(textField(wholeNode, "cpus")?.text),
      memoryMb: amount("memory", parseMemory, wholeNode),
    },
    maxQueued: count("max-queued"),
    maxArray: count("max-array"),
    maxMemoryMb: amount("max-memory", parseMemory),
    maxSeconds: amount("max-time", parseDuration),
    maxCalls: count("max-calls") ?? defaults.maxCalls,
    recordWaitSeconds: amount("record-wait", parseDuration) ?? defaults.recordWaitSeconds,
    followUp: {
      resources: readResources(diagnostics, field(followUp, "resources")),
      node: textField(followUp, "node")?.text,
    },
    notify: readNotify(diagnostics, root),
    sections: Object.fromEntries(
      SCHEDULERS.filter((name) => data[name]).map((name) => [name, data[name]]),
    ),
  };
}

/** YAML also spells a boolean `False` or `FALSE`, and the validator knows only `false`. */
function lowerBooleans(root: Node): void {
  if (validate(root.data)) return;
  for (const { params, instancePath } of validate.errors ?? []) {
    if (params.type !== "boolean") continue;
    const keys = instancePath.split("/").slice(1);
    const key = keys.pop()!;
    const parent = keys.reduce<Node | undefined>(field, root);
    const word = textField(parent, key)?.text.toLowerCase();
    if (word === "true" || word === "false") (parent!.data as Record<string, unknown>)[key] = word;
  }
}

/** A key with no value, as when its lines are commented out, is not set. */
function dropEmptyKeys(node: Node, depth: number): void {
  if (node.kind !== "mapping" || depth === 0) return;
  for (const [key, { value }] of node.entries) {
    dropEmptyKeys(value, depth - 1);
    if (value.data !== null) continue;
    node.entries.delete(key);
    delete (node.data as Record<string, unknown>)[key];
  }
}

function readResources(diagnostics: Diagnostics, node: Node | undefined): Resources {
  const resources: Resources = {};
  for (const [key] of entriesOf(node)) {
    const value = textField(node, key);
    const message = value && setResource(resources, key as ResourceKey, value.text);
    if (message) diagnostics.error(value.at, message);
  }
  return resources;
}
