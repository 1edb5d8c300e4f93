// Reads the raw qsub arguments of a pipeline or a site file.
import { parseArgs } from "node:util";
import { InputError } from "../../system/errors.js";
import { refuseReserved } from "../shared/client.js";
import type { ClassifiedOption, OptionKind } from "../shared/raw-arguments.js";

/** The options of qsub that take a value. */
const WITH_VALUE = "aAcCejJklmMNopPqrRSuvW";
const OPTIONS = Object.fromEntries(
  [...WITH_VALUE].map((letter) => [letter, { type: "string" as const, short: letter }]),
);

/**
 * Options under which flow could not find, order or follow a job, and what to use in their place.
 */
const RESERVED: [option: RegExp, advice: string][] = [
  [/^-J|^-W (.*,)?\s*(max_run_subjobs|array_indices_submitted)\s*=/, 'use "each" and "limit"'],
  [/^-W (.*,)?\s*depend\s*=/, 'use "needs"'],
  [/^-W (.*,)?\s*block\s*=/, 'use "flow submit --wait"'],
  [/^-[Nu]/, "flow finds its jobs by their names and their owner"],
  [/^-[oejkR]/, 'flow keeps the logs; see "flow logs"'],
  [/^-r n/, "PBS refuses an array that is not rerunnable; flow still runs each attempt only once"],
  [/^-[hIXGz]/, "leave it out"],
];

export interface RawOption {
  /** Such as `-l`. */
  option: string;
  value?: string;
}

/** Reads `-lmem=1gb` and `-Vq long` as qsub does. A word that is no option has no dash. */
export function parseOptions(args: string[]): RawOption[] {
  const { tokens } = parseArgs({ args, options: OPTIONS, strict: false, tokens: true });
  return tokens.map((token) =>
    token.kind === "option"
      ? { option: token.rawName, value: token.value }
      : { option: token.kind === "positional" ? token.value : "--" },
  );
}

export function wordsOf({ option, value }: RawOption): string[] {
  return value === undefined ? [option] : [option, value];
}

/** Throws InputError for an argument that would keep flow from running or following the job. */
export function checkArguments(args: string[], owner: string): void {
  for (const { option, value } of parseOptions(args)) {
    // qsub would take a stray word for the job's script, and the next word for a missing value.
    if (!/^-[A-Za-z]$/.test(option) || (value === undefined && WITH_VALUE.includes(option[1]!))) {
      throw new InputError(
        `${owner} passes qsub "${option}", which is not a whole option`,
        "give each option and its value, such as [-l, place=excl]",
      );
    }
    if (value?.startsWith(" ")) {
      throw new InputError(
        `${owner} passes qsub "${option}${value}" as one word`,
        `write it as [${option}, ${value.trim()}]`,
      );
    }
    refuseReserved(RESERVED, [wordsOf({ option, value }).join(" ")], owner, "qsub");
  }
}

const OPTION_KINDS: Record<string, OptionKind> = {
  "-A": "account",
  "-P": "label",
  "-q": "placement",
};

/**
 * Says what each raw option is for, so that follow-up jobs can take those that a site insists on.
 */
export function classifyOptions(raw: string[]): ClassifiedOption[] {
  return parseOptions(raw).flatMap((given): ClassifiedOption[] => {
    const { option, value = "" } = given;
    if (option === "-l") return parsePairs(value, ",").flatMap(classifyResource);
    const isGroup = option === "-W" && /^group_list=[^=]*$/.test(value);
    return [{ words: wordsOf(given), kind: isGroup ? "label" : OPTION_KINDS[option] }];
  });
}

/** An amount such as `scratch=100gb` is a size. A word, as in `filesystems=home`, picks hosts. */
function classifyResource([name, value]: [string, string]): ClassifiedOption[] {
  const kindOf = (resource: string, setting: string): OptionKind | undefined => {
    if (/gpu/i.test(resource)) return "gpus";
    const isSize = resource === "place" || /^[\d.:]*([kmgtp]?[bw])?$/i.test(setting);
    return isSize ? undefined : "placement";
  };
  if (name !== "select") return [{ words: ["-l", `${name}=${value}`], kind: kindOf(name, value) }];
  const [firstChunk = ""] = value.split("+");
  return parsePairs(firstChunk, ":").map(([resource, setting]) => ({
    words: ["-l", `select=${resource}=${setting}`],
    kind: kindOf(resource, setting),
  }));
}

/** Splits `a=1,b="x,y"` or `a=1:b=2` into names and values. A bare name has the value "". */
export function parsePairs(text: string, separator: "," | ":"): [name: string, value: string][] {
  const items = text.match(new RegExp(`(?:"[^"]*"|'[^']*'|[^${separator}])+`, "g")) ?? [];
  return items.map((item) => {
    const [name = "", value = ""] = item.trim().split(/=(.*)/s);
    return [name, value];
  });
}
