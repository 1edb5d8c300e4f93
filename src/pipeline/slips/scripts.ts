// Slips in a script: what other tools would have read there, and what a word processor left.
import { quoted } from "../place.js";
import type { Text } from "../yaml/document.js";
import { bashParts, PART } from "./bash-text.js";
import { offsetOf, type SlipContext } from "./context.js";
import { checkPastedScript } from "./pasted.js";
import { checkPlaceholdersInScript } from "./placeholders.js";

/** The key for raw arguments, by the scheduler's mark in a batch script. */
const DIRECTIVES: Record<string, string> = {
  "#SBATCH": "slurm",
  "#BSUB": "lsf",
  "#PBS": "pbs",
  "#$": "sge",
};

export function checkScript(context: SlipContext, script: Text, key: string): void {
  checkInterpreter(context, script, key);
  // Most scripts have nothing that the other checks look for.
  if (!/#[SBP$]|(?<!\$)\{|[^\0-\x7f]/.test(script.text)) return;
  const parts = bashParts(script.text);
  checkDirectives(context, script, parts);
  checkPastedScript(context, script, parts);
  checkPlaceholdersInScript(context, script, parts);
}

function checkInterpreter(context: SlipContext, script: Text, key: string): void {
  const [, line] = /^\s*#![ \t]*(\/.*)/.exec(script.text) ?? [];
  const words = line?.trim().split(/\s+/) ?? [];
  const names = words.filter((word) => !/^-|=/.test(word)).map((word) => word.split("/").at(-1)!);
  const program = names.find((name) => name !== "env");
  if (program === undefined || /^(ba|da|a)?sh[\d.]*$/.test(program)) return;
  const fromInput = program === "Rscript" || /^(python|perl|ruby|node)/.test(program) ? " -" : "";
  const start = `${program}${fromInput} <<'END'`;
  context.diagnostics.warn(
    offsetOf(context, script, 0, "#!"),
    `${key} is always run by bash, so this line does not start ${quoted(program)}`,
    `put the code in a file and call that, or between the lines ${start} and END`,
  );
}

function checkDirectives(context: SlipContext, script: Text, parts: Uint8Array): void {
  for (const match of script.text.matchAll(/(?<![^\n])[ \t]*(#(?:SBATCH|BSUB|PBS|\$))[ \t]+-/g)) {
    const mark = match[1]!;
    const index = match.index + match[0].indexOf("#");
    if (parts[index] !== PART.comment) continue;
    context.diagnostics.warn(
      offsetOf(context, script, index, mark),
      `${mark} lines are only comments here, and do not reach the scheduler`,
      "write resources: { cpus: 4, memory: 8G, time: 2h }, " +
        `and list other options under ${DIRECTIVES[mark]}:`,
    );
    return;
  }
}
