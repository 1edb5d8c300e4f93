// Which variables a source gives, and where sources and jobs name them.
import type { Clause, Job, Name, Source, Template } from "./model.js";
import { namesIn } from "./template.js";

/** The variables that a source gives. A sheet's are not known until it is read. */
export function namesOf(source: Source): string[] {
  const { name } = source;
  if (source.kind === "sheet") return [];
  if (source.kind === "table") return source.columns;
  if (source.kind === "glob") return [name, `${name}_name`, `${name}_stem`];
  return source.kind === "blocks" ? [name, `${name}_start`, `${name}_size`] : [name];
}

export function templatesOf(source: Source): Template[] {
  if (source.kind === "value") return [source.value];
  if (source.kind === "list") return source.values;
  if (source.kind === "table") return source.rows.flat();
  if (source.kind === "glob") return [source.pattern];
  if (source.kind === "blocks") return [source.total, source.size];
  if (source.kind === "random") return [source.count];
  return source.kind === "range" ? [source.from, source.to, source.step ?? []].flat() : [source.file];
}

/** `photo` for `all_photo`. */
export function plainName(name: string): string {
  return name.startsWith("all_") ? name.slice(4) : name;
}

/** The variables that a source uses. Like the others here, it gives `all_NAME` as written. */
export function namedBySource(source: Source): Name[] {
  return [...named(templatesOf(source)), ...(source.kind === "sheet" ? source.join : [])];
}

/** The variables that a job names in keys other than its scripts. */
export function namedByKeys(job: Job): Name[] {
  const clauses: Clause = [...job.only, ...job.except, ...job.needs.map(({ only }) => only ?? [])].flat();
  const templates = [
    clauses.flatMap(({ values }) => values),
    job.env.map(([, value]) => value),
    Object.values(job.resources).flat(),
    Object.values(job.raw).flat(),
    [job.limit, job.pack, job.container],
    job.inputs,
    job.outputs,
    job.pass,
    job.fail,
  ];
  return [...job.each, ...clauses, ...named(templates.flat())];
}

export function namedByScripts({ run, setup }: Job): Name[] {
  return [setup, run].flatMap((script) =>
    script ? namesIn(script.text).map((name) => ({ at: script.at, name })) : [],
  );
}

function named(templates: (Template | undefined)[]): Name[] {
  return templates.flatMap((template) => template?.names.map((name) => ({ at: template.at, name })) ?? []);
}
