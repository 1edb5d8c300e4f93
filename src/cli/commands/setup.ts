// The commands that need no run: `flow init`, `flow time-left` and `flow completion`.

import { mkdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { CommandUnknownOpts, Option } from "@commander-js/extra-typings";
import { timeLeft as ask } from "../../api/time-left.js";
import { distFolder } from "../../home.js";
import { load } from "../../index.js";
import { printable } from "../../render/text.js";
import type { TimeLeft } from "../../schedulers/shared/client.js";
import { InputError } from "../../system/errors.js";
import { createExclusively } from "../../system/files.js";
import { print, printJson, write } from "../output/terminal.js";
import { commandFor, type JsonOption, type RunOptions, selection } from "../target.js";
import bash from "./completion.bash?raw";
import zsh from "./completion.zsh?raw";
import starter from "./starter.yaml?raw";

export async function init(given: string): Promise<number> {
  const isFolder = given.endsWith("/") || statSync(given, { throwIfNoEntry: false })?.isDirectory();
  const file = isFolder
    ? join(given, "pipeline.yaml")
    : /\.ya?ml$/i.test(given)
      ? given
      : `${given}.yaml`;
  // The installed copy: it matches this version of flow, and needs no network.
  const schema = pathToFileURL(join(distFolder, "../schemas/pipeline.schema.json"));
  const text = starter.replace(/flow (\w+) FILE/g, (_all, verb: string) =>
    commandFor(verb, { file }),
  );
  mkdirSync(dirname(file), { recursive: true });
  if (!createExclusively(file, `# yaml-language-server: $schema=${schema}\n${text}`)) {
    throw new InputError(
      `${file} exists already, and was left as it is`,
      "Choose another name: flow init other.yaml",
    );
  }
  await print([
    `Wrote ${printable(file)}`,
    "",
    `Run it: ${printable(commandFor("submit", { file }, "--wait"))}`,
  ]);
  return 0;
}

const UNKNOWN: TimeLeft = {
  secondsLeft: null,
  wall: { used: null, allowed: null },
  cpu: { used: null, allowed: null },
};

export async function timeLeft({ json }: JsonOption): Promise<number> {
  const allowance = (await ask()) ?? UNKNOWN;
  if (json) await printJson(allowance);
  else if (allowance.secondsLeft !== null) await print([String(Math.floor(allowance.secondsLeft))]);
  return allowance.secondsLeft === null ? 1 : 0;
}

// The shells' scripts only pass the typed words to `flow __complete`, so both complete alike and
// never go stale.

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
    return ["files", ...(await jobs(operands, given))];
  if (open)
    return [
      open.flags.endsWith("<DIR>") ? "folders" : open.flags.endsWith("<FILE>") ? "files" : "none",
    ];
  if (current.startsWith("-")) return flags(help.visibleOptions(command));
  const [argument] = command.registeredArguments;
  if (argument?.variadic)
    return [
      operands.length === 0 && name !== "why" ? "pipelines" : "files",
      ...(await jobs(operands, given)),
    ];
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
