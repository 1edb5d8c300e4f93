import { dirname, parse } from "node:path";
import matchesSchema from "../../schemas/pipeline.schema.json?check";
import { InputError, type Problem } from "../system/errors.js";
import { Diagnostics } from "./diagnostics.js";
import { makeJob, readJobKeys } from "./jobs.js";
import type { Pipeline } from "./model.js";
import { linkJobs } from "./needs.js";
import { didYouMean } from "./place.js";
import { fromWorkdir } from "./project-paths.js";
import { warnOfSlips } from "./slips/slips.js";
import { readSource } from "./variables.js";
import { type Entry, field, type Node, readDocument, textField } from "./yaml/document.js";
import { readYamlText, withPlainLines } from "./yaml/read.js";

const LIMIT_MB = 10;
const DEFAULTS_LIMIT_MB = 200;

export interface Loaded {
  /** Despite errors it holds what is sound, so that later checks can report in the same pass. */
  pipeline: Pipeline | undefined;
  problems: Problem[];
  /** Whether a source was left out, so that a name that is not found may yet be a variable. */
  hasErrors: boolean;
}

export interface LoadOptions {
  /** Default: the file's folder. */
  workdir?: string;
}

/** Reads `file`, unless `text` is given. The user's mistakes are returned, never thrown. */
export async function loadPipeline(
  file: string,
  text?: string,
  options: LoadOptions = {},
): Promise<Loaded> {
  let diagnostics: Diagnostics;
  try {
    if (text !== undefined && text.length > LIMIT_MB * 2 ** 20) {
      throw new InputError(`cannot read ${file}: a pipeline may be at most ${LIMIT_MB} MB`);
    }
    diagnostics = new Diagnostics(
      file,
      text === undefined ? readYamlText(file, "a pipeline", LIMIT_MB) : withPlainLines(text),
    );
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    return { pipeline: undefined, problems: error.problems, hasErrors: true };
  }
  const root = readDocument(diagnostics);
  if (root && root.kind !== "mapping") {
    const message =
      root.data === null ? "the file is empty" : 'this is not a pipeline: it has no "jobs"';
    diagnostics.error(
      root.at,
      message,
      "the smallest pipeline is:\njobs:\n  hello:\n    run: echo hello",
    );
  }
  if (root?.kind !== "mapping")
    return { pipeline: undefined, problems: diagnostics.problems(), hasErrors: true };
  if (!matchesSchema(root.data)) {
    const { reportSchemaErrors } = await import("./pipeline-schema.js");
    reportSchemaErrors(diagnostics, root);
  }
  warnOfSlips(diagnostics, root);

  const jobEntries = entries(field(root, "jobs"));
  const vars = entries(field(root, "vars"));
  const sources = [...vars].flatMap(
    ([name, entry]) => readSource(diagnostics, name, entry, jobEntries) ?? [],
  );
  const shared = root.entries.get("defaults");
  if (shared && shared.value.size * jobEntries.size > DEFAULTS_LIMIT_MB * 2 ** 20) {
    const message = `defaults, repeated for ${jobEntries.size} jobs, comes to more than the limit of ${DEFAULTS_LIMIT_MB} MB`;
    diagnostics.error(shared.at, message, "move long scripts into files of their own");
    return { pipeline: undefined, problems: diagnostics.problems(), hasErrors: true };
  }
  const defaults = readJobKeys(diagnostics, shared?.value);
  // What a misspelt `defaults` or `vars` would have given is not reported as missing.
  const unknown = [...root.entries].filter(([, entry]) => entry.bad).map(([key]) => key);
  defaults.unclear ||= unknown.some((key) => didYouMean(key, ["defaults"]) !== "");
  const jobs = [...jobEntries].map(([name, entry]) => makeJob(diagnostics, name, entry, defaults));
  const unclear = jobs.filter(({ at, run }) => run.at === at).map(({ name }) => name);
  linkJobs(diagnostics, jobs, sources, new Set(unclear));
  if (jobs.some((job) => job.pass.length + job.fail.length > 0)) {
    (await import("./patterns.js")).checkPatterns(diagnostics, jobs);
  }
  const name = textField(root, "name")?.text ?? nameAfter(file);
  const folder = fromWorkdir(options.workdir ?? dirname(file), dirname(file));
  return {
    pipeline: {
      name,
      file,
      text: diagnostics.text,
      ...(folder !== "." && { folder }),
      sources,
      jobs,
    },
    problems: diagnostics.problems(),
    hasErrors:
      sources.length < vars.size ||
      (root.entries.get("vars")?.value.bad ?? (unknown.length > 0 && vars.size === 0)),
  };
}

function entries(node: Node | undefined): Map<string, Entry> {
  return node?.kind === "mapping" ? node.entries : new Map();
}

/** The file's name without its extension, made safe as a folder's name and in a scheduler's job names. */
function nameAfter(file: string): string {
  const unaccented = parse(file).name.normalize("NFKD").replace(/\p{M}/gu, "");
  return (
    unaccented
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[.-]+|-+$/g, "")
      .slice(0, 100) || "pipeline"
  );
}
