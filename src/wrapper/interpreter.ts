// Turns a script that starts with `#!` into the bash command that runs it.
import { basename } from "node:path";
import { quote } from "../system/quote.js";
import type { FileStore } from "./value-parts.js";

/** Some programs go by a file's extension, and others show it in their messages. */
const EXTENSIONS: [program: RegExp, extension: string][] = [
  [/^(python|pypy|uv$)/, "py"],
  [/^Rscript$/, "R"],
  [/^perl/, "pl"],
  [/^julia$/, "jl"],
  [/^ruby/, "rb"],
  [/^(node|deno|bun)$/, "js"],
];

/**
 * `interpreter` is the rest of the `#!` line. The program is named in the command, and not left to
 * the kernel, so that the file system need not allow running files and each option is a word.
 */
export function interpreterCommand(interpreter: string, text: string, store: FileStore): string {
  // `env -S` splits its argument itself, and knows quotes.
  const [, env, rest] = /^(\S*env)\s+(-S.*)$/.exec(interpreter.trim()) ?? [];
  const words = env ? [env, rest!] : interpreter.trim().split(/\s+/);
  const programs = interpreter.split(/\s+/).map((word) => basename(word));
  const extension = EXTENSIONS.find(([program]) =>
    programs.some((name) => program.test(name)),
  )?.[1];
  const path = store.put(text, extension ?? "script");
  const file = store.folderVariable
    ? `"$${store.folderVariable}"/${quote(path)}`
    : quote(`${store.folder}/${path}`);
  // Python looks for modules beside the script, which to its writer stands in the work directory.
  const modules = extension === "py" ? 'PYTHONPATH="$PWD${PYTHONPATH:+:$PYTHONPATH}" ' : "";
  return `${modules}${words.map(quote).join(" ")} ${file}`;
}
