// The scheduler double, with `start`, `finish` and `kill` made synchronous. A test can then move a
// wrapper on between two lines of flow that have no `await` between them.
//
// Only one element runs at a time, so a seed gives the same story. It runs until it exits, or until
// each of its scripts has asked how to end or sleeps to wait for a submit's decision.
import { spawn } from "node:child_process";
import {
  closeSync,
  mkdirSync,
  openSync,
  readFileSync,
  readSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { blockUntil, childrenOf, leadsGroup, signal, stateOf, treeOf } from "./processes.js";
import { SchedulerDouble } from "./scheduler-double.js";

const LAUNCH = '"$@" & echo "$! (wrapper)" >&3; wait $! 2>/dev/null; echo "$? (exit)" >&3';
/** This kills the wrapper before its nth command, or as soon after that as no script is running. */
const fuseOf = (commands: number): string =>
  `set -T; fuse=${commands}; trap '((--fuse > 0 || BASHPID != $$)) || [[ $(jobs -rp) ]] || kill -9 $$' DEBUG`;
export const WAITS = "(waits)";

/** Bash that says `words` to the test, and sets `$code` to the answer. */
export const ask = (words: string): string =>
  `exec 4<> <(:); echo "$BASHPID ${words}" >&3; read -rt 900 code <&4 || exit 1`;

/** A process that waits for the test's answer. `element.askers` has those of one element. */
export interface Asker {
  pid: number;
  words: string;
}

const buffer = Buffer.alloc(65536);

/** `onStart` and `onEnd` are given the element and the asker. */
export class SteppedDouble extends SchedulerDouble {
  readonly site: object;
  #folder: string;
  #starts = 0;

  /** The double keeps its own files in `folder`. The pipeline must be named `p`. */
  constructor(quirks, folder: string) {
    super(quirks);
    this.#folder = folder;
    mkdirSync(join(folder, "bin"), { recursive: true });
    const program = (name, text) =>
      writeFileSync(join(folder, "bin", name), `#!/bin/bash\n${text}\n`, { mode: 0o755 });
    program("sleep", `[ -e .flow/p/replacing ] || exec /bin/sleep "$@"\n${ask(WAITS)}`);
    // A follow-up job only waits, while the test does its work.
    program("node-double", `${ask("follow-up $4")}; exit "$code"`);
    this.site = { "record-wait": "0s", "follow-up": { node: join(folder, "bin/node-double") } };
  }

  /** With a `fuse`, the wrapper is killed after about that many of its commands. */
  override start(element, fuse?: number): void {
    const path = join(this.#folder, `said.${this.#starts++}`);
    const [writer, reader] = [openSync(path, "a"), openSync(path, "r")];
    const wrapper = [process.env.FLOW_TEST_BASH ?? "bash", ...element.job.wrapper, element.number];
    if (fuse) {
      // The wrapper begins by removing all traps, so a copy of it sets this one after that.
      const [start, rest] = readFileSync(wrapper[1], "utf8").split(/(?<=^trap - DEBUG.*\n)/m);
      if (!rest) throw new Error("the wrapper has no place for the fuse");
      writeFileSync(`${path}.sh`, `${start}${fuseOf(fuse)}\n${rest}`);
      wrapper.splice(1, 0, "-c", `eval "$(<${path}.sh)"`);
    }
    spawn("/bin/sh", ["-c", LAUNCH, "sh", ...wrapper], {
      stdio: ["ignore", "ignore", "inherit", writer],
      env: { PATH: `${this.#folder}/bin:${process.env.PATH}` },
    });
    closeSync(writer);
    Object.assign(element, { state: "running", reader, unread: "", askers: [] });
    this.#listen(element);
  }

  /** Ends a script with this code, or lets a wrapper that waits for a submit look again. */
  override finish(element, code: number, asker: Asker = element.askers[0]): void {
    this.#dropDeadAskers();
    if (element.askers.includes(asker)) {
      this.#drop(element, asker, code === 0);
      // A test may be watching `writeFileSync`, and would take this for one of flow's writes.
      const pipe = openSync(`/proc/${asker.pid}/fd/4`, "w");
      writeSync(pipe, `${code}\n`);
      closeSync(pipe);
    }
    this.#listen(element);
  }

  override kill(element, cause: string): void {
    element.cause = cause;
    if (element.state === "running" && cause === "cancelled") {
      signal(element.pid, "SIGTERM");
      for (const asker of element.askers) {
        if (asker.words !== WAITS) this.#drop(element, asker, false);
      }
      // Bash acts on SIGTERM only once its `sleep` has returned.
      while (element.state === "running") this.finish(element, 0);
    } else if (element.state === "running") {
      const tree = treeOf(element.pid);
      // All are stopped first, so that none lives to record the death of another.
      for (const name of ["SIGSTOP", "SIGKILL"] as const) for (const pid of tree) signal(pid, name);
      for (const asker of element.askers) this.#drop(element, asker, false);
      this.#listen(element);
    }
    element.state = "ended";
  }

  #drop(element, asker: Asker, ok: boolean): void {
    element.askers = element.askers.filter((other) => other !== asker);
    this.onEnd(element, ok, asker);
  }

  /** A pack stops a script by itself once that task has been cancelled. */
  #dropDeadAskers(): void {
    for (const element of this.running) {
      for (const asker of element.askers) {
        if ((stateOf(asker.pid) ?? "Z") === "Z") this.#drop(element, asker, false);
      }
    }
  }

  #listen(element): void {
    const isPack = element.job.wrapper[3] !== "1";
    const before: Asker[] = element.askers;
    if (isPack && element.pid) signal(element.pid, "SIGCONT");
    blockUntil(`the wrapper of ${element.job.name}[${element.number}]`, () => {
      this.#read(element);
      if (element.exitCode !== undefined) return true;
      return element.pid && element.askers.length > 0 && (!isPack || isPackAtRest(element));
    });
    this.#dropDeadAskers();
    if (element.exitCode !== undefined) {
      closeSync(element.reader);
      Object.assign(element, { state: "ended", ok: element.exitCode === 0 });
    } else if (isPack) {
      // A pack's loop would otherwise look at its workers every second.
      signal(element.pid, "SIGSTOP");
    }
    element.askers = element.askers.toSorted((a, b) => a.words.localeCompare(b.words));
    for (const asker of element.askers) {
      if (!before.includes(asker) && asker.words !== WAITS) this.onStart(element, asker);
    }
  }

  #read(element): void {
    element.unread += buffer.toString("utf8", 0, readSync(element.reader, buffer));
    const lines: string[] = element.unread.split("\n");
    element.unread = lines.pop();
    for (const line of lines) {
      const [number, words] = [Number.parseInt(line, 10), line.slice(line.indexOf(" ") + 1)];
      if (words === "(wrapper)") element.pid = number;
      else if (words === "(exit)") element.exitCode = number;
      else element.askers = [...element.askers, { pid: number, words }];
    }
  }
}

/** Whether each worker has a script that asks, and the pack's loop is not about to start another. */
function isPackAtRest({ pid, askers }): boolean {
  const children = childrenOf(pid);
  // The process that made the pack's pipe stays unreaped for a second, and is no worker.
  const workers = children.filter(leadsGroup);
  const asks = (worker: number) => askers.some((asker) => treeOf(worker).includes(asker.pid));
  return (
    workers.length > 0 &&
    workers.every(asks) &&
    stateOf(pid) === "S" &&
    `${childrenOf(pid)}` === `${children}`
  );
}
