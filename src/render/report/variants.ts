// What a job's tasks ran, in the words that the page and the methods report share.
import type { Variant } from "../../api/methods-types.js";
import { quote } from "../../system/quote.js";
import { count, number, printableLines } from "../text.js";

export const SCRIPT_REMOVED = "The script is not known: the stored copy of the pipeline is gone.";

const MAX_VERSIONS = 5;

/** The words for the parts of a job's fingerprint. */
const PART_NAMES: Record<string, string> = {
  script: "scripts",
  container: "containers",
  env: "environments",
  patterns: "log patterns",
  paths: "inputs or outputs",
  "named files": "inputs or outputs",
};

export interface Block {
  title: string;
  text: string;
  isBash: boolean;
}

/** The parts of a variant that are shown as they are, in the order in which they take effect. */
export function variantBlocks(variant: Variant): Block[] {
  const { script, values } = variant;
  const assignments = (pairs: [string, string][]): string =>
    pairs.map(([name, value]) => `${name}=${quote(value)}`).join("\n");
  const blocks: Block[] = [
    { title: "Container", text: script?.container ?? "", isBash: false },
    { title: "Values", text: assignments(values), isBash: true },
    { title: "Environment", text: assignments(script?.env ?? []), isBash: true },
    { title: "Inputs", text: script?.inputs.join("\n") ?? "", isBash: false },
    { title: "Outputs", text: script?.outputs.join("\n") ?? "", isBash: false },
    { title: "Setup", text: script?.setup ?? "", isBash: true },
    ...versionBlocks(variant),
    { title: "Script", text: script?.run ?? "", isBash: true },
  ];
  return blocks
    .map((block) => ({ ...block, text: block.text.trimEnd() }))
    .filter(({ text }) => text !== "");
}

/** Nodes may have different software, so each different output is shown, the commonest first. */
function versionBlocks({ versions, tasks }: Variant): Block[] {
  const outputs = [...versions].sort(([, a], [, b]) => b - a);
  const blocks = outputs.slice(0, MAX_VERSIONS).map(([text, printedBy]) => ({
    title:
      printedBy === tasks.length
        ? "Versions"
        : `Versions in ${number(printedBy)} of ${count(tasks.length, "task")}`,
    text: printableLines(text).join("\n"),
    isBash: false,
  }));
  if (outputs.length <= MAX_VERSIONS) return blocks;
  const text = `${count(outputs.length - MAX_VERSIONS, "other output")}, not shown`;
  return [...blocks, { title: "Versions in the other tasks", text, isBash: false }];
}

/** Such as `tasks ran under different scripts and values of depth`. */
export function describeDifferences(
  variants: Variant[],
  showName: (name: string) => string,
): string {
  const parts = differingKeys(variants.map(({ digests }) => new Map(Object.entries(digests))));
  const words = [...new Set(parts.map((part) => PART_NAMES[part] ?? part))];
  // A value that only one of the scripts names is a difference of scripts, not of values.
  const values = variants.map((variant) => new Map(variant.values));
  const names = differingKeys(values).filter(
    (name) => new Set(values.flatMap((own) => own.get(name) ?? [])).size > 1,
  );
  if (names.length > 0) words.push(`values of ${names.map(showName).join(", ")}`);
  return `tasks ran under different ${words.join(" and ") || "definitions"}`;
}

function differingKeys(maps: Map<string, string>[]): string[] {
  const keys = new Set(maps.flatMap((map) => [...map.keys()]));
  return [...keys].filter((key) => maps.some((map) => map.get(key) !== maps[0]!.get(key)));
}
