// Starts a Slurm for the benchmarks alone. Its partition is down, so jobs queue and none runs.
import { join } from "node:path";
import { execa } from "execa";

const SETTINGS = [
  "MaxJobCount=3000000",
  "MaxArraySize=100001",
  "MinJobAge=2",
  // Otherwise each running job reads all of /proc every second, which hundreds cannot do on two cores.
  "ProctrackType=proctrack/pgid",
  "JobAcctGatherType=jobacct_gather/none",
  "JobAcctGatherParams=NoShared",
  "MessageTimeout=60",
];
/** The node claims this many cores, so that tasks which only sleep never wait for one. */
const CORES = 512;

export class Cluster {
  readonly #script: string;
  readonly #env: Record<string, string>;

  constructor(root: string, folder: string) {
    this.#script = join(root, "test/clusters/slurm.sh");
    this.#env = {
      FLOW_CLUSTER_DIR: folder,
      FLOW_SLURM_PORT: "17200",
      FLOW_SLURM_CPUS: String(CORES),
      FLOW_SLURM_CONF: SETTINGS.join("\n"),
    };
    // From here on no command of this process can reach any other Slurm.
    process.env.SLURM_CONF = join(folder, "slurm/slurm.conf");
  }

  async up(): Promise<void> {
    await execa(this.#script, ["up"], { env: this.#env, stdio: ["ignore", "ignore", "inherit"] });
    await execa("scontrol", ["update", "PartitionName=batch", "State=DOWN"]);
  }

  async down(): Promise<void> {
    await execa(this.#script, ["down"], { env: this.#env, stdio: ["ignore", "ignore", "inherit"] });
  }

  /** Runs `submit`, counts its sbatch calls and the tasks it queued, and empties the queue. */
  async count<T>(submit: () => Promise<T>): Promise<T & { calls: number; tasks: number }> {
    const before = await this.requests("SUBMIT_BATCH_JOB");
    const result = await submit();
    const calls = (await this.requests("SUBMIT_BATCH_JOB")) - before;
    return { ...result, calls, tasks: await this.empty() };
  }

  /** Cancels every job, and returns how many jobs and array elements were queued. */
  async empty(): Promise<number> {
    const { stdout } = await execa("squeue", ["--noheader", "--format=%F %K"]);
    const jobs = stdout
      .split("\n")
      .flatMap((line) => (line ? [line.split(" ") as [string, string]] : []));
    // Children are cancelled first, or Slurm would check every dependency after each cancel.
    const ids = jobs.map(([id]) => Number(id)).sort((a, b) => b - a);
    await execa("xargs", ["-r", "scancel", "--quiet"], { input: ids.join("\n") });
    return jobs.reduce((sum, [, elements]) => sum + Number(/^1-(\d+)/.exec(elements)?.[1] ?? 1), 0);
  }

  async isEmpty(): Promise<boolean> {
    return (await execa("squeue", ["--noheader", "--format=%i"])).stdout === "";
  }

  /** How many requests of this kind the controller has had. */
  async requests(kind: "SUBMIT_BATCH_JOB" | "UPDATE_JOB"): Promise<number> {
    const { stdout } = await execa("sdiag");
    return Number(new RegExp(`REQUEST_${kind}\\s.*?count:(\\d+)`).exec(stdout)?.[1] ?? 0);
  }
}
