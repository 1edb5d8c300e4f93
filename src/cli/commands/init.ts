import { mkdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { distFolder } from "../../home.js";
import { printable } from "../../render/text.js";
import { InputError } from "../../system/errors.js";
import { createExclusively } from "../../system/files.js";
import { print } from "../output/terminal.js";
import { commandFor } from "../target.js";
import starter from "./starter.yaml?raw";

export async function init(given: string): Promise<number> {
  const isFolder = given.endsWith("/") || statSync(given, { throwIfNoEntry: false })?.isDirectory();
  const file = isFolder
    ? join(given, "pipeline.yaml")
    : /\.ya?ml$/i.test(given)
      ? given
      : `${given}.yaml`;
  // The installed copy: it matches this version of flow, and needs no network.
  const schema = pathToFileURL(join(distFolder, "../schemas/pipeline.schema.json"));
  const text = starter.replace(/flow (\w+) FILE/g, (_all, verb: string) =>
    commandFor(verb, { file }),
  );
  mkdirSync(dirname(file), { recursive: true });
  if (!createExclusively(file, `# yaml-language-server: $schema=${schema}\n${text}`)) {
    throw new InputError(
      `${file} exists already, and was left as it is`,
      "Choose another name: flow init other.yaml",
    );
  }
  await print([
    `Wrote ${printable(file)}`,
    "",
    `Run it: ${printable(commandFor("submit", { file }, "--wait"))}`,
  ]);
  return 0;
}
