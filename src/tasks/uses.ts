import type { At, Clause, Job, Template } from "../pipeline/model.js";
import { namesIn } from "../pipeline/template.js";
import { requestTemplates } from "./request.js";

/** One place where a job names a variable. */
export interface Use {
  name: string;
  at: At;
  /**
   * - `script`: may be the script's own variable.
   * - `text`, `paths`: part of what the task does. Only `paths` takes `all_`.
   * - `request`, `pick` (a value of `needs.only`): the task gets it, but its change outdates nothing.
   * - `rows`: chooses rows. `filter`: a value of `only` or `except`.
   */
  kind: "script" | "text" | "paths" | "request" | "pick" | "rows" | "filter";
}

export function usesOf(job: Job): Use[] {
  const uses: Use[] = [];
  const add = (kind: Use["kind"], templates: Template[]): void => {
    for (const { at, names } of templates) for (const name of names) uses.push({ name, at, kind });
  };
  const filters: Clause = [...job.only, ...job.except].flat();
  const picks: Clause = job.needs.flatMap((need) => need.only ?? []);
  for (const { name, at } of [...job.each, ...filters, ...picks]) uses.push({ name, at, kind: "rows" });
  add(
    "filter",
    filters.flatMap((test) => test.values),
  );
  add(
    "pick",
    picks.flatMap((test) => test.values),
  );
  add("paths", [...job.inputs, ...job.outputs]);
  add("text", [
    ...job.env.map(([, value]) => value),
    ...job.pass,
    ...job.fail,
    ...(job.container ? [job.container] : []),
  ]);
  add("request", requestTemplates(job));
  for (const script of job.setup ? [job.setup, job.run] : [job.run]) {
    for (const name of namesIn(script.text)) uses.push({ name, at: script.at, kind: "script" });
  }
  return uses;
}
