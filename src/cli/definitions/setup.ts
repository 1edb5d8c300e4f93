// Declares the commands that need no run: those that set flow up, and those that scripts call.
import { Argument, type Command } from "@commander-js/extra-typings";
import { addCommand, addFileCommand, type Finish, JSON_HELP, schedulerOption } from "./shared.js";

export function defineSetupCommands(program: Command, finish: Finish): void {
  addCommand(program, {
    name: "init",
    summary: "write a small pipeline to start from",
    examples: ["flow init", "flow init variants.yaml"],
  })
    .argument("[FILE]", "where to write it", "pipeline.yaml")
    .action(async (file) => {
      const { init } = await import("../commands/setup.js");
      finish(await init(file));
    });

  addFileCommand(program, {
    name: "doctor",
    summary: "check the scheduler, its limits and the work directory",
    examples: ["flow doctor", "flow doctor --submit"],
  })
    .addOption(schedulerOption())
    .option("--submit", "also run a small job, to see what a compute node can do")
    .option("--json", JSON_HELP)
    .action(async (file, options) => {
      const { doctor } = await import("../commands/doctor.js");
      finish(await doctor(file, options));
    });

  addCommand(program, {
    name: "time-left",
    summary: "print the seconds left to this batch job; exit 1 if unknown",
    examples: ['timeout "$(($(flow time-left) - 60))" ./simulate'],
  })
    .option("--json", "add wall time and CPU time, used and allowed, as JSON")
    .action(async (options) => {
      const { timeLeft } = await import("../commands/setup.js");
      finish(await timeLeft(options));
    });

  addCommand(program, {
    name: "completion",
    summary: "print the script that completes flow's commands",
    examples: ['eval "$(flow completion bash)"'],
  })
    .addArgument(new Argument("<SHELL>", "the shell").choices(["bash", "zsh"] as const))
    .action(async (shell) => {
      const { script } = await import("../commands/setup.js");
      finish(await script(shell));
    });

  // The completion scripts call this command with the words that have been typed so far.
  program
    .command("__complete", { hidden: true })
    .argument("[words...]")
    .action(async (words) => {
      const { complete } = await import("../commands/setup.js");
      finish(await complete(program, words));
    });
}
