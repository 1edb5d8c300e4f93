// Runs one command line, and turns every outcome into an exit status. The commands and their flags
// are declared in definitions/. What a command does is in commands/, and is loaded only when that
// command runs.

import { Command, CommanderError, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { clusterTitles } from "../schedulers/registry.js";
import { groupBy } from "../system/collections.js";
import { InputError } from "../system/errors.js";
import { allowTuning } from "../system/tuning.js";
import { defineManageCommands } from "./definitions/manage.js";
import { defineReportCommands } from "./definitions/report.js";
import { defineSetupCommands } from "./definitions/setup.js";
import { examplesText, type Finish } from "./definitions/shared.js";
import { defineSubmitCommands } from "./definitions/submit.js";
import { flush, flushMessages, INTERRUPTED, interrupted } from "./output/terminal.js";

const USAGE_EXIT_CODE = 2;

/** Returns the command's exit status, once all of its output has been written. Never throws. */
export async function run(words: string[], version: string): Promise<number> {
  allowTuning();
  let exitCode: number;
  try {
    exitCode = await parseAndRun(words, version);
    await flush();
  } catch (error) {
    const { reportFailure } = await import("./failure.js");
    // The command line may not have parsed, so --json is looked for in the words themselves.
    const options = words.includes("--") ? words.slice(0, words.indexOf("--")) : words;
    exitCode = await reportFailure(error, options.includes("--json"));
  }
  await flushMessages();
  return interrupted() ? INTERRUPTED : exitCode;
}

async function parseAndRun(words: string[], version: string): Promise<number> {
  let exitCode = 0;
  const program = buildProgram(version, (code: number): void => {
    exitCode = code;
  });
  try {
    await program.parseAsync(words, { from: "user" });
    return exitCode;
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    // commander also throws after it has printed help or the version.
    if (error.exitCode === 0) return 0;
    // When no command was given, commander has printed the help, but that is still a mistake.
    if (error.code === "commander.help") return USAGE_EXIT_CODE;
    throw usageError(error, program, words[0]);
  }
}

/** Rewrites commander's message in the form of flow's other errors. */
function usageError(
  error: CommanderError,
  program: CommandUnknownOpts,
  firstWord: string | undefined,
): InputError {
  const message = error.message
    .replace(/^error: /, "")
    .replace(/\n\(Did you mean (.*)\)$/, "; did you mean $1");
  const isCommand = program.commands.some((command) => command.name() === firstWord);
  return new InputError(message, isCommand ? `See: flow ${firstWord} --help` : "See: flow --help");
}

export function buildProgram(version: string, finish: Finish): CommandUnknownOpts {
  const program = new Command("flow")
    .description(`Submit a YAML pipeline to ${clusterTitles()}, and log out.`)
    .usage("COMMAND [FILE] [options]")
    .version(version, "--version", "print flow's version")
    .helpOption("-h, --help", "show this help")
    .helpCommand("help [COMMAND]", "show a command's help")
    .configureHelp({
      subcommandTerm: (command) => command.name(),
      // Sorting the headings puts a command's own options before those that all commands share.
      groupItems: (_all, visible, groupOf) =>
        new Map([...groupBy(visible, groupOf)].sort(([a], [b]) => (a < b ? -1 : 1))),
    })
    // `run` prints commander's errors in the form of flow's own.
    .configureOutput({ outputError: () => {} })
    .addHelpText(
      "after",
      examplesText(["flow init", "flow submit pipeline.yaml", "flow status pipeline.yaml"]),
    )
    .exitOverride();

  // The help lists the commands in this order.
  defineSubmitCommands(program, finish);
  defineManageCommands(program, finish);
  defineReportCommands(program, finish);
  defineSetupCommands(program, finish);
  return program;
}
