// How flow runs Grid Engine's commands, what their failures mean, and how their XML is read.
import { realpathSync } from "node:fs";
import { basename, delimiter, dirname, join } from "node:path";
import { InputError, type SchedulerFailure } from "../../system/errors.js";
import { readIfThere } from "../../system/files.js";
import { type Environment, type Output, run, which } from "../../system/process.js";
import { type Client, createClient, type ErrorRules, noAnswer } from "../shared/client.js";

const UNREACHABLE =
  /commlib error|unable to (send message to|contact) qmaster|failed receiving gdi request/i;

/** Where Debian keeps the programs that its wrapper script runs. */
const DEBIAN_PROGRAMS = "/usr/lib/gridengine";
const DEBIAN_WRAPPER = "gridengine-wrapper";

/** qsub runs in `workdir`, since it reads `.sge_request` in its own directory. */
export function sgeClient(env: Environment, workdir?: string): Client {
  const clientWith = (own: Environment): Client =>
    createClient({ submitProgram: "qsub", submitEnv: own, queryEnv: own, workdir });
  const asInstalled = clientWith(env);
  let withoutWrapper: Promise<Client> | undefined;
  const wrapped = new Map<string, boolean>();
  return async (argv, timeoutSeconds) => {
    const program = argv[0]!;
    if (!wrapped.has(program)) wrapped.set(program, isWrapped(program, env));
    if (!wrapped.get(program)) return asInstalled(argv, timeoutSeconds);
    withoutWrapper ??= bypassWrapper(env).then(clientWith);
    return (await withoutWrapper)(argv, timeoutSeconds);
  };
}

function isWrapped(program: string, env: Environment): boolean {
  const path = which(program, env);
  return path !== undefined && basename(realpathSync(path)) === DEBIAN_WRAPPER;
}

/**
 * Debian's wrapper takes six times as long as the program, only to name the cell. That is done once
 * here.
 */
async function bypassWrapper(env: Environment): Promise<Environment> {
  let { SGE_ROOT, SGE_CELL } = env;
  if (!SGE_ROOT || !SGE_CELL) {
    const script = '. /etc/default/gridengine && printf "%s\\n" "$SGE_ROOT" "$SGE_CELL"';
    const [root, cell] = (await run(["/bin/sh", "-c", script], { env })).stdout.split("\n");
    SGE_ROOT ||= root;
    SGE_CELL ||= cell;
  }
  if (!SGE_ROOT || !SGE_CELL) return env;
  return { ...env, SGE_ROOT, SGE_CELL, PATH: `${DEBIAN_PROGRAMS}${delimiter}${env.PATH}` };
}

/**
 * Names the cell from its own files, with no call. Cells often share a stock name, so the primary
 * master's host is added. That is the first of `shadow_masters`, and stays so after a failover.
 */
export async function cellName(given: Environment): Promise<string> {
  const env = isWrapped("qsub", given) ? await bypassWrapper(given) : given;
  const folder = join(env.SGE_ROOT ?? "", env.SGE_CELL || "default");
  const firstWord = (file: string): string | undefined =>
    /^[ \t]*([^\s#]+)/m.exec(readIfThere(join(folder, "common", file)) ?? "")?.[1];
  const master = firstWord("shadow_masters") ?? firstWord("act_qmaster") ?? "";
  // A daemon may write its host's name with or without the domain.
  return `${firstWord("cluster_name") ?? folder}@${master.replace(/\.[a-z].*/i, "")}`;
}

export const GRID_ENGINE: ErrorRules = {
  title: "Grid Engine",
  failureKind,
  harmless: /does not exist|already in deletion|has (deleted|registered)|modified hold/,
  complainsOnStdout: true,
};

function failureKind({ status, stdout, stderr }: Output): SchedulerFailure {
  if (status === undefined || status === 0 || UNREACHABLE.test(stderr + stdout))
    return "unreachable";
  return status === 25 || /jobs are allowed per/.test(stderr) ? "full" : "refused";
}

/**
 * PBS has a qsub too, which reads the same options differently. Grid Engine's always lies beside
 * qconf.
 */
export async function refusePbs(env: Environment): Promise<void> {
  const [qsub, qconf] = [which("qsub", env), which("qconf", env)];
  if (!qsub || (qconf && dirname(qsub) === dirname(qconf))) return;
  const { stdout, stderr } = await run([qsub, "--version"], { env, timeoutSeconds: 10 });
  // PBS Pro and OpenPBS say "pbs_version = 2022.1.3", and Torque "Version: 6.1.3".
  const version = /^(pbs_version\b|version:).*/im.exec(`${stdout}\n${stderr}`)?.[0];
  if (!version) return;
  throw new InputError(
    `${qsub} belongs to PBS or Torque (${version.trim()}), not to Grid Engine`,
    "put Grid Engine's qsub first on PATH, or choose another scheduler with --scheduler",
  );
}

/** Reads `90`, `1:30:00` or `2:00:00:00`. Undefined for `INFINITY`. */
export function parseSeconds(text: string | undefined): number | undefined {
  if (!/^[\d:.]+$/.test(text ?? "")) return undefined;
  const parts = text!.split(":").reverse();
  return parts.reduce((sum, part, index) => sum + Number(part) * [1, 60, 3600, 86_400][index]!, 0);
}

/** Reads `23.5G` or `207.555MB`, where capitals are binary units and small letters decimal ones. */
export function parseMegabytes(text: string | undefined): number | undefined {
  const [, number, unit = ""] = /^([\d.]+)([kmgtKMGT]?)B?$/.exec(text ?? "") ?? [];
  if (number === undefined) return undefined;
  const power = ["", "K", "M", "G", "T"].indexOf(unit.toUpperCase());
  return (Number(number) * (unit === unit.toUpperCase() ? 1024 : 1000) ** power) / 2 ** 20;
}

/**
 * An element's children by name. Grid Engine's versions nest the same data differently, so it is
 * searched for.
 */
export interface XmlNode {
  [name: string]: string | XmlNode | (string | XmlNode)[] | undefined;
}

/** Runs `qstat -xml`, and throws unless the whole document came. */
export async function qstatXml(
  client: Client,
  args: string[],
  timeoutSeconds?: number,
): Promise<XmlNode> {
  const [output, { XMLParser }] = await Promise.all([
    client(["qstat", "-xml", ...args], timeoutSeconds),
    import("fast-xml-parser"),
  ]);
  // The parser accepts a document that was cut short, which would pass for jobs having ended. The
  // root's end tag is the only one that is not indented.
  if (
    output.status !== 0 ||
    !/\n<\/(job_info|detailed_job_info|unknown_jobs)>\s*$/.test(output.stdout)
  ) {
    throw noAnswer(GRID_ENGINE, output);
  }
  return new XMLParser({ parseTagValue: false, ignoreAttributes: (name) => name !== "name" }).parse(
    output.stdout,
  );
}

/** The outermost elements, at or below `node`, that have a child or attribute of this name. */
export function having(node: XmlNode[string], child: string): XmlNode[] {
  if (typeof node !== "object") return [];
  if (Array.isArray(node)) return node.flatMap((item) => having(item, child));
  return child in node ? [node] : Object.values(node).flatMap((item) => having(item, child));
}

export function text(node: XmlNode | undefined, child: string): string {
  const value = node?.[child];
  return typeof value === "string" ? value : "";
}

/** The entries of a list such as `<CE_name>h_rt</CE_name><CE_stringval>100</CE_stringval>`. */
export function pairs(node: XmlNode[string], key: string, value: string): Map<string, string> {
  return new Map(having(node, key).map((entry) => [text(entry, key), text(entry, value)]));
}
