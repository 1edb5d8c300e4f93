// What is really there, seen without flow: processes, the scheduler's queue, accounts and mounts.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { execa, execaSync } from "execa";
import type { Account } from "./clusters.js";
import { applications, isLive } from "./hadoop.js";
import { type Project, until } from "./project.js";
import { facts } from "./schedulers.js";

export { runAs } from "./clusters.js";

/** For `unless`. */
export const notRoot = process.getuid?.() !== 0 && "needs root";

/** For `unless`: which of these programs are not on PATH. CI must have them, so there the case runs and fails. */
export function lacks(...programs: string[]): string | false {
  const absent = programs.filter(
    (name) => execaSync("bash", ["-c", 'command -v "$0"', name], { reject: false }).failed,
  );
  return absent.length > 0 && !process.env.CI && `needs ${absent.join(", ")} on PATH`;
}

/** Runs another program as flow is run: in the project's folder and environment. */
export function shell(p: Project, command: string, ...args: string[]) {
  return execa(command, args, { cwd: p.dir, env: p.env, extendEnv: false, stdin: "ignore" });
}

/** The live processes that came of this project: its folder is in their arguments or their environment. */
export function processes(p: Project): { pid: number; argv: string[] }[] {
  return readdirSync("/proc").flatMap((pid) => {
    if (!/^\d+$/.test(pid)) return [];
    try {
      const [argv, environment] = ["cmdline", "environ"].map((file) =>
        readFileSync(`/proc/${pid}/${file}`, "utf8"),
      );
      return `${argv}${environment}`.includes(basename(p.root))
        ? [{ pid: Number(pid), argv: argv!.split("\0") }]
        : [];
    } catch {
      return []; // It ended meanwhile, or is someone else's.
    }
  });
}

/** Those that run flow's own JavaScript. */
export function flowProcesses(p: Project) {
  return processes(p).filter(({ argv }) => /\/dist\/[\w-]+\.js$/.test(argv[1] ?? ""));
}

/** Kills the running task and its wrapper as a failing node would: neither sees the other go. */
export async function killSilently(p: Project): Promise<void> {
  const victims = processes(p).filter(({ argv }) => /\/(wrapper\.sh|work)$/.test(argv[1] ?? ""));
  await shell(
    p,
    "bash",
    "-c",
    'kill -STOP "$@"; kill -KILL "$@"; true',
    "-",
    ...victims.map(({ pid }) => `${pid}`),
  );
}

/** Whether the scheduler holds any job of this project's run, in any state. */
export async function inQueue(p: Project, run = "pipeline"): Promise<boolean> {
  if (p.scheduler === "yarn") return (await applications(p, run)).some(isLive);
  const { list } = facts[p.scheduler];
  if (!list) return false;
  const { id } = JSON.parse(p.read(`.flow/${run}/run.json`));
  // Past any shims, and past Debian's slow script around qstat.
  const ahead = p.scheduler === "sge" ? "/usr/lib/gridengine:" : "";
  const env = { ...p.env, PATH: p.env.PATH?.replace(`${join(p.rig, "bin")}:`, ahead) };
  const [command, ...args] = [...(p.cluster.enter ?? []), ...list];
  const { all, exitCode, message } = await execa(command!, args, {
    env,
    all: true,
    reject: false,
  });
  if (exitCode !== 0 && !all.includes("No unfinished job")) throw new Error(message);
  return all.includes(id);
}

/** Waits until nothing of the project is left, in the queue or on this machine. */
export async function drained(p: Project, run?: string): Promise<void> {
  await until("the queue to drain", async () => !(await inQueue(p, run)), 1000);
  await until("the project's processes to end", () => processes(p).length === 0, 1000);
}

/** From now on flow runs as this account. Needs root. */
export function become(p: Project, account: Account): void {
  p.become(account);
}

/** Makes the project an ordinary user's, if the tests are not run by one already. */
export async function disown(p: Project, account: Account = p.owner ?? "nobody"): Promise<void> {
  if (notRoot) return;
  p.become(account);
  p.owner = account;
  await execa("chown", ["-R", `${account}:`, p.root]);
}

/**
 * Ends what is left of a job that Grid Engine has rescheduled, and tells whether its node has
 * forgotten it. While other jobs start and end on that node, Grid Engine may never stop it itself.
 */
export function endRescheduled(p: Project, id: string): boolean {
  for (const { pid, argv } of processes(p)) {
    try {
      if (!argv[0]?.includes("sge_")) process.kill(pid, "SIGKILL");
    } catch {
      // It has just ended.
    }
  }
  return !existsSync(`${process.env.SGE_ROOT}/spool/execd/localhost/active_jobs/${id}.1`);
}
