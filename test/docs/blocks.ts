// Finds the code blocks of a page, and the commands in them.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../cli/project.js";

export const textOf = (page: string) => readFileSync(join(ROOT, page), "utf8");

export function blocksOf(page: string) {
  return [...textOf(page).matchAll(/^( *)```(\w*)(.*)\n([\s\S]*?)^\1```$/gm)].map((found) => ({
    line: textOf(page).slice(0, found.index).split("\n").length,
    section: textOf(page)
      .slice(0, found.index)
      .match(/(?<=^## ).*/gm)
      ?.at(-1),
    language: found[2],
    file: /\bfile=(\S+)/.exec(found[3]!)?.[1],
    runs: !found[3]!.includes("no-run"),
    text: found[4]!.replace(new RegExp(`^${found[1]}`, "gm"), ""),
  }));
}

export function commandsOf({ language, text, runs }): { command: string; output?: string }[] {
  if (!runs) return [];
  if (language === "sh" || language === "bash")
    return (text.match(/^flow .*/gm) ?? []).map((command) => ({ command }));
  if (language !== "console") return [];
  return [...text.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm)].map(([, command, output]) => ({
    command,
    output,
  }));
}
