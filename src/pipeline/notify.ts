// Reads `notify`, which a pipeline and a site file write in the same way.
import type { Diagnostics } from "./diagnostics.js";
import { readScript } from "./jobs.js";
import type { Notify } from "./model.js";
import { field, type Node, textField, textsOf } from "./yaml/document.js";

/** `root` is the whole file, which has been checked against its schema. */
export function readNotify(diagnostics: Diagnostics, root: Node): Notify | undefined {
  const node = field(root, "notify");
  const run = textField(node, "run");
  if (!run) return undefined;
  if (run.text.trim() === "") diagnostics.error(run.at, "run is empty");
  const when = textsOf(field(node, "when")).map(({ text }) => text as Notify["when"][number]);
  return {
    when: when.length > 0 ? when : ["done", "failed"],
    run: readScript(diagnostics, "run", run).text,
  };
}
