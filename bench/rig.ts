// What the benchmarks share: a scratch folder, and a cluster and peers set up on first use.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import type { Counts, SubmitResult } from "../src/types.js";
import { Cluster } from "./cluster.js";
import { type TableRow, type TimeOptions, type Timing, time } from "./measure.js";
import { findHyperQueue, findPeer, type Peer } from "./peers.js";
import type { Files } from "./pipelines.js";

export interface Options {
  graph?: string;
  gwf?: string;
  snakemake?: string;
  /** The `dist/flow.js` of another build, to compare with. */
  earlier?: string;
  keep?: boolean;
}

export type Benchmark = (rig: Rig) => Promise<TableRow[]>;

export const ON_SLURM: string[] = ["bench.yaml", "--scheduler", "slurm"];
export const LOCALLY: string[] = ["bench.yaml", "--scheduler", "local", "--wait"];

export class Rig {
  readonly options: Options;
  /** The command under test. */
  readonly command: string[];
  readonly scratch: string;
  readonly #home = process.env.FLOW_BENCH_DIR ?? join(tmpdir(), "flow-bench");
  readonly #cluster: Cluster;
  #started = false;

  constructor(root: string, options: Options) {
    this.options = options;
    this.command = [process.execPath, join(root, "dist/flow.js")];
    mkdirSync(this.#home, { recursive: true });
    this.scratch = mkdtempSync(join(this.#home, "work-"));
    this.#cluster = new Cluster(root, this.#home);
  }

  async slurm(): Promise<Cluster> {
    const isFirstUse = !this.#started;
    this.#started = true;
    if (isFirstUse) await this.#cluster.up();
    await this.#cluster.empty();
    return this.#cluster;
  }

  peer(name: "gwf" | "Snakemake"): Promise<Peer> {
    return findPeer(
      name,
      join(this.#home, "peers"),
      name === "gwf" ? this.options.gwf : this.options.snakemake,
    );
  }

  hyperQueue(): Promise<Peer> {
    return findHyperQueue(join(this.#home, "peers"));
  }

  /** Makes a new folder that holds these files. */
  folder(files: Files = {}): string {
    const folder = mkdtempSync(join(this.scratch, "run-"));
    for (const [name, text] of Object.entries(files))
      writeFileSync(join(folder, name), text, { mode: 0o755 });
    return folder;
  }

  flow(cwd: string, args: string[], options: Omit<TimeOptions, "cwd"> = {}): Promise<Timing> {
    return time([...this.command, ...args], { cwd, ...options });
  }

  async submissions(cwd: string, ...args: string[]): Promise<SubmitResult["submissions"]> {
    await this.flow(cwd, ["submit", ...ON_SLURM, "--json", ...args]);
    return (JSON.parse(readFileSync(join(cwd, "stdout"), "utf8")) as SubmitResult).submissions;
  }

  async counts(cwd: string): Promise<Counts> {
    await this.flow(cwd, ["status", "bench.yaml", "--json"]);
    return (JSON.parse(readFileSync(join(cwd, "stdout"), "utf8")) as { counts: Counts }).counts;
  }

  async versions(): Promise<string[]> {
    const versionOf = async (program: string): Promise<string | undefined> =>
      /\d+(\.\d+)+/.exec((await execa(program, ["--version"])).stdout)?.[0];
    return [
      `bash ${await versionOf("bash")}`,
      ...(this.#started ? [`Slurm ${await versionOf("sinfo")}`] : []),
    ];
  }

  async close(): Promise<void> {
    if (this.#started) await this.#cluster.down();
    if (!this.options.keep) rmSync(this.scratch, { recursive: true, force: true, maxRetries: 3 });
  }
}
