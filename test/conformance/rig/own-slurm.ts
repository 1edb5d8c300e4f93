// A Slurm for one test file, with settings that the common cluster must not have.
import { chmodSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll } from "vitest";
import { type Project, repository } from "./project.js";

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const server = createServer().once("error", () => resolve(false));
    server.listen(port, "127.0.0.1", () => server.close(() => resolve(true)));
  });
}

/**
 * Three free ports from 17300. The search starts at random, since other test files search at the
 * same time.
 */
async function freePorts(): Promise<number> {
  for (;;) {
    const port = 17300 + 3 * Math.floor(Math.random() * 200);
    if ((await Promise.all([port, port + 1, port + 2].map(isFree))).every(Boolean)) return port;
  }
}

/**
 * Call at the top of a test file. The cluster starts when a case first uses it, and stops after the
 * file. Needs root.
 */
export function ownSlurm(
  settings: string[],
  { accounting = false, submitFilter = "", taskProlog = "" } = {},
) {
  const script = join(repository, "test/clusters/slurm.sh");
  let env: Record<string, string> | undefined;
  let started: Promise<void> | undefined;

  async function start() {
    const folder = mkdtempSync(join(tmpdir(), "flow-slurm-"));
    chmodSync(folder, 0o755);
    env = {
      FLOW_CLUSTER_DIR: folder,
      FLOW_SLURM_PORT: String(await freePorts()),
      FLOW_SLURM_ACCOUNTING: accounting ? "1" : "0",
      FLOW_SLURM_CONF: settings.join("\n"),
      FLOW_SLURM_FILTER: submitFilter,
      FLOW_SLURM_PROLOG: taskProlog,
      SLURM_CONF: join(folder, "slurm/slurm.conf"),
    };
    await execa(script, ["up"], { env, stdin: "ignore" });
  }

  afterAll(async () => {
    if (!env) return;
    await execa(script, ["down"], { env, stdin: "ignore" });
    rmSync(env.FLOW_CLUSTER_DIR!, { recursive: true });
  });

  return {
    /** Points the project at this cluster. */
    async serve(p: Project): Promise<void> {
      started ??= start();
      await started;
      p.env.SLURM_CONF = env!.SLURM_CONF;
    },
    controllerPid: () =>
      Number(readFileSync(join(env!.FLOW_CLUSTER_DIR!, "slurm/slurmctld.pid"), "utf8")),
    startController: () => execa("/usr/sbin/slurmctld", { env, stdio: "ignore" }),
  };
}
