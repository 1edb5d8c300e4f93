import validate from "../../schemas/site.schema.json?validator";
import { InputError } from "../system/errors.js";
import { Diagnostics } from "./diagnostics.js";
import {
  type ResourceKey,
  type Resources,
  SCHEDULERS,
  type SchedulerName,
  type Site,
} from "./model.js";
import { parseDuration, parseMemory, setResource } from "./units.js";
import { entriesOf, field, type Node, readDocument, textField } from "./yaml/document.js";
import { readYamlText } from "./yaml/read.js";
import { checkSchema } from "./yaml/schema-errors.js";

const LIMIT_MB = 1;

/** `defaults` with what the file sets. Throws InputError with every problem. */
export function readSiteFile(file: string, defaults: Site): Site {
  const diagnostics = new Diagnostics(file, readYamlText(file, "a site file", LIMIT_MB));
  const root = readDocument(diagnostics);
  const site = root && root.data !== null ? readSettings(diagnostics, root, defaults) : defaults;
  if (diagnostics.errors > 0) throw new InputError(diagnostics.problems());
  return site;
}

function readSettings(diagnostics: Diagnostics, root: Node, defaults: Site): Site {
  dropEmptyKeys(root, 3);
  checkSchema(diagnostics, root, validate);
  // Validating has turned the text into the types that the schema gives.
  const data = root.data as Record<string, unknown>;
  const count = (key: string): number | undefined => data[key] as number | undefined;
  const amount = (key: string, parse: typeof parseMemory): number | undefined => {
    const node = textField(root, key);
    const value = node && parse(node.text, key);
    return typeof value === "string" ? diagnostics.error(node!.at, value) : value;
  };
  const followUp = field(root, "follow-up");
  return {
    file: defaults.file,
    scheduler: data.scheduler as SchedulerName | undefined,
    resources: readResources(diagnostics, field(root, "resources")),
    gpuQueue: textField(root, "gpu-queue")?.text,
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
    sections: Object.fromEntries(
      SCHEDULERS.filter((name) => data[name]).map((name) => [name, data[name]]),
    ),
  };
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
