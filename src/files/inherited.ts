// The variables of the submitter's shell that tasks inherit, and the hashes by which they are watched.
import type * as ChildProcess from "node:child_process";
import { createHash } from "node:crypto";
import { createRequire } from "node:module";
import type { Environment } from "../system/process.js";
import { isSecretName } from "../system/secrets.js";
import type { FileContext } from "./manifest.js";

const environments = new WeakMap<object, () => Environment>();

/**
 * `flow wait` may do a follow-up job's work from another shell than the submit's. The new tasks get
 * the submit's environment, which this file sets, and so that is the one to record.
 */
export function inheritFromFile({ listing }: FileContext, file: string): void {
  // A follow-up job has that environment itself.
  if (process.env.__flow_environment_id !== undefined) return;
  let environment: Environment | undefined;
  environments.set(listing, () => {
    // This module is slow to load, and few commands need it.
    const { spawnSync }: typeof ChildProcess = createRequire(import.meta.url)("node:child_process");
    const program = '. "$1" && exec /usr/bin/env -0';
    environment ??= Object.fromEntries(
      spawnSync("bash", ["-c", program, "flow", file], {
        env: { PATH: process.env.PATH },
        encoding: "utf8",
      })
        .stdout.split("\0")
        .map((entry) => entry.split(/=(.*)/s, 2)),
    );
    return environment!;
  });
}

export function inherited({ listing }: FileContext, name: string): string | undefined {
  return (environments.get(listing)?.() ?? process.env)[name];
}

/** Undefined if the variable is unset. The run's salt keeps a value from being looked up. */
export function variableHash(context: FileContext, name: string): string | undefined {
  const { run } = context;
  const value = inherited(context, name);
  if (value === undefined) return undefined;
  const hash = createHash("sha256").update(`${run.history.salt}\0${name}\0${value}`);
  return hash.digest("base64url").slice(0, 16);
}

export function isWatchedVariable(name: string): boolean {
  return /^[A-Za-z]/.test(name) && !DIFFERS_BY_SESSION.test(name) && !isSecretName(name);
}

/** These say who runs a task, where, and with which installed software, and not what it computes. */
const DIFFERS_BY_SESSION = new RegExp(
  `^(${[
    "HOME|USER|LOGNAME|E?UID|BUCKETS|SHELL|SHLVL|TERM|DISPLAY|HOST|HOSTNAME|(OLD)?PWD|TMPDIR|TE?MP",
    "PPID|RANDOM|SECONDS|LINENO|IFS|OPTARG|OPTIND|REPLY|PS[1-4]|COLUMNS|LINES|BASH.*|(SSH|XDG)_.*",
    "(|C|MAN|CD|CLASS|PYTHON|MODULE|LIBRARY_|LD_LIBRARY_|PKG_CONFIG_)PATH|PERL5LIB|R_LIBS.*",
    "VIRTUAL_ENV|LOADEDMODULES|(CONDA|MAMBA|LMOD)_.*|MODULESHOME|EBROOT.*",
    "(FLOW|SLURM|SGE|LSB|LSF|PBS|YARN)_.*|JOB_(ID|NAME)|NSLOTS|NHOSTS|NCPUS|QUEUE|PE_HOSTFILE",
    "CONTAINER_ID|CUDA_VISIBLE_DEVICES|OMP_NUM_THREADS",
  ].join("|")})$`,
);
