// The shells' scripts only pass the typed words to `flow __complete`, so both complete alike and
// never go stale.
import type { CommandUnknownOpts, Option } from "@commander-js/extra-typings";
import { load } from "../../index.js";
import { print, write } from "../output/terminal.js";
import { type RunOptions, selection } from "../target.js";
import bash from "./completion.bash?raw";
import zsh from "./completion.zsh?raw";

/**
 * Which paths the shell should add, or which part of NAME=VALUE is being typed. The words to offer
 * follow, each maybe with a tab and its meaning.
 */
type Offer = [
  kind: "none" | "files" | "folders" | "pipelines" | "names" | "values",
  ...words: string[],
];

/** Bash puts an offered word on the command line as it is, so none may need quotes. */
const PLAIN_WORD = /^[\w.+@%/-]+$/;
const MAX_VALUES = 1000;

export async function script(shell: "bash" | "zsh"): Promise<number> {
  await write({ bash, zsh }[shell]);
  return 0;
}

/** `words` follow `flow`, and the last is the one being typed. */
export async function complete(program: CommandUnknownOpts, words: string[]): Promise<number> {
  await print(await offer(program, words));
  return 0;
}

async function offer(program: CommandUnknownOpts, words: string[]): Promise<Offer> {
  const help = program.createHelp();
  const [name, ...typed] = words.flatMap(
    (word) => /^(--[\w-]+)=(.*)/s.exec(word)?.slice(1) ?? word,
  );
  const current = typed.pop();
  if (current === undefined || name === "help") {
    if (name?.startsWith("-")) return flags(help.visibleOptions(program));
    return [
      "none",
      ...help
        .visibleCommands(program)
        .map((one) => `${one.name()}\t${help.subcommandDescription(one)}`),
    ];
  }
  const command = program.commands.find((one) => one.name() === name);
  if (!command) return ["none"];

  const operands: string[] = [];
  const given: Record<string, string> = {};
  let open: Option | undefined;
  for (const word of typed) {
    if (open) given[open.name()] = word;
    else if (!word.startsWith("-")) operands.push(word);
    open = open
      ? undefined
      : command.options.find(
          ({ long, short, required }) => required && [long, short].includes(word),
        );
  }

  if (open?.argChoices) return ["none", ...open.argChoices];
  if (open?.long === "--only") return rows(current, operands, given);
  if (open && /<(JOB|SELECTOR)>/.test(open.flags))
    return ["none", ...(await jobs(operands, given))];
  if (open)
    return [
      open.flags.endsWith("<DIR>") ? "folders" : open.flags.endsWith("<FILE>") ? "files" : "none",
    ];
  if (current.startsWith("-")) return flags(help.visibleOptions(command));
  const [argument] = command.registeredArguments;
  if (argument?.variadic)
    return [operands.length === 0 ? "pipelines" : "none", ...(await jobs(operands, given))];
  if (!argument || operands.length > 0) return ["none"];
  return argument.argChoices ? ["none", ...argument.argChoices] : ["pipelines"];
}

function flags(options: Option[]): Offer {
  return ["none", ...options.map(({ long, description }) => `${long}\t${description}`)];
}

async function rows(current: string, operands: string[], options: RunOptions): Promise<Offer> {
  const { rowVariables } = await import("../../api/load.js");
  const variables = await rowVariables(selection(operands, options).target).catch(() => undefined);
  const [, name, start] = /^(\w+)=(.*)/s.exec(current) ?? [];
  if (name === undefined) return ["names", ...[...(variables?.keys() ?? [])].map((n) => `${n}=`)];
  const values = [...new Set(variables?.get(name))];
  const fitting = values.filter((value) => value.startsWith(start!) && PLAIN_WORD.test(value));
  return ["values", ...fitting.slice(0, MAX_VALUES)];
}

async function jobs(operands: string[], options: RunOptions): Promise<string[]> {
  const { file, ...rest } = selection(operands, options).target;
  // Half way through a command line is no place for a pipeline's errors.
  const pipeline = await load(file, rest).catch(() => undefined);
  return pipeline?.jobs.map(({ name }) => name) ?? [];
}
