// What in a job's own text shows that removing a path would be a mistake.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import type { Job, Template } from "../pipeline/model.js";
import { withoutAllPrefix } from "../pipeline/references.js";
import type { Variables } from "./variables.js";

const INTERPRETER = /^(\.|source|(ba|z)?sh|python[\d.]*|Rscript|perl|ruby|julia|node)$/;
const SCRIPT_ENDING = /\.(sh|bash|py|R|r|pl|rb|jl|js|awk)$/;
/** A line of `setup` that prepares the environment, and makes no file. */
const MAKES_NOTHING = /^\s*($|#|(set|module|ml|conda|micromamba|source|\.|export) )/;

/** A quick test that spares most jobs a look at each task's values. */
export function mayMisleadPath({ names }: Template, variables: Variables): boolean {
  return names.map(withoutAllPrefix).some((name) => {
    const cells = variables.tables.get(name)!.column(name);
    return cells.some((cell) => /^[./]*$|\.\./.test(cell));
  });
}

/**
 * Says how a value makes a path name some other folder than the pipeline's text suggests, as an
 * empty one does in `results/${sample}`. Each value in `marked` stands between two NULs.
 */
export function flawOf(marked: string): string | undefined {
  const pieces = marked.split("\0");
  const values = pieces.filter((_, n) => n % 2 === 1);
  // The parts of the path between the slashes of the pipeline's own text.
  const parts = pieces
    .map((piece, n) => (n % 2 ? "\0" : piece))
    .join("")
    .split("/");
  for (const [n, part] of parts.entries()) {
    if (!part.includes("\0")) continue;
    const text = part.replace(/\0/g, () => values.shift()!);
    const names = text.split("/");
    // A value at the start may well be a folder such as "." or "../results".
    if (n === 0 && text !== "") continue;
    if (names.every((name) => name === "" || name === ".")) return "has an empty value in it";
    if (names.includes("..")) return 'has a value with ".." in it';
  }
  return undefined;
}

/**
 * The scripts that a job is sure to need before it has made anything: what its first command runs,
 * and what it names after `$FLOW_PIPELINE_DIR`. A later command may run what the task has built.
 */
export function requiredScripts({ run, setup }: Job, folder: string, workdir: string): string[] {
  const text = `${setup?.text ?? ""}\n${run.text}`;
  const inFolder = text.matchAll(/\$\{?FLOW_PIPELINE_DIR\}?"?\/([\w./+-]+)/g);
  const paths = Array.from(inFolder, ([, path]) => `${folder}/${path}`);
  const line = text.split("\n").find((each) => !MAKES_NOTHING.test(each)) ?? "";
  const [command = "", argument = ""] = line
    .trim()
    .replace(/["']/g, "")
    .split(/[\s;&|]+/);
  if (INTERPRETER.test(command)) paths.push(argument);
  else if (command.includes("/")) paths.push(command);
  return paths.filter((path) => isScript(resolve(workdir, path)));
}

function isScript(path: string): boolean {
  try {
    const stats = statSync(path);
    return stats.isFile() && (SCRIPT_ENDING.test(path) || (stats.mode & 0o111) !== 0);
  } catch {
    // Most words of a script are not files at all.
    return false;
  }
}
