// The arguments, options and help texts that several commands share.
import { type Command, InvalidArgumentError, Option } from "@commander-js/extra-typings";
import { SCHEDULERS, type SchedulerName } from "../../pipeline/model.js";
import type { RunOptions } from "../target.js";

/** Receives the exit status of the command that ran. */
export type Finish = (exitCode: number) => void;

export const JSON_HELP: string = "print the result as one JSON document";
export const SELECTOR_HELP: string =
  "\nA selector is a job, a task, a filter, or a file that a task makes:\n" +
  "  align   'align[S1,L1]'   align:sample=S1   results/S1.bam";

export interface CommandHelp {
  name: string;
  /** This is the command's line in `flow --help`. It starts in lower case and has no full stop. */
  summary: string;
  examples: string[];
}

export function addCommand(program: Command, { name, summary, examples }: CommandHelp): Command {
  return program
    .command(name)
    .summary(summary)
    .description(`${summary[0]!.toUpperCase()}${summary.slice(1)}.`)
    .addHelpText("after", examplesText(examples));
}

/** Adds a command that takes `[FILE]`, and the options that say which run is meant. */
export function addFileCommand(
  program: Command,
  help: CommandHelp,
): Command<[string | undefined], RunOptions> {
  return withRunOptions(addCommand(program, help))
    .usage("[FILE] [options]")
    .argument("[FILE]", "the pipeline (default: the folder's only one)");
}

/** Adds a command that takes `[FILE] [SELECTOR...]`. `selection` in target.ts tells them apart. */
export function addSelectorCommand(
  program: Command,
  help: CommandHelp,
): Command<[string[]], RunOptions> {
  return withRunOptions(addCommand(program, help))
    .usage("[FILE] [SELECTOR...] [options]")
    .argument("[SELECTOR...]")
    .addHelpText("after", SELECTOR_HELP);
}

function withRunOptions(command: Command): Command<[], RunOptions> {
  const group = "Which run:";
  const workdirHelp = "where tasks run (default: the pipeline's folder)";
  return command
    .addOption(new Option("--workdir <DIR>", workdirHelp).helpGroup(group))
    .addOption(new Option("--name <NAME>", "a separate run, with its own state").helpGroup(group))
    .addOption(new Option("--site <FILE>", "the cluster's site file").helpGroup(group));
}

export function schedulerOption(): Option<
  "--scheduler <NAME>",
  undefined,
  undefined,
  undefined,
  false,
  SchedulerName
> {
  return new Option("--scheduler <NAME>", "where to run").choices(SCHEDULERS);
}

export function setOption(
  help: string,
): Option<"--set <NAME=VALUE>", undefined, undefined, Record<string, string>> {
  return new Option("--set <NAME=VALUE>", help).argParser(collectAssignment);
}

export function varsOption(help: string): Option<"--vars <FILE>", undefined, undefined, string> {
  return new Option("--vars <FILE>", help).argParser((file, earlier) => {
    if (file === "") throw new InvalidArgumentError("Give a file's path.");
    if (earlier !== undefined) throw new InvalidArgumentError("Give only one vars file.");
    return file;
  });
}

function collectAssignment(
  word: string,
  earlier: Record<string, string> | undefined,
): Record<string, string> {
  const equals = word.indexOf("=");
  if (equals < 1) throw new InvalidArgumentError("Write it as NAME=VALUE.");
  return { ...earlier, [word.slice(0, equals)]: word.slice(equals + 1) };
}

/** Parses an option that may be given several times into a list of its values. */
export function collect(word: string, earlier: string[] | undefined): string[] {
  return [...(earlier ?? []), word];
}

export function examplesText(examples: string[]): string {
  const heading = examples.length === 1 ? "Example:" : "Examples:";
  return ["", heading, ...examples.map((example) => `  ${example}`)].join("\n");
}
