// Declares the commands that watch, stop and tidy a run that has been submitted.
import { type Command, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import {
  addFileCommand,
  addSelectorCommand,
  collect,
  type Finish,
  JSON_HELP,
  setOption,
  varsOption,
} from "./shared.js";

const WATCH_HELP = "show each change until nothing is queued or running";
const FOLLOW_HELP = "go on printing until the tasks have ended";

export function defineManageCommands(program: Command, finish: Finish): void {
  addSelectorCommand(program, {
    name: "status",
    summary: "show each job's state, then the failures",
    examples: ["flow status pipeline.yaml --watch", "flow status pipeline.yaml align --tasks"],
  })
    .option("--tasks", "a line for each task: its time, node and log, or why it waits")
    .option("--watch", WATCH_HELP)
    .option("--json", JSON_HELP)
    .action(async (words, options) => {
      const { status } = await import("../commands/status.js");
      finish(await status(words, options));
    });

  addSelectorCommand(program, {
    name: "logs",
    summary: "print tasks' logs",
    examples: ["flow logs pipeline.yaml --failed", "flow logs pipeline.yaml 'align[S1]' --follow"],
  })
    .option("--failed", "only tasks that failed")
    .addOption(new Option("-f, --follow", FOLLOW_HELP).conflicts(["json", "attempt"]))
    .option("--attempt <N>", "this attempt, not the latest", parseAttempt)
    .option("--json", "list the logs as one JSON document")
    .action(async (words, options) => {
      const { logs } = await import("../commands/logs.js");
      finish(await logs(words, options));
    });

  addSelectorCommand(program, {
    name: "shell",
    summary: "start a shell with one task's variables, setup and container",
    examples: [
      "flow shell pipeline.yaml 'align[S1]'",
      "flow shell pipeline.yaml 'align[S1]' --print > task.sh",
    ],
  })
    .usage("[FILE] TASK [options]")
    .option("--print", "write a script that runs the task, and start nothing")
    .addOption(varsOption("use this file of variables"))
    .action(async (words, options) => {
      const { shell } = await import("../commands/shell.js");
      finish(await shell(words, options));
    });

  addFileCommand(program, {
    name: "wait",
    summary: "wait until the run has ended; exit 1 if a task did not succeed",
    examples: ["flow wait pipeline.yaml"],
  })
    .option("--json", JSON_HELP)
    .action(async (file, options) => {
      const { wait } = await import("../commands/status.js");
      finish(await wait(file, options));
    });

  addFileCommand(program, {
    name: "verify",
    summary: "list done tasks whose outputs are missing or have changed",
    examples: ["flow verify pipeline.yaml"],
  })
    .option("--json", JSON_HELP)
    .action(async (file, options) => {
      const { verify } = await import("../commands/verify.js");
      finish(await verify(file, options));
    });

  addSelectorCommand(program, {
    name: "cancel",
    summary: "cancel everything, or some tasks and what can no longer run",
    examples: ["flow cancel pipeline.yaml", "flow cancel pipeline.yaml align:sample=S1"],
  })
    .option("--forget", "abandon a cluster that cannot be reached")
    .option("--json", JSON_HELP)
    .action(async (words, options) => {
      const { cancel } = await import("../commands/status.js");
      finish(await cancel(words, options));
    });

  addFileCommand(program, {
    name: "clean",
    summary: "remove old attempts' logs, or tidy what is left over",
    examples: ["flow clean pipeline.yaml --all"],
  })
    .option("--all", "remove the run's whole state, so that every task is new")
    .option("--leftovers", "set aside the outputs that no done task stands behind")
    .option("--set-aside", "delete all that is set aside, your own files too")
    .addOption(varsOption("find leftovers with this file of variables"))
    .option("--no-vars", "find leftovers without the last submit's vars file")
    .addOption(setOption("find leftovers with this value"))
    .option("--unset <NAME>", "find leftovers without an earlier --set", collect)
    .option("--json", JSON_HELP)
    .action(async (file, options) => {
      const { clean } = await import("../commands/clean.js");
      finish(await clean(file, options));
    });
}

function parseAttempt(word: string): number {
  if (!/^[1-9]\d*$/.test(word)) throw new InvalidArgumentError("Attempts are numbered from 1.");
  return Number(word);
}
