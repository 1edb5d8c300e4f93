import { quoted } from "../place.js";
import type { Text } from "../yaml/document.js";
import { offsetOf, type SlipContext } from "./context.js";

/** Matches `~/x` and `~ann/x`, also in `--ref ~/x` or `/bin:~/bin`, but not scp's `host:~/x`. */
const HOME = /^~[\w.-]*\/|(?<=[\s=]|^[/$][^\s:]{0,200}:)~\//;

/** Bash expands a `~` that is typed in a script, but not one that comes out of a variable. */
export function checkTilde(context: SlipContext, value: Text): void {
  const index = value.text.includes("~") ? value.text.search(HOME) : -1;
  if (index < 0) return;
  context.diagnostics.warn(
    offsetOf(context, value, index, "~"),
    `"~" is not expanded in ${quoted(value.text)}, so it names a folder called ~`,
    "write the full path, or use $HOME in the script",
  );
}
