// The `flow` program for commander. Its commands and flags are declared in definitions/. What a
// command does is in commands/, and is loaded only when that command runs.
import { Command, type CommandUnknownOpts } from "@commander-js/extra-typings";
import { clusterTitles } from "../schedulers/entries.js";
import { groupBy } from "../system/collections.js";
import { defineManageCommands } from "./definitions/manage.js";
import { defineReportCommands } from "./definitions/report.js";
import { defineSetupCommands } from "./definitions/setup.js";
import { examplesText, type Finish } from "./definitions/shared.js";
import { defineSubmitCommands } from "./definitions/submit.js";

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
    // run.ts prints commander's errors in the form of flow's own.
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
