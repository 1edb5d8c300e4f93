// The clusters that the suite runs on. Slurm has several: see ../README.md.
import { join } from "node:path";
import type { SchedulerName } from "../../../src/pipeline/model.js";
import { pbsEnv, pbsIsDouble } from "./pbs.js";
import { isNfs, type NfsCluster, nfsFolder, nfsScript } from "./real-nfs.js";

export type ClusterName = SchedulerName | "slurm-nodes" | NfsCluster;

/** Ordinary accounts that every Debian has. Slurm 26.05 refuses `nobody`. */
export const accounts = { nobody: 65534, daemon: 1, bin: 2, sys: 3, games: 5 };
export type Account = keyof typeof accounts;

export interface Cluster {
  name: ClusterName;
  scheduler: SchedulerName;
  /** Variables that send the scheduler's commands to this cluster. */
  env: Record<string, string>;
  /** Who runs flow, where the tests are run by root. Root is allowed things that hide faults. */
  account?: Account;
  /** Set if projects live on a shared file system: its folder on a client, and on the server. */
  shared?: { client: string; server: string };
  /** Put before one of the scheduler's commands, if this host cannot run it directly. */
  enter?: string[];
}

export function clusterNamed(name: ClusterName): Cluster {
  const account = process.getuid?.() === 0 ? "bin" : undefined;
  if (name === "pbs") {
    return { name, scheduler: name, env: pbsEnv, account: pbsIsDouble ? undefined : account };
  }
  if (isNfs(name)) {
    return {
      name,
      scheduler: "slurm",
      env: { SLURM_CONF: join(nfsFolder, "etc/slurm.conf"), WORK_TRACE: "/dev/tcp/control/7002" },
      shared: { client: join(nfsFolder, name), server: join(nfsFolder, "server") },
      enter: [nfsScript, "slurm"],
    };
  }
  if (name !== "slurm-nodes") {
    return { name, scheduler: name, env: {}, account: name === "sge" ? account : undefined };
  }
  const folder = process.env.FLOW_NODES ?? "/FLOW_NODES is not set";
  return {
    name,
    scheduler: "slurm",
    env: {
      SLURM_CONF: join(folder, "slurm.conf"),
      PATH: `${join(folder, "bin")}:${process.env.PATH}`,
    },
    account,
    shared: { client: join(folder, "shared"), server: join(folder, "server") },
  };
}

/** Put before a command. Needs root. */
export function runAs(account: Account): string[] {
  const id = accounts[account];
  return ["setpriv", `--reuid=${id}`, `--regid=${id}`, "--clear-groups"];
}
