// This machine as a scheduler. Each run gets one detached runner process (see runner.ts).
import { spawn } from "node:child_process";
import { closeSync, existsSync, openSync, rmSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { distFolder } from "../../home.js";
import { formatMemory, setResource } from "../../pipeline/amounts.js";
import type { Resources, Site } from "../../pipeline/model.js";
import { countElements } from "../../system/collections.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import { makeFolders, readIfThere } from "../../system/files.js";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import type { Context, Graph, GraphScheduler, Submission } from "../scheduler.js";
import { accountingFor } from "../shared/exit-log.js";
import { allocationLimits, cgroupMemoryMb, listedGpus } from "./allocation.js";
import {
  type Capacity,
  isOwnFile,
  RUNNER_VERSION,
  runnerFile,
  runnerFolder,
  writeLocalPlan,
  writeRunner,
} from "./files.js";
import { cancel, liveRunner, readQueue } from "./queue.js";
import { reservationOf } from "./ready-queue.js";

/** A wrapper starts with only these variables. It restores the rest from its step's own file. */
const HOST_VARIABLES = ["PATH", "TMPDIR", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

export function local(context: Context): GraphScheduler {
  const { stateFolder } = context;
  const notedJobs = new Set<string>();
  let isChecked = false;
  let cachedCapacity: Capacity | undefined;
  const capacity = (): Capacity => (cachedCapacity ??= capacityOf(context.site));
  return {
    name: "local",
    takes: "graph",
    limits: async () => ({
      maxArray: 10_000,
      maxDependencies: Number.MAX_SAFE_INTEGER,
      counts: "elements",
      ceiling: ({ memoryMb = 0 }) => ({
        cpus: capacity().cpus,
        gpus: capacity().gpus,
        memoryMb: Math.max(capacity().memoryMb, memoryMb),
      }),
    }),
    check(submission: Submission): void {
      if (!isChecked) checkMachine(stateFolder);
      isChecked = true;
      const note = oversizeNote(submission, capacity());
      if (!note || notedJobs.has(submission.job)) return;
      notedJobs.add(submission.job);
      context.note?.(note);
    },
    async launch({ folder, submissions, gates, earlier }: Graph): Promise<string> {
      const env = Object.fromEntries(
        HOST_VARIABLES.map((name) => [name, context.env[name] ?? process.env[name]]),
      );
      // This tells the wrapper that its cgroup is shared with the runner's other tasks.
      env.__flow_local = "1";
      writeLocalPlan(folder, { capacity: capacity(), env, earlier, submissions, gates });
      const runner = liveRunner(stateFolder);
      if (runner && !isOwnFile(runnerFile(runnerFolder(stateFolder)))) {
        const what = "another user's tasks are running in this folder, on the local scheduler";
        throw new SchedulerError("refused", `${what}; wait for them with flow wait`);
      }
      if (runner) writeRunner(folder, runner);
      return String((runner ?? (await startRunner(stateFolder, folder, context.env))).pid);
    },
    async query(open) {
      const { entries } = readQueue(stateFolder, open);
      return { entries, used: countElements(entries.flatMap(({ elements }) => elements)) };
    },
    accounting: async (ended) =>
      accountingFor(stateFolder, ended, () => ({ cause: "lost", detail: "the local runner died" })),
    cancel: (targets) => cancel(stateFolder, targets),
    startNowCommand: ({ token }) => ["touch", join(runnerFolder(stateFolder), `start-${token}`)],
    elementId: ({ id, token }, element) =>
      `${id}.${token.split("-").slice(1).join(".")}.${element}`,
  };
}

function checkMachine(stateFolder: string): void {
  if (!existsSync("/proc/self/stat")) {
    throw new InputError(
      "the local scheduler needs Linux, with /proc mounted",
      "On a Mac, run flow in a Linux container or virtual machine. On Windows, use WSL.",
    );
  }
  const runner = liveRunner(stateFolder);
  if (runner && runner.version !== RUNNER_VERSION) {
    throw new InputError(
      "this run's tasks are being run by another release of flow, which cannot take new ones",
      "Let them end with flow wait, or stop them with flow cancel, and submit again.",
    );
  }
}

/**
 * The capacity is what the site's `local` section states, or else what this process may use. Inside
 * a batch job it is never more than the job was given.
 */
function capacityOf({ file, sections }: Site): Capacity {
  const stated: Resources = {};
  for (const key of ["cpus", "memory"] as const) {
    const value = sections.local?.[key];
    const message = value === undefined ? undefined : setResource(stated, key, String(value));
    if (message)
      throw new InputError([
        { severity: "error", message: `local: ${message}`, place: file ? { file } : undefined },
      ]);
  }
  const bytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  const memoryMb = Math.min(Math.floor(bytes / 2 ** 20), cgroupMemoryMb());
  // A scheduler's context has an environment from which the enclosing job has been taken out.
  const given = allocationLimits(process.env);
  return {
    cpus: Math.min(stated.cpus ?? availableParallelism(), given.cpus),
    memoryMb: Math.min(stated.memoryMb ?? memoryMb, given.memoryMb),
    gpus: listedGpus(process.env).length || undefined,
  };
}

/** Returns a note for the user if a job asks for more than this machine has. */
function oversizeNote({ job, resources }: Submission, machine: Capacity): string | undefined {
  const { cpus, memoryMb, gpus } = reservationOf(resources);
  const alone = "so each of its tasks runs alone";
  if (cpus > machine.cpus)
    return `${job} asks for ${cpus} cpus and this machine has ${machine.cpus}, ${alone}`;
  if (memoryMb > machine.memoryMb) {
    const [asked, available] = [formatMemory(memoryMb), formatMemory(machine.memoryMb)];
    return `${job} asks for ${asked} of memory and this machine has ${available}, ${alone}`;
  }
  if (gpus > (machine.gpus ?? Infinity))
    return `${job} asks for ${gpus} GPUs, and gets the ${machine.gpus} that this machine has`;
  return (resources.nodes ?? 1) > 1
    ? `${job} asks for ${resources.nodes} nodes, and gets only this machine`
    : undefined;
}

/** Starts a runner and hands it its first step. The runner begins work when its input closes. */
async function startRunner(
  stateFolder: string,
  stepFolder: string,
  env: Environment,
): Promise<ProcessId> {
  const folder = runnerFolder(stateFolder);
  makeFolders(folder);
  // The last runner may have been another user's, whose log this user cannot write to.
  if (!isOwnFile(join(folder, "log"))) rmSync(join(folder, "log"), { force: true });
  const log = openSync(join(folder, "log"), "a");
  // execa is not used here, because it would tie the runner's pipes and life to this process.
  const child = spawn(process.execPath, [join(distFolder, "runner.js"), stateFolder], {
    cwd: "/",
    // The runner uses no network, and reading certificates would triple its start-up.
    env: { ...env, NODE_OPTIONS: undefined, NODE_EXTRA_CA_CERTS: undefined },
    detached: true,
    stdio: ["pipe", "pipe", log],
  });
  closeSync(log);
  try {
    const failure = await new Promise<string | undefined>((resolve) => {
      child.stdout?.once("data", () => resolve(undefined));
      child.once("error", (error) => resolve(error.message));
      child.once("exit", () =>
        resolve(readIfThere(join(folder, "log"))?.slice(-2000).trim() ?? ""),
      );
    });
    const runner = failure === undefined ? identify(child.pid!) : undefined;
    if (!runner)
      throw new SchedulerError(
        "refused",
        `the local runner did not start\n${failure ?? ""}`.trim(),
      );
    writeRunner(folder, { ...runner, version: RUNNER_VERSION });
    writeRunner(stepFolder, { ...runner, version: RUNNER_VERSION });
    return runner;
  } finally {
    child.stdin?.destroy();
    child.stdout?.destroy();
    child.unref();
  }
}
