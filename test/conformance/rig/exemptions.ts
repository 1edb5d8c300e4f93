// Every case that is not run on some scheduler says here what it relies on, and why that scheduler lacks it.
import { readIfThere } from "../../../src/system/files.js";
import type { ClusterName } from "./clusters.js";
import { pbsIsDouble } from "./pbs.js";

const lsfConf = readIfThere(`${process.env.LSF_ENVDIR ?? "/etc"}/lsf.conf`) ?? "";

const onPbsDouble = (reason: string) => (pbsIsDouble ? reason : undefined);

export const exemptions = {
  "one host": {
    "slurm-nodes": process.env.FLOW_TEST_FULL
      ? undefined
      : "a lock whose holder died on another host takes minutes to expire; FLOW_TEST_FULL=1 waits",
  },
  commands: {
    local: "flow calls no scheduler command here, so there is none to count, break or type by hand",
    yarn: "flow speaks HTTP to YARN, so there is no command to count, break or type by hand",
  },
  "early retry": {
    yarn: "nothing can tell the master to start a follow-up job before its dependencies have ended",
  },
  "no process": {
    local: "the runner is a flow process by design",
  },
  "memory limit": {
    sge: "a stock Grid Engine checks free memory at dispatch and enforces no limit",
    lsf: /^LSB_JOB_MEMLIMIT=y/im.test(lsfConf)
      ? undefined
      : "a stock LSF reserves memory and enforces no limit",
    pbs: onPbsDouble("the test double enforces no limit"),
  },
  "own queue": {
    pbs: onPbsDouble("all cases share one account there; special-pbs.test.ts has a capped double"),
    lsf: "all cases share one account there, and their jobs would count; special-lsf.test.ts has a capped LSF of its own",
  },
  "own Slurm": {
    "slurm-nodes": "the case starts a Slurm of one node, and runs under the name slurm",
  },
  "own disk": {
    "slurm-nodes": "each node has its own mounts, and would not see one that a case makes",
  },
  "file handles": {
    "slurm-nodes":
      "the model of NFS finds files by path, so any process loses a folder that another host renames",
  },
  "another user": {
    lsf: lsfConf.includes("test double")
      ? "the test double belongs to the account that started it"
      : undefined,
    pbs: onPbsDouble("the test double belongs to the account that started it"),
    yarn: "without Kerberos, containers run as the NodeManager's account whoever submits",
  },
} satisfies Record<string, Partial<Record<ClusterName, string>>>;

export type Trait = keyof typeof exemptions;
