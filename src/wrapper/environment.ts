// Writes the bash file that gives a task the submitter's environment.
import { createHash } from "node:crypto";
import type { Environment } from "../system/process.js";
import { quote } from "../system/quote.js";

/** Bash sets these itself, and refuses to have most of them assigned. */
const BASH_OWN =
  /^(_|BASH(OPTS|PID|_VERSINFO|_VERSION)?|EUID|GROUPS|OLDPWD|PPID|PWD|SHELLOPTS|SHLVL|UID)$/;

/** A scheduler may give the job a private folder, or GPUs other than the submitter's. */
const JOB_MAY_SET = /^(TMPDIR|(CUDA|ROCR)_VISIBLE_DEVICES|ZE_AFFINITY_MASK)$/;

/** These belong to a login session, so they must never replace the job's own. */
const LOGIN = /^(KRB5CCNAME|XDG_(RUNTIME_DIR|SESSION_\w+)|SSH_\w+|DBUS_SESSION_BUS_ADDRESS)$/;

/**
 * What a job may lack even though it inherited the submitter's environment: the names that the
 * wrapper uses, and those that flow keeps from sbatch.
 */
const MAY_BE_LOST = [
  /^[a-z]/,
  /^(LC_ALL|IFS|TMOUT|POSIXLY_CORRECT|GLOBIGNORE|TMP|MASK)$/,
  /_(FOLDER|SLOT|COUNT|SIZE|ELEMENT|SIGNALS|SECONDS|BYTES|CODE|PROGRAM)$/,
  /^(SLURM|SRUN|SBATCH|SALLOC)_|_DEVICE|^ZE_/,
];

/** The wrapper may have an array with such a name, and bash cannot export an array. */
const MAY_BE_ARRAY = /^(row_|run_|STOP_SIGNALS$)/;

const MARK = "__flow_environment_id";

/**
 * A variable to submit a Slurm job with, since sbatch passes the environment on. A job that has
 * it keeps what it inherited, so that a site's prolog has the last word, as in any other batch job.
 * A follow-up passes on the mark that it was given.
 */
export function environmentMark(env: Environment): Environment {
  const digest = createHash("sha256").update(JSON.stringify(env)).digest("hex");
  return { [MARK]: env[MARK] ?? digest.slice(0, 16) };
}

/** The script restores exported functions too. */
export function environmentScript(env: Environment): string {
  const mark = environmentMark(env)[MARK]!;
  const unlessInherited = [`${MARK}=${quote(mark)}`];
  const unlessSet: string[] = [];
  const always: string[] = [];
  const functions: string[] = [];
  for (const [name, value] of Object.entries(env)) {
    if (value === undefined || name === MARK || BASH_OWN.test(name)) continue;
    const functionName = /^BASH_FUNC_([\w:.-]+)(?:%%|\(\))$/.exec(name)?.[1];
    if (functionName && value.startsWith("() {")) {
      const define = `builtin eval ${quote(`${functionName} ${value}`)} 2>/dev/null`;
      functions.push(`${define} && builtin export -f -- ${functionName}`);
    } else if (/^[A-Za-z_]\w*$/.test(name)) {
      const isInherited = !JOB_MAY_SET.test(name) && !MAY_BE_LOST.some((lost) => lost.test(name));
      if (MAY_BE_ARRAY.test(name)) always.push(`builtin unset -v ${name}`);
      if (!isInherited) always.push(exportCommand(name, value));
      else if (LOGIN.test(name)) unlessSet.push(exportCommand(name, value));
      else unlessInherited.push(`${name}=${quote(value)}`);
    }
  }
  return [
    `if [[ -z \${SLURM_JOB_ID-} || \${${MARK}-} != ${quote(mark)} ]]; then`,
    // One command is quicker for bash than one for each variable.
    `builtin export ${unlessInherited.join(" \\\n")}`,
    ...unlessSet,
    "fi",
    ...always,
    ...functions,
    "builtin :\n",
  ].join("\n");
}

function exportCommand(name: string, value: string): string {
  const command = `builtin export ${name}=${quote(value)}`;
  if (!JOB_MAY_SET.test(name) && !LOGIN.test(name)) return command;
  // The login's runtime folder is on the login node alone.
  const isElsewhere = name === "XDG_RUNTIME_DIR" ? ` || ! -d ${quote(value)}` : "";
  return `[[ -n \${${name}:-}${isElsewhere} ]] || ${command}`;
}
