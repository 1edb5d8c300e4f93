// Reads one file of a pipeline, on its own: the main file, an included one or the vars file.
import matchesSchema from "../../schemas/pipeline.schema.json?check";
import { type Diagnostics, didYouMean } from "./diagnostics.js";
import { type JobKeys, readJobKeys, readNotify } from "./jobs.js";
import type { Name, Notify, Offset, VarSource } from "./model.js";
import { refuseSlips } from "./slips/slips.js";
import { readSource, type SourceOutput, sourceOutputIn } from "./variables.js";
import {
  type Entry,
  field,
  type Mapping,
  type Node,
  readDocument,
  textField,
  textsOf,
} from "./yaml/document.js";

/** A job, a template or `defaults`, as one file writes it. */
export interface JobText extends JobKeys, Name {
  extends?: Name;
  /** Roughly its number of characters. */
  size: number;
}

export interface VarText extends Name {
  /** Undefined if the entry has a mistake. */
  source: VarSource | undefined;
  after?: Name;
  /** If this is set, the source's path still lacks its start. */
  madeAs?: SourceOutput;
  /** Whether the name has nothing at all after its colon. */
  isBlank: boolean;
}

export interface PipelineFile {
  name?: string;
  /** Absent if the file has no such key. A key that is left empty has no `script`. */
  notify?: { at: Offset; script?: Notify };
  includes: Name[];
  vars: VarText[];
  defaults: JobText;
  templates: JobText[];
  jobs: JobText[];
  /** Whether a mistake may hide variables, so that an unknown name need not be a second mistake. */
  mayLackVars: boolean;
}

export type FileKind = "main" | "include" | "vars";

/** Undefined if the file is not a YAML mapping. `start` is added to every offset of the result. */
export async function readPipelineFile(
  diagnostics: Diagnostics,
  kind: FileKind,
  start: Offset,
): Promise<PipelineFile | undefined> {
  const document = readDocument(diagnostics);
  const root = document && rootOf(diagnostics, document, kind);
  if (!root) return undefined;
  if (!matchesSchema(root.data)) {
    const { reportSchemaErrors } = await import("./pipeline-schema.js");
    reportSchemaErrors(diagnostics, root);
  }
  refuseSlips(diagnostics, root);

  // What a misspelt key would have given is not reported as missing.
  const unknown = [...root.entries].filter(([, entry]) => entry.bad).map(([key]) => key);
  const hasJobs = root.entries.has("jobs") || root.entries.has("include");
  if (kind === "main" && !hasJobs && unknown.length === 0) {
    diagnostics.error(root.at, 'the file has no "jobs"');
  }
  const defaults = readJobText(diagnostics, "defaults", root.entries.get("defaults"));
  defaults.unclear ||= unknown.some((key) => didYouMean(key, ["defaults"]) !== "");
  if (defaults.extends) {
    const hint = "put it in each job that should have the template's keys";
    diagnostics.error(defaults.extends.at, "defaults cannot have extends", hint);
  }
  const jobTexts = (key: string): JobText[] =>
    entries(field(root, key)).map(([name, entry]) => readJobText(diagnostics, name, entry));
  const vars = entries(field(root, "vars")).map(([name, entry]): VarText => {
    const source = readSource(diagnostics, name, entry);
    const madeAs = source && sourceOutputIn(entry.value);
    const after = madeAs
      ? { at: madeAs.at, name: madeAs.job }
      : source && nameIn(entry.value, "after");
    const isBlank = entry.value.data === null;
    return { at: entry.at, name, source, after, madeAs, isBlank };
  });
  const notifyAt = root.entries.get("notify")?.at;
  const file: PipelineFile = {
    name: textField(root, "name")?.text,
    notify:
      notifyAt === undefined ? undefined : { at: notifyAt, script: readNotify(diagnostics, root) },
    includes: textsOf(field(root, "include")).map(({ at, text }) => ({ at, name: text })),
    vars,
    defaults,
    templates: jobTexts("templates"),
    jobs: jobTexts("jobs"),
    mayLackVars: root.entries.get("vars")?.value.bad ?? (unknown.length > 0 && vars.length === 0),
  };
  if (start > 0) shiftOffsets(file, start, new Set());
  return file;
}

/** A vars file is read as a pipeline that has nothing but `vars`. */
function rootOf(diagnostics: Diagnostics, document: Node, kind: FileKind): Mapping | undefined {
  const { at, size, data } = document;
  if (kind === "vars") {
    const wrapper = document.kind === "mapping" ? document.entries.get("vars") : undefined;
    if (document.kind === "mapping" && document.entries.size === 1 && looksLikeVars(wrapper)) {
      const hint = "remove this line, and start each variable at the left margin";
      return diagnostics.error(wrapper!.at, 'a vars file has no "vars:" line', hint);
    }
    if (document.kind === "mapping" || data === null) {
      dropAnchorKeys(document);
      const entries = new Map([["vars", { at, value: document }]]);
      return { kind: "mapping", at, size, entries, data: { vars: data } };
    }
    const hint = "write one to a line, with a space after the colon:\nref: genome.fa";
    return diagnostics.error(at, "a vars file must be a mapping from names to values", hint);
  }
  if (document.kind === "mapping") return document;
  return diagnostics.error(
    at,
    data === null ? "the file is empty" : 'this is not a pipeline: it has no "jobs"',
    "the smallest pipeline is:\njobs:\n  hello:\n    run: echo hello",
  );
}

function dropAnchorKeys(node: Node): void {
  if (node.kind !== "mapping") return;
  for (const key of [...node.entries.keys()].filter((key) => key.startsWith("x-"))) {
    node.entries.delete(key);
    delete (node.data as Record<string, unknown>)[key];
  }
}

/** A variable may itself be called `vars`, but then its mapping says where its values come from. */
function looksLikeVars(entry: Entry | undefined): boolean {
  const keys = ["sheet", "glob", "lines", "from", "total", "random", "required"];
  return entry?.value.kind === "mapping" && !keys.some((key) => textField(entry.value, key));
}

function readJobText(diagnostics: Diagnostics, name: string, entry: Entry | undefined): JobText {
  return {
    at: entry?.at ?? 0,
    name,
    extends: nameIn(entry?.value, "extends"),
    size: entry?.value.size ?? 0,
    ...readJobKeys(diagnostics, entry?.value),
  };
}

function nameIn(node: Node | undefined, key: string): Name | undefined {
  const text = textField(node, key);
  return text && { at: text.at, name: text.text };
}

function entries(node: Node | undefined): [string, Entry][] {
  return node?.kind === "mapping" ? [...node.entries] : [];
}

/** Every offset in the model is in a field called `at`. Some objects are reached twice. */
function shiftOffsets(value: unknown, by: number, seen: Set<object>): void {
  if (typeof value !== "object" || value === null || seen.has(value)) return;
  seen.add(value);
  if ("at" in value && typeof value.at === "number") value.at += by;
  for (const inner of Object.values(value)) shiftOffsets(inner, by, seen);
}
