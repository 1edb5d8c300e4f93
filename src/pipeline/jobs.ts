// Reads the keys of a job, a template or `defaults`, and `notify`.

import { isArithmetic, parseDuration, setResource } from "./amounts.js";
import { type Diagnostics, quoted } from "./diagnostics.js";
import { readIgnore, readInputs, readOutputs, readPaths } from "./files.js";
import {
  type Clause,
  type Job,
  type Need,
  type Notify,
  REASONS,
  type Reason,
  type ResourceKey,
  type Retry,
  type VarText,
} from "./model.js";
import { interpreterOf } from "./script.js";
import {
  type Entry,
  entriesOf,
  field,
  isValid,
  itemsOf,
  type Node,
  type Text,
  textField,
  textsOf,
  variableNames,
  varText,
  varTextField,
} from "./yaml/document.js";

/**
 * The keys that a job, a template or `defaults` gives. One that is left empty is there, so that it
 * wins over `defaults`.
 */
export interface JobKeys {
  keys: Partial<Job>;
  /** Whether a mistake leaves it unknown which tasks the job has. */
  unclear: boolean;
}

const SHAPING_KEYS = new Set(["extends", "each", "only", "except"]);

/** Leaves out each value that has a mistake. */
export function readJobKeys(diagnostics: Diagnostics, node: Node | undefined): JobKeys {
  const keys: Partial<Job> = {};
  let unclear = node?.bad ?? false;
  for (const [key, entry] of node?.kind === "mapping" ? node.entries : []) {
    const errors = diagnostics.errors;
    if (!entry.bad) readKey(diagnostics, keys, key, node!);
    unclear ||=
      entry.bad ||
      (SHAPING_KEYS.has(key) && (diagnostics.errors > errors || !isValid(entry.value)));
  }
  return { keys, unclear };
}

function readKey(diagnostics: Diagnostics, into: Partial<Job>, key: string, job: Node): void {
  const node = field(job, key);
  switch (key) {
    case "run":
      into.run = node?.kind === "text" ? readRun(node) : undefined;
      break;
    case "setup":
    case "versions":
      into[key] = node?.kind === "text" ? { at: node.at, text: node.text } : undefined;
      break;
    case "each":
      into.each = variableNames(diagnostics, node, key);
      break;
    case "serial":
      into.serial = variableNames(diagnostics, node, key)[0];
      break;
    case "needs":
      into.needs = itemsOf(node).flatMap((item) => readNeed(diagnostics, item) ?? []);
      break;
    case "only":
    case "except":
      into[key] = itemsOf(node).map((item) => readClause(diagnostics, item));
      break;
    case "env":
      into.env = entriesOf(node).flatMap(([name, { value }]) =>
        value.kind === "text" ? [[name, varText(diagnostics, value)] as Job["env"][number]] : [],
      );
      break;
    case "resources":
      into.resources = readResources(diagnostics, node);
      break;
    case "inputs":
      Object.assign(into, readInputs(diagnostics, node));
      break;
    case "outputs":
      Object.assign(into, readOutputs(diagnostics, node));
      break;
    case "keep":
    case "temp":
      into[key] = node && readPaths(diagnostics, node);
      break;
    case "ignore":
      Object.assign(into, readIgnore(diagnostics, node));
      break;
    case "complete-outputs":
      into.completeOutputs = node?.kind === "text" ? node.text.toLowerCase() === "true" : undefined;
      break;
    case "fresh":
    case "scratch":
      into[key] = node?.kind === "text" ? node.text.toLowerCase() === "true" : undefined;
      break;
    case "pass":
    case "fail":
      into[key] = textsOf(node).map((text) => {
        if (text.text === "") diagnostics.error(text.at, "an empty pattern matches every line");
        return varText(diagnostics, text);
      });
      break;
    case "limit":
    case "container":
    case "conda":
      into[key] = varTextUnlessEmpty(diagnostics, job, key);
      break;
    case "pack":
      into.pack =
        varTextUnlessEmpty(diagnostics, job, key) ?? varTextUnlessEmpty(diagnostics, node, "tasks");
      into.parallel = varTextUnlessEmpty(diagnostics, node, "parallel");
      break;
    case "group":
      into.group =
        node?.kind === "text" && node.text ? { at: node.at, name: node.text } : undefined;
      break;
    case "extends":
      // This key is followed when the job is put together, and is not part of the result.
      break;
    case "warn":
      into.warn = node && readWarn(diagnostics, node);
      break;
    case "grace":
      into.graceSeconds = readSeconds(diagnostics, job, key);
      break;
    case "retry":
      into.retry = node && readRetry(node);
      break;
    default:
      // The schema allows no other key but a scheduler's name, which holds raw arguments.
      into.raw = {
        ...into.raw,
        [key]: textsOf(node).map((text) => readArgument(diagnostics, text)),
      };
      break;
  }
}

