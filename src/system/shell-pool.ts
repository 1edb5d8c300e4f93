// Starting a process from Node copies Node's page tables, which costs over half as much as an
// sbatch call does. So a program that is called thousands of times is started by a small bash,
// which stays for the next call.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { type Environment, killGroup, type Output } from "./process.js";
import { commandLine } from "./quote.js";

const IDLE_MS = 100;

/** Like `run`, for a program that says little. Calls may overlap. */
export type ShellPool = (argv: readonly string[], timeoutSeconds?: number) => Promise<Output>;

export function shellPool(env: Environment, cwd: string | undefined): ShellPool {
  const idle: Shell[] = [];
  let closeTimer: NodeJS.Timeout | undefined;
  return async (argv, timeoutSeconds = 60) => {
    let shell = idle.pop();
    if (!shell?.alive) shell = new Shell(env, cwd);
    const output = await shell.run(argv, timeoutSeconds);
    idle.push(shell);
    clearTimeout(closeTimer);
    closeTimer = setTimeout(() => {
      for (const each of idle.splice(0)) each.close();
    }, IDLE_MS);
    return output;
  };
}

/**
 * Runs one program at a time. It ends when its input does, so it cannot outlive flow by more than
 * one call.
 */
class Shell {
  alive = true;
  readonly #bash: ChildProcessWithoutNullStreams;
  /** Closes what a call wrote to each stream. */
  readonly #mark = randomUUID();
  #output = { stdout: "", stderr: "" };
  #settle: ((trouble?: string) => void) | undefined;

  constructor(env: Environment, cwd: string | undefined) {
    // -p keeps BASH_ENV, SHELLOPTS and exported functions from acting here. Detached, so that
    // Ctrl-C loses no job id.
    this.#bash = spawn("bash", ["--norc", "-p"], { env, cwd, detached: true });
    this.#bash.on("error", (error) => this.#fail(error.message));
    this.#bash.on("close", () => this.#fail("the shell that ran it was killed"));
    this.#bash.stdin.on("error", () => {}).write("set +p\n");
    for (const name of ["stdout", "stderr"] as const) {
      this.#bash[name].setEncoding("utf8").on("data", (text: string) => {
        this.#output[name] += text;
        if (this.#output.stdout.includes(this.#mark) && this.#output.stderr.includes(this.#mark))
          this.#settle?.();
      });
    }
  }

  async run(argv: readonly string[], timeoutSeconds: number): Promise<Output> {
    this.#output = { stdout: "", stderr: "" };
    this.#bash.stdin.write(
      `${commandLine(argv)} </dev/null; ` +
        `printf ' %d%s' $? ${this.#mark} >&2; printf %s ${this.#mark}\n`,
    );
    const timer = setTimeout(
      () => this.#stop(`timed out after ${timeoutSeconds} s`),
      timeoutSeconds * 1000,
    );
    const trouble = await new Promise<string | undefined>((resolve) => (this.#settle = resolve));
    clearTimeout(timer);
    const [stdout, stderr] = [this.#output.stdout, this.#output.stderr].map(
      (text) => text.split(this.#mark)[0]!,
    ) as [string, string];
    if (trouble) return { argv, status: undefined, stdout, stderr: `${stderr}\n${trouble}`.trim() };
    const end = stderr.lastIndexOf(" ");
    const status = Number(stderr.slice(end));
    // These are bash's own: the program could not start, or was killed. Bash has said which.
    return {
      argv,
      status: status >= 126 && status <= 192 ? undefined : status,
      stdout,
      stderr: stderr.slice(0, end),
    };
  }

  close(): void {
    for (const pipe of [this.#bash.stdin, this.#bash.stdout, this.#bash.stderr]) pipe.destroy();
  }

  #stop(why: string): void {
    killGroup(this.#bash.pid);
    this.#fail(why);
  }

  #fail(why: string): void {
    this.alive = false;
    this.#settle?.(why);
  }
}
