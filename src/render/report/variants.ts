// What a job's tasks ran, in the words that the page and the methods report share.
import type { Variant } from "../../api/methods-types.js";
import { quote } from "../../system/quote.js";
import { count } from "../text.js";

export const SCRIPT_REMOVED = "The script is not known: the stored copy of the pipeline is gone.";

/** The words for the parts of a job's fingerprint. */
const PART_NAMES: Record<string, string> = {
  script: "scripts",
  container: "containers",
  env: "environments",
  patterns: "log patterns",
  paths: "inputs or outputs",
};

export interface Block {
  title: string;
  text: string;
  isBash: boolean;
}

/** The parts of a variant that are shown as they are, in the order in which they take effect. */
export function variantBlocks({ script, values, versions, tasks }: Variant): Block[] {
  const assignments = (pairs: [string, string][]): string =>
    pairs.map(([name, value]) => `${name}=${quote(value)}`).join("\n");
  const blocks: Block[] = [
    { title: "Container", text: script?.container ?? "", isBash: false },
    { title: "Values", text: assignments(values), isBash: true },
    { title: "Environment", text: assignments(script?.env ?? []), isBash: true },
    { title: "Setup", text: script?.setup ?? "", isBash: true },
    ...versions.map((found) => ({
      title:
        found.tasks === tasks.length ? "Versions" : `Versions in ${count(found.tasks, "task")}`,
      text: found.text,
      isBash: false,
    })),
    { title: "Script", text: script?.run ?? "", isBash: true },
  ];
  return blocks
    .map((block) => ({ ...block, text: block.text.trimEnd() }))
    .filter(({ text }) => text !== "");
}

/** Such as `tasks ran under different scripts and values of depth`. */
export function describeDifferences(
  variants: Variant[],
  showName: (name: string) => string,
): string {
  const parts = differingKeys(variants.map(({ digests }) => new Map(Object.entries(digests))));
  const words = [
    ...new Set(parts.map((part) => PART_NAMES[part] ?? "files that the script calls")),
  ];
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
