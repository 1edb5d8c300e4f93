// Reads raw sbatch arguments.
import { type ClassifiedOption, groupOptions, type OptionKind } from "../shared/raw-arguments.js";

/** One raw option. */
export interface SbatchOption {
  /** The long name, without dashes. */
  name: string;
  value: string | undefined;
  /** The option as it was written. */
  words: string[];
}

const LONG_NAMES: Record<string, string> = {
  A: "account",
  C: "constraint",
  G: "gpus",
  N: "nodes",
  c: "cpus-per-task",
  n: "ntasks",
  p: "partition",
  q: "qos",
  t: "time",
  w: "nodelist",
  x: "exclude",
};

const KINDS: Record<string, OptionKind> = {
  account: "account",
  comment: "label",
  wckey: "label",
  constraint: "placement",
  exclude: "placement",
  partition: "placement",
  qos: "placement",
  reservation: "placement",
};

/** Reads `--qos=a`, `--qos a`, `-qa` and `-q a` alike. */
export function parseOptions(raw: readonly string[]): SbatchOption[] {
  return groupOptions(raw).map((words) => {
    const [first = "", next] = words;
    const long = /^--([^=]+)(?:=(.*))?$/s.exec(first);
    if (long) return { name: unabbreviated(long[1]!), value: long[2] ?? next, words };
    const letter = first.charAt(1);
    return { name: LONG_NAMES[letter] ?? letter, value: first.slice(2) || next, words };
  });
}

/** sbatch takes any unambiguous start of a long option, and `--part` is a common habit. */
function unabbreviated(name: string): string {
  if (name.length < 3) return name;
  return Object.keys(KINDS).find((known) => known.startsWith(name)) ?? name;
}

/** The value that sbatch uses, which is the last one given. */
export function optionValue(options: SbatchOption[], name: string): string | undefined {
  return options.findLast((option) => option.name === name)?.value;
}

export function classifyOptions(raw: string[]): ClassifiedOption[] {
  return parseOptions(raw).map((option) => ({
    words: option.words,
    kind: asksForGpus(option) ? "gpus" : KINDS[option.name],
  }));
}

export function asksForGpus({ name, value = "" }: SbatchOption): boolean {
  return name.startsWith("gpus") || (name === "gres" && /(^|,)gpu\b/.test(value));
}
