import { spawn } from "node:child_process";
import { closeSync, existsSync, mkdirSync, openSync } from "node:fs";
import { availableParallelism, totalmem } from "node:os";
import { join } from "node:path";
import { distFolder } from "../../home.js";
import type { Resources, Site } from "../../pipeline/model.js";
import { formatMemory, setResource } from "../../pipeline/units.js";
import { InputError, SchedulerError } from "../../system/errors.js";
import { readIfThere } from "../../system/files.js";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import { countElements } from "../../system/ranges.js";
import type { Context, Graph, GraphScheduler, Submission } from "../scheduler.js";
import { accountingFor } from "../shared/exit-log.js";
import { cancel } from "./cancel.js";
import { type Capacity, runnerFolder, writeLocalPlan, writeRunner } from "./files.js";
import { liveRunner, readQueue } from "./queue.js";
import { request } from "./ready-queue.js";

/** All that a wrapper starts with. It restores the rest, which may differ from step to step, by itself. */
const NODE_VARIABLES = ["PATH", "TMPDIR", "CUDA_VISIBLE_DEVICES"];

/** This machine, as a scheduler: one detached runner for each run. */
export function local(context: Context): GraphScheduler {
  const { stateFolder } = context;
  const noted = new Set<string>();
  let known: Capacity | undefined;
  const capacity = (): Capacity => (known ??= capacityOf(context.site));
  return {
    name: "local",
    takes: "graph",
    limits: async () => ({
      maxArray: 10_000,
      maxDependencies: Number.MAX_SAFE_INTEGER,
      counts: "elements",
      ceiling: ({ memoryMb = 0 }) => ({ memoryMb: Math.max(capacity().memoryMb, memoryMb) }),
    }),
    check(submission: Submission): void {
      if (!existsSync("/proc/self/stat"))
        throw new InputError("the local scheduler needs Linux, with /proc mounted");
      const note = shortfall(submission, capacity());
      if (!note || noted.has(submission.job)) return;
      noted.add(submission.job);
      context.note?.(note);
    },
    async launch({ folder, submissions, gates, earlier }: Graph): Promise<string> {
      const env = Object.fromEntries(
        NODE_VARIABLES.map((name) => [name, context.env[name] ?? process.env[name]]),
      );
      writeLocalPlan(folder, { capacity: capacity(), env, earlier, submissions, gates });
      const runner = liveRunner(stateFolder);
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
    elementId: ({ id, token }, element) =>
      `${id}.${token.split("-").slice(1).join(".")}.${element}`,
  };
}

/** The site's `local` section, else what this process may use. */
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
  return {
    cpus: stated.cpus ?? availableParallelism(),
    memoryMb: stated.memoryMb ?? Math.floor(bytes / 2 ** 20),
  };
}

function shortfall({ job, resources }: Submission, has: Capacity): string | undefined {
  const { cpus, memoryMb } = request(resources);
  const alone = "so each of its tasks runs alone";
  if (cpus > has.cpus)
    return `${job} asks for ${cpus} cpus and this machine has ${has.cpus}, ${alone}`;
  if (memoryMb > has.memoryMb) {
    return `${job} asks for ${formatMemory(memoryMb)} of memory and this machine has ${formatMemory(has.memoryMb)}, ${alone}`;
  }
  return (resources.nodes ?? 1) > 1
    ? `${job} asks for ${resources.nodes} nodes, and gets only this machine`
    : undefined;
}

/** The runner begins when its input closes, by which time it has been given its first step. */
async function startRunner(
  stateFolder: string,
  stepFolder: string,
  env: Environment,
): Promise<ProcessId> {
  const folder = runnerFolder(stateFolder);
  mkdirSync(folder, { recursive: true });
  const log = openSync(join(folder, "log"), "a");
  // Not execa, which would tie the runner's pipes and life to this process.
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
    writeRunner(folder, runner);
    writeRunner(stepFolder, runner);
    return runner;
  } finally {
    child.stdin?.destroy();
    child.stdout?.destroy();
    child.unref();
  }
}
