// Stand-ins on PATH around the scheduler's real commands, to count flow's calls and to interfere
// with them.
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { quote } from "shlex";
import { which } from "../../../src/system/process.js";
import type { Project } from "./project.js";
import { facts } from "./schedulers.js";

export class Shims {
  /** The command that submits. */
  readonly submit: string;
  readonly #folder: string;

  constructor(p: Project) {
    const { commands } = facts[p.scheduler];
    this.submit = commands[0]!;
    this.#folder = join(p.rig, "shims");
    this.intercept("real");
    for (const command of commands) {
      // A change of PATH here would reach the job, whose tasks would then not find `work`.
      const real = which(command, { ...process.env, ...p.cluster.env }) ?? `/missing/${command}`;
      const script = `#!/bin/bash
        shims=${quote(this.#folder)} command=${command} args=("$@") flow=$PPID
        # flow submits through a bash of its own.
        [[ $command != ${this.submit} ]] || read -r _ _ _ flow _ </proc/$PPID/stat
        real() { ${quote(real)} "\${args[@]}"; }
        ticket() { local n=1; set -C; until true 2>/dev/null >"$shims/$1.$n"; do ((++n)); done; echo "$n"; }
        echo "$command" >>"$shims/calls"
        source "$shims/script"`;
      writeFileSync(join(p.rig, "bin", command), script, { mode: 0o755 });
    }
  }

  /**
   * Forgets the calls so far. From now on each call runs this bash in place of the command: `real`
   * is the command itself, `$command` its name, `$flow` the caller's process id, and
   * `$(ticket NAME)` counts from 1.
   */
  intercept(script: string): void {
    rmSync(this.#folder, { recursive: true, force: true });
    mkdirSync(this.#folder);
    // Jobs that are already queued call the shims too, as whichever account submitted them.
    chmodSync(this.#folder, 0o777);
    writeFileSync(join(this.#folder, "calls"), "");
    chmodSync(join(this.#folder, "calls"), 0o666);
    writeFileSync(join(this.#folder, "script"), script);
  }

  /** The commands that were called, in order. */
  get calls(): string[] {
    const file = join(this.#folder, "calls");
    return existsSync(file) ? readFileSync(file, "utf8").split("\n").slice(0, -1) : [];
  }

  get submits(): number {
    return this.calls.filter((call) => call === this.submit).length;
  }
}
