// The scheduler double, with `start`, `finish` and `kill` made synchronous. A test can then move a
// wrapper on between two lines of flow that have no `await` between them.
//
// Only one process runs at a time, so a seed always gives the same story. A wrapper runs until it
// exits, until its script asks how to end, or until it sleeps to wait for a submit's decision.
import { spawn } from "node:child_process";
import { closeSync, mkdirSync, openSync, readSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SchedulerDouble } from "./scheduler-double.js";

const SILENCE_LIMIT_MS = 50_000;
const LAUNCH = '"$@" & echo "(pid) $!" >&3; wait $! 2>/dev/null; echo "(exit) $?" >&3';

/** Bash that says `words` to the test, and sets `$code` to the answer. */
export const ask = (words) => `echo "${words}" >&3; read -r code <&4 || exit 1`;

export class SteppedDouble extends SchedulerDouble {
  #folder;
  #starts = 0;

  /** The double keeps its own files in `folder`. The pipeline must be named `p`. */
  constructor(quirks, folder) {
    super(quirks);
    this.#folder = folder;
    mkdirSync(join(folder, "bin"), { recursive: true });
    const program = (name, text) =>
      writeFileSync(join(folder, "bin", name), `#!/bin/sh\n${text}\n`, { mode: 0o755 });
    program("sleep", `[ -e .flow/p/replacing ] || exec /bin/sleep "$@"\n${ask("(waits)")}`);
    // A follow-up job only waits, while the test does its work.
    program("node-double", `${ask("follow-up $4")}; exit "$code"`);
    this.site = { "record-wait": "0s", "follow-up": { node: join(folder, "bin/node-double") } };
  }

  start(element) {
    const path = join(this.#folder, `said.${this.#starts++}`);
    const [writer, reader] = [openSync(path, "a"), openSync(path, "r")];
    const wrapper = [process.env.FLOW_TEST_BASH ?? "bash", ...element.job.wrapper, element.number];
    const child = spawn("/bin/sh", ["-c", LAUNCH, "sh", ...wrapper], {
      stdio: ["ignore", "ignore", "inherit", writer, "pipe"],
      env: { PATH: `${this.#folder}/bin:${process.env.PATH}` },
    });
    closeSync(writer);
    const answers = child.stdio[4].on("error", () => {});
    Object.assign(element, { state: "running", answers, reader, unread: "" });
    this.#listen(element);
  }

  finish(element, code) {
    this.onEnd(element, code === 0);
    this.#answer(element, code);
  }

  /** Lets a wrapper that `waits` for a submit look again. */
  wake(element) {
    this.#answer(element, 0);
  }

  kill(element, cause) {
    element.cause = cause;
    if (element.state === "running") {
      if (element.says) this.onEnd(element, false);
      process.kill(element.pid, cause === "cancelled" ? "SIGTERM" : "SIGKILL");
      // Bash acts on SIGTERM only once its `sleep` has returned.
      if (element.waits && cause === "cancelled") this.wake(element);
      else this.#listen(element);
      while (element.waits) this.wake(element);
    }
    element.state = "ended";
  }

  #answer(element, code) {
    element.answers.write(`${code}\n`);
    this.#listen(element);
  }

  #listen(element) {
    const line = nextLine(element);
    element.waits = line === "(waits)";
    element.says = line.startsWith("(") ? undefined : line;
    if (element.says) this.onStart(element);
    if (!line.startsWith("(exit)")) return;
    element.answers.destroy();
    closeSync(element.reader);
    Object.assign(element, { state: "ended", ok: line === "(exit) 0" });
  }
}

const buffer = Buffer.alloc(65536);
const neverSet = new Int32Array(new SharedArrayBuffer(4));

function nextLine(element) {
  for (const began = Date.now(); Date.now() - began < SILENCE_LIMIT_MS; ) {
    element.unread += buffer.toString("utf8", 0, readSync(element.reader, buffer));
    element.unread = element.unread.replace(/^\(pid\) (\d+)\n/m, (_, pid) => {
      element.pid = Number(pid);
      return "";
    });
    const end = element.unread.indexOf("\n");
    if (element.pid && end >= 0) {
      const line = element.unread.slice(0, end);
      element.unread = element.unread.slice(end + 1);
      return line;
    }
    Atomics.wait(neverSet, 0, 0, 2 + (Date.now() - began) / 10);
  }
  throw new Error(`the wrapper of ${element.job.name}[${element.number}] hangs`);
}