function varTextUnlessEmpty(
  diagnostics: Diagnostics,
  mapping: Node | undefined,
  key: string,
): VarText | undefined {
  return textField(mapping, key)?.text === "" ? undefined : varTextField(diagnostics, mapping, key);
}

function readRun({ at, text }: Text): Job["run"] {
  const interpreter = interpreterOf(text);
  return interpreter === undefined ? { at, text } : { at, text, interpreter };
}

/** `root` is a pipeline or a site file, which write `notify` in the same way. */
export function readNotify(diagnostics: Diagnostics, root: Node): Notify | undefined {
  const node = field(root, "notify");
  const run = textField(node, "run");
  if (!run) return undefined;
  if (run.text.trim() === "") diagnostics.error(run.at, "run is empty");
  const when = textsOf(field(node, "when")).map(({ text }) => text as Notify["when"][number]);
  return { when: when.length > 0 ? when : ["done", "failed"], run: run.text };
}

function readArgument(diagnostics: Diagnostics, argument: Text): VarText {
  const [, option, value] = /^(--?[\w-]+) +(\S.*)$/.exec(argument.text) ?? [];
  if (option) {
    const hint = `give the option and its value as two entries: ${quoted(option)}, ${quoted(value!)}`;
    diagnostics.error(
      argument.at,
      `${quoted(argument.text)} is passed as one argument, space and all`,
      hint,
    );
  }
  return varText(diagnostics, argument);
}

function readNeed(diagnostics: Diagnostics, node: Node): Need | undefined {
  const job = node.kind === "text" ? node : textField(node, "job");
  if (!job) return undefined;
  const always = textField(node, "when");
  const all = textField(node, "all")?.text.toLowerCase() === "true";
  const need: Need = { at: job.at, job: job.text, always: always !== undefined, all };
  const least = textField(node, "at-least");
  if (least) {
    const amount = Number.parseFloat(least.text);
    need.atLeast = least.text.endsWith("%") ? { percent: amount } : { count: amount };
    if (always)
      diagnostics.error(
        least.at,
        "at-least does not go with when: always",
        "keep one: both wait for every task",
      );
  }
  const only = field(node, "only");
  if (only) {
    need.only = readClause(diagnostics, only);
    if (all)
      diagnostics.error(
        only.at,
        "only does not go with all: true",
        "keep only, which ignores the rows too",
      );
  }
  return need;
}

function readClause(diagnostics: Diagnostics, node: Node): Clause {
  return entriesOf(node).map(([name, { at, value }]) => {
    return { at, name, values: textsOf(value).map((text) => varText(diagnostics, text)) };
  });
}

function readResources(diagnostics: Diagnostics, node: Node | undefined): Job["resources"] {
  const resources: Job["resources"] = {};
  for (const [key] of entriesOf(node) as [ResourceKey, Entry][]) {
    const value = varTextField(diagnostics, node, key);
    if (!value || (value.names.length === 0 && value.literals[0] === "")) continue;
    // Variables and arithmetic are checked once the tasks are known.
    const isFixed = value.names.length === 0 && !isArithmetic(key, value.literals[0]!);
    const message = isFixed ? setResource({}, key, value.literals[0]!) : undefined;
    if (message) diagnostics.error(value.at, message);
    else resources[key] = [value];
  }
  return resources;
}

function readWarn(diagnostics: Diagnostics, node: Node): Job["warn"] {
  const beforeSeconds = readSeconds(diagnostics, node, "before");
  if (beforeSeconds === undefined) return undefined;
  const signal = textField(node, "signal")?.text.replace(/^SIG/, "") ?? "USR1";
  const warn = { at: textField(node, "before")!.at, signal, beforeSeconds };
  return textField(node, "exit-0") ? { ...warn, exitZeroIsDone: true } : warn;
}

function readSeconds(diagnostics: Diagnostics, mapping: Node, key: string): number | undefined {
  const value = textField(mapping, key);
  if (!value || value.text === "") return undefined;
  const seconds = parseDuration(value.text.trim(), key);
  if (typeof seconds === "number") return Math.ceil(seconds);
  diagnostics.error(value.at, seconds);
  return undefined;
}

function readRetry(node: Node): Retry | undefined {
  const number = (key: string, otherwise: number): number =>
    Number(textField(node, key)?.text ?? otherwise);
  const times = node.kind === "text" ? Number(node.text) : number("times", 0);
  const causes = textsOf(field(node, "for")).map(({ text }) => Number(text) || (text as Reason));
  if (times === 0) return undefined;
  return {
    times,
    for: causes.length > 0 ? causes : [...REASONS],
    memory: number("memory", 2),
    time: number("time", 2),
  };
}
