import validate from "../../schemas/site.schema.json?validator";
import { InputError } from "../system/errors.js";
import { entriesOf, field, type Node, readDocument, textField } from "./yaml/document.js";
import { Findings } from "./diagnostics.js";
import { type ResourceKey, type Resources, SCHEDULERS, type SchedulerName, type Site } from "./model.js";
import { checkSchema } from "./yaml/schema-errors.js";
import { readYamlText } from "./yaml/read.js";
import { parseDuration, parseMemory, setResource } from "./units.js";

const LIMIT_MB = 1;

/** `defaults` with what the file sets. Throws InputError with every problem. */
export function readSiteFile(file: string, defaults: Site): Site {
  const findings = new Findings(file, readYamlText(file, "a site file", LIMIT_MB));
  const root = readDocument(findings);
  const site = root && root.data !== null ? readSettings(findings, root, defaults) : defaults;
  if (findings.errors > 0) throw new InputError(findings.problems());
  return site;
}

function readSettings(findings: Findings, root: Node, defaults: Site): Site {
  dropEmptyKeys(root, 3);
  checkSchema(findings, root, validate);
  // Validating has turned the text into the types that the schema gives.
  const data = root.data as Record<string, unknown>;
  const count = (key: string): number | undefined => data[key] as number | undefined;
  const amount = (key: string, parse: typeof parseMemory): number | undefined => {
    const node = textField(root, key);
    const value = node && parse(node.text, key);
    return typeof value === "string" ? findings.error(node!.at, value) : value;
  };
  const followUp = field(root, "follow-up");
  return {
    file: defaults.file,
    scheduler: data.scheduler as SchedulerName | undefined,
    resources: readResources(findings, field(root, "resources")),
    gpuQueue: textField(root, "gpu-queue")?.text,
    maxQueued: count("max-queued"),
    maxArray: count("max-array"),
    maxMemoryMb: amount("max-memory", parseMemory),
    maxSeconds: amount("max-time", parseDuration),
    maxCalls: count("max-calls") ?? defaults.maxCalls,
    recordWaitSeconds: amount("record-wait", parseDuration) ?? defaults.recordWaitSeconds,
    followUp: {
      resources: readResources(findings, field(followUp, "resources")),
      node: textField(followUp, "node")?.text,
    },
    sections: Object.fromEntries(SCHEDULERS.filter((name) => data[name]).map((name) => [name, data[name]])),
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

function readResources(findings: Findings, node: Node | undefined): Resources {
  const resources: Resources = {};
  for (const [key] of entriesOf(node)) {
    const value = textField(node, key);
    const message = value && setResource(resources, key as ResourceKey, value.text);
    if (message) findings.error(value.at, message);
  }
  return resources;
}
