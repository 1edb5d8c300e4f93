// `flow shell`: starts a shell with what one task has, or prints a script that runs the task.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { type TaskScript, taskScript } from "../../api/shell.js";
import { count, printable } from "../../render/text.js";
import { InputError } from "../../system/errors.js";
import { listen } from "../output/progress.js";
import { flushMessages, say, write } from "../output/terminal.js";
import { type RunOptions, selection } from "../target.js";

type Flags = RunOptions & { print?: boolean; vars?: string };

export async function shell(words: string[], flags: Flags): Promise<number> {
  const { target, selectors } = selection(words, flags);
  if (selectors?.length !== 1) {
    throw new InputError("flow shell takes one task", "For example: flow shell 'align[S1]'");
  }
  const mode = flags.print ? "run" : "shell";
  const task = await taskScript(target, selectors[0]!, mode, undefined, listen());
  if (task.unfinished.length > 0) say([unfinishedNote(task)]);
  if (flags.print) {
    await write(task.script);
    return 0;
  }
  if (process.stdin.isTTY) {
    say([printable(`A shell for ${task.id}. "run_script" runs its script, and "exit" leaves.`)]);
  }
  await flushMessages();
  return runInBash(task.script);
}

function unfinishedNote({ unfinished }: TaskScript): string {
  const { id, state } = unfinished[0]!;
  const more = unfinished.length - 1;
  const others = more > 0 ? `, and ${count(more, "more task")} not done` : "";
  return printable(`note: this task needs ${id}, which is ${state}${others}`);
}

/** Returns the exit status of the shell. The script may be too long for an argument. */
async function runInBash(script: string): Promise<number> {
  const folder = mkdtempSync(join(tmpdir(), "flow-shell-"));
  // Ctrl-C is meant for the command that the shell is running.
  process.on("SIGINT", () => {});
  try {
    const file = join(folder, "task.sh");
    writeFileSync(file, script);
    const result = await execa("bash", [file], { stdio: "inherit", reject: false });
    if (result.signal) return 128 + constants.signals[result.signal];
    if (result.exitCode === undefined) throw new InputError(`cannot start bash: ${result.code}`);
    return result.exitCode;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
