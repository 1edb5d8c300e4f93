// A wrapper that the runner has started. To start a process costs more than a short task does, so
// the wrapper may go on to another element of its step, and leaves small chores to the runner.
//
// Its descriptor 3 is a socket, and src/wrapper/runner.sh is the other end. The wrapper sends:
// - "?", a chore and its paths, with tabs between them. It gets a line of answers, or an empty one
//   if it is to do the chore itself.
// - When an element has ended, the temporary files to remove. It then gets a line of bash that names
//   its next element, or the end of its input.
import { type ChildProcess, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { closeSync, openSync, readFileSync, renameSync, statSync, unlinkSync } from "node:fs";
import type { Socket } from "node:net";
import { dirname, join } from "node:path";
import { type Environment, identify, type ProcessId } from "../../system/process.js";
import { quote } from "../../system/quote.js";
import type { Submission } from "../scheduler.js";
import { bashArguments } from "./files.js";

/** All tasks wait while the runner hashes, so it leaves a larger file to sha256sum. */
const MOST_BYTES_HASHED = 256 * 1024;
const NANOSECONDS = 1_000_000_000n;

interface WrapperEvents {
  /** The element has ended, and the process waits for another. */
  onIdle(): void;
  onExit(signal: NodeJS.Signals | null): void;
  onError(error: Error): void;
}

export class WrapperProcess {
  /** This is undefined if the process could not be started, and `onError` will then be called. */
  readonly pid: number | undefined;
  readonly id: ProcessId | undefined;
  readonly #script: string;
  readonly #socket: Socket | null;
  /** The array whose settings the process has been sent. */
  #submission: Submission | undefined;

  constructor(submission: Submission, element: number, env: Environment, events: WrapperEvents) {
    const output = openOutput(submission, element);
    let child: ChildProcess;
    try {
      child = spawn("bash", bashArguments(submission, element), {
        cwd: "/",
        env: isPack(submission) ? env : { ...env, __flow_worker: "1", __flow_answers: "1" },
        detached: true,
        stdio: ["ignore", output, output, isPack(submission) ? "ignore" : "pipe"],
      });
    } finally {
      closeSync(output);
    }
    child.once("error", events.onError).once("exit", (_, signal) => events.onExit(signal));
    this.pid = child.pid;
    this.id = child.pid === undefined ? undefined : identify(child.pid);
    this.#script = submission.wrapper[0]!;
    this.#socket = child.stdio[3] as Socket | null;
    let received = "";
    // The socket fails only when the process has ended, which its exit reports.
    this.#socket?.on("error", () => {});
    this.#socket?.setEncoding("utf8").on("data", (text: string) => {
      received += text;
      if (!received.endsWith("\n")) return;
      const line = received.slice(0, -1);
      received = "";
      if (line.startsWith("?")) {
        this.#socket!.write(`${answer(line.slice(1), child.pid!).join("\t")}\n`);
        return;
      }
      this.#removeFiles(line.match(/\d+\/\d+\.\w+/g) ?? []);
      events.onIdle();
    });
  }

  canRun(submission: Submission): boolean {
    return submission.wrapper[0] === this.#script && !isPack(submission);
  }

  run(submission: Submission, element: number): void {
    // The file is made here, so that a failure can be reported with its cause.
    closeSync(openOutput(submission, element));
    let request = `GIVEN_ELEMENT=${element}`;
    // Bash reads a socket a byte at a time, so an array's settings are sent only once.
    if (submission !== this.#submission) {
      const { folder, prefix, suffix } = submission.output;
      const words = [...submission.wrapper.slice(1), join(folder, prefix), suffix];
      request += `; set_array ${words.map(quote).join(" ")}`;
    }
    this.#submission = submission;
    this.#socket!.write(`${request}\n`);
  }

  /** The process exits when it next waits for an element. */
  dismiss(): void {
    this.#socket?.destroy();
  }

  #removeFiles(paths: string[]): void {
    for (const path of paths) {
      try {
        unlinkSync(join(dirname(this.#script), path));
      } catch {
        // A temporary file that stays does no harm.
      }
    }
  }
}

/** A pack changes its wrapper's traps, so it gets a process of its own. */
function isPack({ wrapper: [, , , tasksInElement] }: Submission): boolean {
  return tasksInElement !== "1";
}

function openOutput({ output }: Submission, element: number): number {
  return openSync(join(output.folder, `${output.prefix}${element}${output.suffix}`), "a");
}

/** Gives what `stat` and `sha256sum` give in listing.sh. Any trouble is left for them to report. */
function answer(request: string, wrapper: number): string[] {
  const [chore, ...given] = request.split("\t");
  // The wrapper's own folder is still the right one after the project has been moved.
  const paths = given.map((path) => (path.startsWith("/") ? path : `/proc/${wrapper}/cwd/${path}`));
  try {
    if (chore === "rename") {
      renameSync(paths[0]!, paths[1]!);
      return ["done"];
    }
    const files = paths.map((path) => statSync(path, { bigint: true }));
    if (chore === "measure" && files.every(({ mtimeNs }) => mtimeNs >= 0n)) {
      const inSeconds = (time: bigint): string =>
        `${time / NANOSECONDS}.${String(time % NANOSECONDS).padStart(9, "0")}`;
      return files.map(
        ({ size, mtimeNs, ino, ctimeNs }) =>
          `${size} ${inSeconds(mtimeNs)} ${ino}:${inSeconds(ctimeNs)}`,
      );
    }
    if (
      chore === "hash" &&
      files.every((file) => file.isFile() && file.size <= MOST_BYTES_HASHED)
    ) {
      const hashOf = (path: string): string =>
        createHash("sha256").update(readFileSync(path)).digest("hex");
      return paths.map((path) => hashOf(path).slice(0, 32));
    }
  } catch {
    // The wrapper starts the program, which meets the same trouble.
  }
  return [];
}
