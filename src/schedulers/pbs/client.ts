// How flow runs PBS's commands, what their failures mean, and how their listings are read.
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

/** Whether this is the id of an array or a subjob, and not of a plain job. */
export function isArray(id: string): boolean {
  return id.includes("[");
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

// Reads the long listings of qstat and pbsnodes. Their JSON is not used: it is invalid if any job's
// environment holds a byte that is not UTF-8, and it turns text such as 007 into a number.

/** A job, queue, server or host. */
export interface PbsObject {
  name: string;
  attributes: Record<string, string | undefined>;
}

/**
 * Each object is a heading and indented lines of `name = value`. qstat folds a long line with a
 * newline and a tab. Jobs must be listed with -w, or a newline in a job's environment would be
 * printed as it is, and would start what looks like another job.
 */
export function parseObjects(text: string): PbsObject[] {
  const objects: PbsObject[] = [];
  for (const line of text.replaceAll("\n\t", "").split("\n")) {
    const [, name, value] = /^ +(\S+) = (.*)$/s.exec(line) ?? [];
    const attributes = objects.at(-1)?.attributes;
    if (name !== undefined && attributes) {
      // A limit is printed once for each user or group that it names.
      attributes[name] = name in attributes ? `${attributes[name]},${value}` : value;
    } else if (/^\S/.test(line)) {
      const heading = line.replace(/^(Job Id|Queue|Server): */, "").trim();
      objects.push({ name: heading, attributes: Object.create(null) });
    }
  }
  return objects;
}

export function parseCount(text: string | undefined): number | undefined {
  return /^\d+$/.test(text ?? "") ? Number(text) : undefined;
}

/** Reads `[[HH:]MM:]SS`. */
export function parseSeconds(text: string | undefined): number | undefined {
  if (text === undefined || !/^\d+(:\d+){0,2}$/.test(text)) return undefined;
  return text.split(":").reduce((total, part) => total * 60 + Number(part), 0);
}

/** Reads `4268kb` or `2gb`. Units are binary, and a word (`w`) has 8 bytes. */
export function parseMegabytes(text: string | undefined): number | undefined {
  const [, number, prefix = "", unit] = /^(\d+)([kmgtp])?([bw])?$/i.exec(text ?? "") ?? [];
  if (number === undefined) return undefined;
  const power = ["", "k", "m", "g", "t", "p"].indexOf(prefix.toLowerCase());
  const bytes = Number(number) * 1024 ** power * (unit?.toLowerCase() === "w" ? 8 : 1);
  return bytes / 2 ** 20;
}
