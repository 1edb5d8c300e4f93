// Which schedulers the suite runs on, and what the tests know about each without asking flow.
import { execa } from "execa";
import type { SchedulerName } from "../../../src/pipeline/model.js";
import { type ClusterName, clusterNamed } from "./clusters.js";
import { isNfs, NFS_CLUSTERS } from "./real-nfs.js";

export type { SchedulerName };

interface Facts {
  /** How to get one. */
  start: string;
  /** Succeeds if it answers. */
  probe: string[];
  /** Its commands that flow may call. The first one submits. */
  commands: string[];
  /** The most calls that one reading of the queue takes, if that is more than one. */
  queryCalls?: number;
  /** Prints the names of the jobs that it still holds. */
  list?: string[];
  /** Ends a job or element, as a person would. */
  kill?: string;
  /** What its commands say when it is down. */
  down?: string;
}

export const facts: Record<SchedulerName, Facts> = {
  local: { start: "nothing to start", probe: ["true"], commands: [] },
  slurm: {
    start: 'test/clusters/slurm.sh up; eval "$(test/clusters/slurm.sh env)"',
    probe: ["squeue", "-h", "-n", "flow-probe"],
    commands: ["sbatch", "squeue", "scontrol", "scancel", "sacct", "sacctmgr", "sinfo"],
    list: ["squeue", "-h", "-o", "%j"],
    kill: "scancel",
    down: "error: Unable to contact slurm controller (connect failure)",
  },
  sge: {
    start: 'test/clusters/sge.sh up; eval "$(test/clusters/sge.sh env)"',
    probe: ["qconf", "-sh"],
    commands: ["qsub", "qstat", "qrls", "qdel", "qacct", "qconf", "qalter", "qmod"],
    list: ["qstat", "-xml", "-u", "*"],
    kill: "qdel",
    down: 'error: commlib error: got select error (Connection refused)\nunable to send message to qmaster using port 6444 on host "localhost": got send error',
  },
  lsf: {
    start: 'test/clusters/lsf-double.sh up; eval "$(test/clusters/lsf-double.sh env)"',
    probe: ["bqueues"],
    commands: ["bsub", "bjobs", "bresume", "bkill", "bmod", "bparams", "bqueues"],
    list: ["bjobs", "-w", "-u", "all"],
    kill: "bkill",
    down: "batch system daemon not responding ... still trying",
  },
  pbs: {
    start: 'test/clusters/pbs-double.sh up; eval "$(test/clusters/pbs-double.sh env)"',
    probe: ["pbsnodes", "-a"],
    commands: ["qsub", "qselect", "qstat", "qrls", "qdel", "qalter", "pbsnodes"],
    queryCalls: 3,
    list: ["qstat", "-f"],
    kill: "qdel",
    down: "Connection refused\nqstat: cannot connect to server head (errno=15010)",
  },
  yarn: {
    start: 'test/clusters/yarn.sh up; eval "$(test/clusters/yarn.sh env)"',
    probe: ["bash", "-c", 'test -r "$HADOOP_CONF_DIR/yarn-site.xml"'],
    commands: [],
  },
};

export const everyCluster = [
  ...Object.keys(facts),
  "slurm-nodes",
  ...NFS_CLUSTERS,
] as ClusterName[];

/** The clusters named in FLOW_TEST_SCHEDULERS. */
export const chosen = (process.env.FLOW_TEST_SCHEDULERS || "local").split(",").map((name) => {
  if (!everyCluster.includes(name as ClusterName))
    throw new Error(`FLOW_TEST_SCHEDULERS: "${name}" is not one of ${everyCluster}`);
  return name as ClusterName;
});

export function howToStart(name: ClusterName): string {
  if (isNfs(name)) return facts.slurm.start.replaceAll("slurm.sh", "real-nfs.sh");
  if (name !== "slurm-nodes") return facts[name].start;
  return facts.slurm.start.replaceAll("slurm.sh", "slurm-nodes.sh");
}

/** What went wrong, if the cluster does not answer. */
export async function probeFailure(name: ClusterName): Promise<string | undefined> {
  const { scheduler, env, enter = [] } = clusterNamed(name);
  if (name === "slurm-nodes" && !process.env.FLOW_NODES) return "FLOW_NODES is not set";
  const [command, ...args] = [...enter, ...facts[scheduler].probe];
  const options = { env, reject: false, stdin: "ignore", timeout: 60_000 } as const;
  const result = await execa(command!, args, options);
  return result.failed ? result.message : undefined;
}
