// How flow runs Slurm's commands, what their failures mean, and how their fields are read.
import type { SchedulerFailure } from "../../system/errors.js";
import { type Environment, type Output, without } from "../../system/process.js";
import { environmentMark } from "../../wrapper/environment.js";
import { type Client, createClient, type ErrorRules } from "../shared/client.js";

/**
 * These variables hide jobs from a query even when it names them, or make scancel skip some or ask
 * first.
 */
const FILTERS = /^(SQUEUE|SCANCEL|SACCT|SINFO|SCONTROL)_/;
/**
 * These variables would reshape a job, block the call or move the log. Defaults such as
 * SBATCH_ACCOUNT are the user's to set.
 */
const RESHAPING =
  /^SBATCH_(ARRAY_INX|WAIT|EXPORT|GET_USER_ENV|JOB_NAME|INPUT|OUTPUT|ERROR|OPEN_MODE|(NO_)?REQUEUE|SIGNAL|DEBUG)$/;

const UNREACHABLE =
  /Unable to contact slurm|Socket timed out|Zero Bytes were transmitted|Connection (refused|reset|timed out)|Communication \w+ failure|backup controller in standby|Unexpected message received/i;

export function slurmClient(given: Environment, workdir?: string): Client {
  const cluster = chosenCluster(given);
  return createClient({
    submitProgram: "sbatch",
    submitEnv: { ...without(given, RESHAPING), ...environmentMark(given) },
    queryEnv: {
      ...without(given, FILTERS),
      // Without this, squeue shortens a long list of array elements.
      SLURM_BITSTR_LEN: "0",
      // Times are otherwise printed in the user's own format, and with no zone.
      SLURM_TIME_FORMAT: "%s",
      ...(cluster && { SLURM_CLUSTERS: cluster }),
    },
    workdir,
  });
}

/** The cluster that the environment sends jobs to, if it is not this host's own. */
export function chosenCluster(env: Environment): string | undefined {
  return env.SBATCH_CLUSTERS || env.SLURM_CLUSTERS || undefined;
}

export const SLURM: ErrorRules = {
  title: "Slurm",
  failureKind,
  harmless: /Invalid job id|already (finished|completing or completed)|no longer pending|No error/i,
};

function failureKind({ status, stderr }: Output): SchedulerFailure {
  if (status === undefined || status === 0 || UNREACHABLE.test(stderr)) return "unreachable";
  if (/(Max|Grp)SubmitJob|Resource temporarily unavailable|job queue (is )?full/i.test(stderr))
    return "full";
  return /Job dependency problem/.test(stderr) ? "stale" : "refused";
}

/** Reads `[[D-]HH:]MM:SS`. Undefined for `UNLIMITED`, `NOT_SET` and the like. */
export function parseDuration(text: string | undefined): number | undefined {
  const match = /^(?:(?:(\d+)-)?(\d+):)?(\d+):(\d+)(?:\.\d+)?$/.exec(text ?? "");
  if (!match) return undefined;
  const [, days = 0, hours = 0, minutes, seconds] = match;
  return ((Number(days) * 24 + Number(hours)) * 60 + Number(minutes)) * 60 + Number(seconds);
}

/** Reads a whole number. Undefined for `UNLIMITED`, an empty field and the like. */
export function parseCount(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? "") ? Number(text) : undefined;
}

/** The fields of each line of `a|b|c` output. */
export function rows(text: string): string[][] {
  return text
    .split("\n")
    .filter((line) => line.includes("|"))
    .map((line) => line.split("|"));
}
