// The cluster on real NFS (test/clusters/real-nfs.sh), and the share of the cases that run on it.
import { join } from "node:path";
import { execa } from "execa";

export const NFS_CLUSTERS = ["nfs4", "nfs3"] as const;
export type NfsCluster = (typeof NFS_CLUSTERS)[number];

export const nfsFolder = process.env.FLOW_NFS ?? "/FLOW_NFS is not set";
export const nfsScript = join(nfsFolder, "real-nfs.sh");

export function isNfs(name: string): name is NfsCluster {
  return NFS_CLUSTERS.includes(name as NfsCluster);
}

/** Runs one of that script's commands, and gives what it printed. */
export async function realNfs(...words: string[]): Promise<string> {
  return (await execa(nfsScript, words, { stdin: "ignore" })).stdout;
}

/** How the names begin of the cases that CI runs there. A process starts slowly in a guest. */
export const NFS_SHARE: Record<NfsCluster, string[]> = {
  nfs4: ["a sample goes through a scatter and a gather"],
  nfs3: ["every attempt is a transaction"],
};

/** Whether a case that was written for other clusters runs on this one too. */
export function runsOnNfs(cluster: NfsCluster, name: string): boolean {
  if (process.env.FLOW_TEST_NFS_ALL) return true;
  return NFS_SHARE[cluster].some((start) => name.startsWith(start));
}
