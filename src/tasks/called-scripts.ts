// Finds the variables that a job's called shell scripts name, so that its tasks get those too.
import type { Job, Pipeline } from "../pipeline/model.js";
import { fileNamesOf, type VarReference } from "../pipeline/references.js";
import { bashScriptsOf } from "../pipeline/script.js";
import type { SourceReader } from "./file-cache.js";
import { ImportFinder, surroundingsOf } from "./imports.js";
import { folderOf, type Variables } from "./variables.js";

/** A script in a column is looked at in this many of its values. */
const MAX_VALUES = 100;
/** A job without any of these calls no shell script, and its own need not be parsed. */
const MAY_CALL = /sh\b|\/|source|\.\s|\$/;

/** The uses that the job's own scripts lack. An array cannot be handed to a called script. */
export function usesInCalledScripts(
  job: Job,
  known: VarReference[],
  context: { pipeline: Pipeline; variables: Variables; reader: SourceReader },
): VarReference[] {
  const { pipeline, variables, reader } = context;
  const text = `${job.setup?.text ?? ""} ${job.run.text}`;
  if (pipeline.sources.length === 0 || !MAY_CALL.test(text)) return [];
  const folder = folderOf(pipeline, job.run.at);
  const valuesOf = (name: string): string[] => [
    ...new Set(variables.tables.get(name)?.column(name)),
  ];
  const singleValue = (name: string): string | undefined =>
    variables.tables.get(name)?.scalar ? valuesOf(name)[0] : undefined;
  const names = reader.rememberNames(["called by", job.name], () => {
    const finder = new ImportFinder(surroundingsOf(job, reader.workdir, folder, singleValue));
    const own = bashScriptsOf(job).map(({ script }) => script);
    const inColumns = own
      .flatMap(({ commands }) => commands)
      .flatMap(
        ({ name, words }) => (/^((ba)?sh|srun)$/.test(name ?? "") ? words[1] : words[0]) ?? [],
      )
      .flatMap(({ parts }) => parts.flatMap((part) => ("use" in part ? part.use.name : [])))
      .flatMap((name) => valuesOf(name).slice(0, MAX_VALUES));
    const called = [
      ...own.flatMap((script) => finder.ofScript(script)),
      ...inColumns.flatMap((path) => finder.ofFile(path)),
    ].flatMap(({ script }) => script ?? []);
    // A script that has been deleted is no change, as with any other file that a task has read.
    if (called.length === 0) return /\.(ba)?sh\b/.test(text) ? undefined : [];
    const isOwn = (name: string): boolean =>
      [...own, ...called].some(({ assignments }) =>
        assignments.some(
          ({ name: assigned, value }) =>
            assigned === name && !value?.parts.some((p) => "use" in p && p.use.name === name),
        ),
      );
    const used = new Set(called.flatMap(({ uses }) => uses.map(({ name }) => name)));
    return [...used].filter((name) => variables.knows(name) && !isOwn(name));
  });
  const received = known.filter(({ kind }) => /^(script|text|paths)$/.test(kind));
  const has = new Set([...fileNamesOf(job), ...job.each, ...received].map(({ name }) => name));
  return names
    .filter((name) => !has.has(name) && variables.knows(name))
    .map((name) => ({ name, at: job.run.at, kind: "script" }));
}
