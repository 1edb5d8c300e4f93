import { CommanderError } from "@commander-js/extra-typings";
import { InputError } from "../system/errors.js";
import { INTERRUPTED, interrupted } from "./interrupt.js";
import { flush, flushMessages } from "./output/terminal.js";
import { buildProgram } from "./program.js";

/** Runs one command line, and returns its exit status once all its output is taken. */
export async function run(words: string[], version: string): Promise<number> {
  let exitCode = 0;
  try {
    const program = buildProgram(version, (code: number): void => {
      exitCode = code;
    });
    await program.parseAsync(words, { from: "user" }).catch((error: unknown): void => {
      if (!(error instanceof CommanderError)) throw error;
      // Help has been printed by now. Without a command, that is still a mistake.
      if (error.exitCode === 0 || error.code === "commander.help") exitCode = error.exitCode && 2;
      else
        throw usageError(
          error,
          program.commands.find((command) => command.name() === words[0])?.name(),
        );
    });
    await flush();
  } catch (error) {
    const options = words.includes("--") ? words.slice(0, words.indexOf("--")) : words;
    exitCode = await (await import("./failure.js")).reportFailure(
      error,
      options.includes("--json"),
    );
  }
  await flushMessages();
  return interrupted() ? INTERRUPTED : exitCode;
}

function usageError(error: CommanderError, command: string | undefined): InputError {
  const message = error.message
    .replace(/^error: /, "")
    .replace(/\n\(Did you mean (.*)\)$/, "; did you mean $1");
  return new InputError(message, `See: flow ${command ? `${command} ` : ""}--help`);
}
