import {
  chmodSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { parse, stringify } from "yaml";
import type { Status, SubmitResult, TaskStatus } from "../../../src/types.js";
import { type Account, type Cluster, type ClusterName, clusterNamed, runAs } from "./clusters.js";
import { giveTo } from "./ownership.js";
import { isNfs, nfsFolder, nfsScript } from "./real-nfs.js";
import type { SchedulerName } from "./schedulers.js";
import { Trace } from "./trace.js";

export const repository = fileURLToPath(new URL("../../../", import.meta.url));
/** A copy of the built flow that every account can read. announce.ts makes it. */
export const readableCopy = process.env.FLOW_TEST_COPY ?? repository;
export const flowScript = join(readableCopy, "dist/flow.js");

/** How long to wait for something that must happen. It is reached only by a case that fails. */
const waitLimitMs =
  1000 * Number(process.env.FLOW_TEST_PATIENCE ?? (process.env.FLOW_TEST_FULL ? 3000 : 300));

/** Polls until `check` gives something truthy. */
export async function until<T>(
  what: string,
  check: () => T | Promise<T>,
  everyMs = 100,
): Promise<NonNullable<T>> {
  const deadline = Date.now() + waitLimitMs;
  for (;;) {
    const value = await check();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting for ${what}`);
    await sleep(everyMs);
  }
}

/** Takes off the indentation of a template string's first line. */
function dedent(text: string): string {
  const indent = /^\n( *)/.exec(text)?.[1];
  return indent === undefined
    ? text
    : `${text.replaceAll(`\n${indent}`, "\n").slice(1).trimEnd()}\n`;
}

/**
 * A user's work directory in a temporary folder, and the real `flow` command to run in it. Tasks call `work`
 * (work.sh), which the test steers with `hold` and `fail`, and which writes the `trace`.
 */
export class Project {
  readonly scheduler: SchedulerName;
  readonly cluster: Cluster;
  readonly root: string;
  /** The test's own files. No cache stands between them and a task. */
  readonly rig: string;
  /** The work directory. A test may name another before it writes anything. */
  dir: string;
  /** If set, what the test writes is given to this account before flow runs. */
  owner: Account | undefined;
  /** What flow runs in. A test may add to it. */
  readonly env: Record<string, string | undefined>;
  /** The command that runs flow. */
  command = [process.execPath, flowScript];
  readonly #state: string;
  readonly #others: Project[] = [];
  #forgotten = 0;
  #closed = false;

  constructor(name: ClusterName) {
    this.cluster = clusterNamed(name);
    const { scheduler, shared, env, account } = this.cluster;
    this.scheduler = scheduler;
    this.root = realpathSync(mkdtempSync(join(shared?.client ?? tmpdir(), "flow-test-")));
    this.rig = isNfs(name)
      ? join(nfsFolder, "exchange", basename(this.root))
      : this.uncached(join(this.root, "rig"));
    // A user cannot write in the folder that the guests exchange with this host.
    const home = join(isNfs(name) ? this.root : this.rig, "home");
    this.dir = join(this.root, "work");
    chmodSync(this.root, 0o755);
    for (const folder of ["bin", "hold", "fail"])
      mkdirSync(join(this.rig, folder), { recursive: true });
    for (const folder of [home, this.dir]) mkdirSync(folder);
    // Each account keeps its environments in a folder of its own below this one.
    this.#state = join(dirname(home), "state");
    mkdirSync(this.#state);
    chmodSync(this.#state, 0o1777);
    copyFileSync(new URL("work.sh", import.meta.url), join(this.rig, "bin/work"));
    this.env = {
      ...process.env,
      ...env,
      PATH: `${join(this.rig, "bin")}:${env.PATH ?? process.env.PATH}`,
      // The tester's own site file stays out of it.
      HOME: home,
      XDG_CONFIG_HOME: undefined,
      XDG_STATE_HOME: undefined,
      NODE_ENV: undefined,
      // Reading these triples the start of Node, and the suite starts thousands.
      NODE_EXTRA_CA_CERTS: undefined,
    };
    this.site({});
    this.owner = account;
    if (account) this.become(account);
    if (isNfs(name)) this.become("tester");
  }

  /** From now on flow runs as this account. Needs root. `tester` exists only on real NFS. */
  become(account: Account | "tester"): void {
    const prefix = isNfs(this.cluster.name)
      ? [nfsScript, "run", account]
      : runAs(account as Account);
    this.command = [...prefix, process.execPath, flowScript];
    Object.assign(this.env, { USER: account, LOGNAME: account });
    this.env.XDG_STATE_HOME = join(this.#state, account);
  }

  /** The same file as the file server has it, so that a test sees the truth and warms no cache. */
  uncached(path: string): string {
    const { shared } = this.cluster;
    return shared ? path.replace(shared.client, () => shared.server) : path;
  }

  path(name: string): string {
    return join(this.dir, name);
  }

  /** Text that starts with a newline loses its indentation. */
  write(name: string, text: string): void {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), dedent(text));
  }

  /** Puts a script of this name first on PATH. */
  stub(command: string, script: string): void {
    writeFileSync(join(this.rig, "bin", command), `#!/bin/bash\n${script}\n`, { mode: 0o755 });
  }

  /** Writes pipeline.yaml. */
  pipeline(text: string): void {
    this.write("pipeline.yaml", text);
  }

  /** Sets the site file: these settings on top of the test cluster's own, if it has any. */
  site(settings: object): void {
    const own = process.env.FLOW_SITE ? parse(readFileSync(process.env.FLOW_SITE, "utf8")) : {};
    // Held tasks are idle, and some cases hold more of them than a small machine has cores.
    const local = { cpus: 8, memory: "16G" };
    // Masters here live for seconds, so a quick start is all that counts.
    const jar = process.env.FLOW_TEST_YARN_JAR;
    const yarn = jar && {
      jar,
      "java-options": [`-XX:SharedArchiveFile=${jar}.jsa`, "-XX:CompileThresholdScaling=8"],
    };
    this.env.FLOW_SITE = join(this.rig, "site.yaml");
    writeFileSync(this.env.FLOW_SITE, stringify({ ...own, local, yarn, ...settings }));
  }

  edit(name: string, from: string, to: string): void {
    const text = this.read(name);
    if (!text.includes(from)) throw new Error(`${name} does not contain ${from}`);
    writeFileSync(
      this.path(name),
      text.replace(from, () => to),
    );
  }

  read(name: string): string {
    return readFileSync(this.uncached(this.path(name)), "utf8");
  }

  has(name: string): boolean {
    return existsSync(this.uncached(this.path(name)));
  }

  remove(name: string): void {
    // Opening the folder makes a cache forget that the name was missing.
    readdirSync(dirname(this.path(name)));
    rmSync(this.path(name), { recursive: true });
  }

  /** Runs flow with these arguments alone. The promise never rejects, and can be killed. */
  flow(...args: string[]) {
    if (this.owner) giveTo(this.owner, this.root, (path) => this.uncached(path));
    return execa(this.command[0]!, [...this.command.slice(1), ...args], {
      cwd: this.dir,
      env: this.env,
      extendEnv: false,
      stdin: "ignore",
      reject: false,
      timeout: waitLimitMs,
      maxBuffer: 1e9,
    });
  }

  /** Runs a command that must succeed, with --json. */
  async json<T>(...args: string[]): Promise<T> {
    const result = await this.flow(...args, "--json");
    if (result.failed) throw new Error(result.message);
    return JSON.parse(result.stdout);
  }

  /** `flow submit` on this project's scheduler, for a test that looks at the exit status or the messages. */
  trySubmit(...args: string[]) {
    return this.flow("submit", "--scheduler", this.scheduler, ...args);
  }

  submit(...args: string[]): Promise<SubmitResult> {
    return this.json("submit", "--scheduler", this.scheduler, ...args);
  }

  resubmit(...args: string[]): Promise<SubmitResult> {
    return this.json("resubmit", ...args);
  }

  status(...args: string[]): Promise<Status> {
    return this.json("status", ...args);
  }

  async task(id: string): Promise<TaskStatus> {
    const task = (await this.status()).tasks.find((task) => task.id === id);
    if (!task) throw new Error(`status has no task ${id}`);
    return task;
  }

  /** `flow wait`, whose exit status must agree with the status that follows it. */
  async wait(...args: string[]): Promise<Status> {
    return this.#statusAfter(await this.flow("wait", ...args), args);
  }

  /** `flow submit --wait`, checked likewise. */
  async run(...args: string[]): Promise<Status> {
    return this.#statusAfter(await this.trySubmit("--wait", ...args), []);
  }

  async #statusAfter(
    result: { exitCode?: number; message?: string },
    args: string[],
  ): Promise<Status> {
    if (result.exitCode !== 0 && result.exitCode !== 1) throw new Error(result.message);
    const status = await this.status(...args);
    const {
      done,
      new: unsubmitted,
      outdated,
      failed,
      blocked,
      cancelled,
      ...unfinished
    } = status.counts;
    const agrees =
      result.exitCode === 0 ? !(failed || blocked || cancelled) : status.state !== "done";
    if (!agrees || Object.keys(unfinished).length > 0) {
      throw new Error(
        `flow wait exited ${result.exitCode}, and then status gave ${JSON.stringify(status.counts)}`,
      );
    }
    return status;
  }

  /** `work` does not end in these tasks, or jobs, until they are released. */
  hold(...names: string[]): void {
    for (const name of names) writeFileSync(this.#flag("hold", name), "");
  }

  /** Default: everything. */
  release(...names: string[]): void {
    this.#clear("hold", names);
  }

  /** `work` exits with this code in these tasks, or jobs, until they are mended. */
  fail(code: number, ...names: string[]): void {
    for (const name of names) writeFileSync(this.#flag("fail", name), `${code}\n`);
  }

  /** Default: everything. */
  mend(...names: string[]): void {
    this.#clear("fail", names);
  }

  get trace(): Trace {
    return new Trace(join(this.rig, "trace"), this.#forgotten);
  }

  /** From here on the trace holds only what happens next. */
  forget(): void {
    this.#forgotten += this.trace.events.length;
  }

  async untilStarted(...tasks: string[]): Promise<void> {
    await until(`${tasks} to start`, () =>
      tasks.every((task) => this.trace.started.includes(task)),
    );
  }

  /** Waits until status shows the task in this state. */
  untilState(id: string, state: TaskStatus["state"]): Promise<TaskStatus> {
    const check = async () => {
      const task = await this.task(id);
      return task.state === state ? task : undefined;
    };
    return until(`${id} to be ${state}`, check, 1000);
  }

  /** A second project on the same scheduler. It is closed with this one, if not before. */
  another(cluster = this.cluster.name): Project {
    if (this.#closed) throw new Error("the case has ended");
    return this.#others[this.#others.push(new Project(cluster)) - 1]!;
  }

  /** Ends whatever the test left queued or running. A failed test's folder is kept, to look at. */
  async close(failed: boolean): Promise<void> {
    if (this.#closed) return;
    this.#closed = true;
    await Promise.all(this.#others.map((other) => other.close(failed)));
    const state = this.uncached(this.path(".flow"));
    // A passing case has waited for its tasks.
    for (const name of failed && existsSync(state) ? readdirSync(state) : [])
      await this.flow("cancel", "--name", name);
    this.release();
    if (failed) console.error(`kept ${this.root}`);
    // The real NFS is slow to empty from here, and its disk goes with its cluster.
    else if (!isNfs(this.cluster.name))
      rmSync(this.uncached(this.root), { recursive: true, force: true, maxRetries: 5 });
  }

  #flag(kind: string, name: string): string {
    return join(this.rig, kind, name.replaceAll("/", "%2F"));
  }

  #clear(kind: string, names: string[]): void {
    for (const name of names.length > 0 ? names : readdirSync(join(this.rig, kind)))
      rmSync(this.#flag(kind, name));
  }
}
