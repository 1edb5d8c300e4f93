import { writeFile } from "node:fs/promises";
import { printable } from "../../render/text.js";
import { chunks, print } from "./terminal.js";

export function isStdout(output: string | undefined): output is undefined | "-" {
  return output === undefined || output === "-";
}

/** Writes lines to where `--output` says. */
export async function writeOutput(
  lines: Iterable<string>,
  output: string | undefined,
): Promise<void> {
  if (isStdout(output)) {
    await print(lines);
    return;
  }
  // A failed write, unlike a failed open, does not say which file it was.
  await writeFile(output, chunks(lines, "\n")).catch((error: Error) => {
    throw Object.assign(error, { path: output });
  });
  await print([`Wrote ${printable(output)}`]);
}
