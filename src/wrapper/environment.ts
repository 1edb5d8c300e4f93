import type { Environment } from "../system/process.js";
import { quote } from "../system/quote.js";

/** Bash sets these itself, and refuses to have most of them assigned. */
const BASH_OWN =
  /^(_|BASH|BASHOPTS|BASHPID|BASH_VERSINFO|BASH_VERSION|EUID|GROUPS|OLDPWD|PPID|PWD|SHELLOPTS|SHLVL|UID)$/;

/** A bash file that gives a task the submitter's environment, exported functions included. */
export function environmentScript(env: Environment): string {
  const assignments: string[] = [];
  const lines: string[] = [];
  for (const [name, value] of Object.entries(env)) {
    if (value === undefined || BASH_OWN.test(name)) continue;
    const functionName = /^BASH_FUNC_([\w:.-]+)(?:%%|\(\))$/.exec(name)?.[1];
    if (functionName && value.startsWith("() {")) {
      lines.push(
        `builtin eval ${quote(`${functionName} ${value}`)} 2>/dev/null && builtin export -f -- ${functionName}`,
      );
    } else if (/^(TMPDIR|(CUDA|ROCR)_VISIBLE_DEVICES)$/.test(name)) {
      // A scheduler may have given the job a private folder, or GPUs other than the submitter's.
      lines.push(`[[ -n \${${name}:-} ]] || builtin export ${name}=${quote(value)}`);
    } else if (/^[A-Za-z_]\w*$/.test(name)) {
      assignments.push(`  ${name}=${quote(value)}`);
    }
  }
  return [
    ...(assignments.length > 0 ? [["export", ...assignments].join(" \\\n")] : []),
    ...lines,
    "builtin :",
    "",
  ].join("\n");
}
