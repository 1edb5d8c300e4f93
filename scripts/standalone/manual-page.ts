// Writes flow(1) in roff from the declarations that `flow COMMAND --help` prints, so that the two
// cannot differ.
import type { CommandUnknownOpts } from "@commander-js/extra-typings";
import commandsPage from "../../docs/commands.md?raw";
import { buildProgram } from "../../src/cli/program.js";

/** `date` is written as YYYY-MM-DD. */
export function manualPage(version: string, date: string): string {
  const program = buildProgram(version, () => {});
  const help = program.createHelp();
  const lines = [
    `.TH FLOW 1 ${date} "flow ${version}" "User Commands"`,
    // Flags and paths must not be hyphenated or stretched.
    ".nh",
    ".ad l",
    ".SH NAME",
    "flow \\- submit a YAML pipeline to a batch cluster",
    ".SH SYNOPSIS",
    usage(program),
    ".SH DESCRIPTION",
    ...details(program),
    ".SH COMMANDS",
    ...help
      .visibleCommands(program)
      .flatMap((command) => [
        `.SS flow ${escaped(command.name())}`,
        usage(command),
        ".PP",
        ...details(command),
      ]),
    ".SH EXIT STATUS",
    ...exitStatuses(),
    ".SH SEE ALSO",
    "The full manual and the example pipelines are in \\fIshare/doc/flow\\fR,",
    "in the folder where flow is installed. Start with \\fIREADME.md\\fR.",
  ];
  return `${lines.join("\n")}\n`;
}

function usage(command: CommandUnknownOpts): string {
  const name = command.name() === "flow" ? "flow" : `flow ${command.name()}`;
  return `\\fB${escaped(name)}\\fR ${escaped(command.usage())}`;
}

/** Returns a command's description, arguments, options and examples. */
function details(command: CommandUnknownOpts): string[] {
  const help = command.createHelp();
  // Every command has --help, so the page lists it only once, for flow itself.
  const options = help
    .visibleOptions(command)
    .filter(({ long }) => long !== "--help" || command.name() === "flow");
  const ownOptions = options.filter((option) => !option.helpGroupHeading);
  const sharedOptions = options.filter((option) => option.helpGroupHeading);
  return [
    escaped(command.description()),
    ...help
      .visibleArguments(command)
      .flatMap((argument) => definition(argument.name(), help.argumentDescription(argument))),
    ...[...ownOptions, ...sharedOptions].flatMap((option) =>
      definition(option.flags, help.optionDescription(option)),
    ),
    ...closingParagraphs(command).flatMap(paragraph),
  ];
}

/** commander gives no access to the text that follows the options, except by printing it. */
function closingParagraphs(command: CommandUnknownOpts): string[] {
  let text = "";
  command.configureHelp({ ...command.configureHelp(), formatHelp: () => "" });
  command.configureOutput({ writeOut: (part) => (text += part) }).outputHelp();
  return text.trim().split("\n\n").filter(Boolean);
}

/** The lines after a paragraph's first are examples, which are shown as they are. */
function paragraph(text: string): string[] {
  const [first, ...examples] = text.split("\n").map((line) => escaped(line.trim()));
  if (examples.length === 0) return [".PP", first!];
  return [".PP", first!, ".RS 4", ".nf", ...examples, ".fi", ".RE"];
}

/** The help does not list the exit statuses, so they come from the manual's table. */
function exitStatuses(): string[] {
  const section = commandsPage.split(/^## /m).find((text) => text.startsWith("Exit status\n"));
  if (!section) throw new Error('docs/commands.md has no section "Exit status"');
  return [...section.matchAll(/^\| (\d+) \| (.*) \|$/gm)].flatMap(([, status, meaning]) =>
    definition(status!, meaning!.replaceAll("`", "")),
  );
}

function definition(term: string, meaning: string): string[] {
  return [".TP", `\\fB${escaped(term)}\\fR`, escaped(meaning)];
}

/** roff would print typographic dashes and quotes, which a shell does not take when pasted. */
function escaped(text: string): string {
  return text
    .replaceAll("\\", "\\e")
    .replaceAll("-", "\\-")
    .replaceAll("'", "\\(aq")
    .replaceAll("`", "\\(ga")
    .replaceAll("~", "\\(ti")
    .replace(/^\./gm, "\\&.");
}
