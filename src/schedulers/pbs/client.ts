// How flow runs PBS's commands, and what their failures mean.
import { InputError, type SchedulerFailure } from "../../system/errors.js";
import { type Environment, type Output, run, which } from "../../system/process.js";
import { type Client, createClient, type ErrorRules, noAnswer } from "../shared/client.js";

/**
 * Each command takes a reserved port, which stays in use for a minute. After some 500 commands the
 * next one therefore waits that long for a port, and then succeeds.
 */
const CALL_SECONDS = 180;

const UNREACHABLE =
  /cannot connect to (server|host)|Couldn't connect to|Connection (refused|reset|timed out)|Communication failure|End of File|Premature end of message|Protocol failure/i;
/** What any command says of a job that has left the queue, with and without job history. */
const GONE = /Unknown Job Id|Job has finished/;

export const PBS: ErrorRules = {
  title: "PBS",
  failureKind,
  // qdel gives the last of these for a subjob that is already exiting.
  harmless: new RegExp(`${GONE.source}|finished array subjob|invalid for state of job`),
};

export function pbsClient(env: Environment, workdir?: string): Client {
  const client = createClient({
    submitProgram: "qsub",
    submitEnv: env,
    // qstat prints times in the local zone, and does not name it.
    queryEnv: { ...env, TZ: "UTC0" },
    workdir,
  });
  return (argv, timeoutSeconds = CALL_SECONDS) => client(argv, timeoutSeconds);
}

function failureKind({ status, stderr }: Output): SchedulerFailure {
  // qsub exits with the low byte of PBS's error number, such as 170 for an unknown queue. The shell
  // that runs qsub takes that for a signal, but after a real kill qsub's is not the last line.
  const wasKilled = status === undefined && !/(^|\n)qsub: .*$/.test(stderr.trimEnd());
  if (wasKilled || status === 0 || UNREACHABLE.test(stderr)) return "unreachable";
  return /would exceed|Maximum number of jobs/.test(stderr) ? "full" : "refused";
}

/**
 * What qstat prints about those of these jobs that are left. With -E it makes one connection, where
 * it would make one for each job. Throws if PBS could not be asked.
 */
export async function qstatJobs(client: Client, options: string[], ids: string[]): Promise<string> {
  const output = await client(["qstat", "-E", ...options, ...ids]);
  const allGone = GONE.test(output.stderr) && !UNREACHABLE.test(output.stderr);
  if (output.status === undefined || (output.status !== 0 && !allGone)) throw noAnswer(PBS, output);
  return output.stdout;
}

/** `12[].server` and `[3]` give `12[3].server`. */
export function subjobId(id: string, index: number | string): string {
  return id.replace("[]", `[${index}]`);
}

/** Throws InputError unless the commands on PATH are those of PBS Professional or OpenPBS. */
export async function checkCommands(env: Environment): Promise<void> {
  const qstat = which("qstat", env);
  if (!qstat) return;
  const { status, stdout, stderr } = await run([qstat, "--version"], { env, timeoutSeconds: 15 });
  const said = `${stdout}\n${stderr}`;
  // A site's script around qstat may contact the server first, and fail if that is down.
  if (status === undefined || /^pbs_version\b/m.test(said) || UNREACHABLE.test(said)) return;
  const torque = /^version: *(\S+)/im.exec(said)?.[1];
  if (torque) {
    throw new InputError(
      `${qstat} belongs to Torque ${torque}, which flow does not support`,
      "flow runs on PBS Professional and OpenPBS. To run on this machine, pass --scheduler local",
    );
  }
  throw new InputError(
    `${qstat} does not belong to PBS Professional or OpenPBS`,
    "Grid Engine and Slurm have a qstat too. Put PBS's first on PATH, or leave out --scheduler pbs",
  );
}
