// A slip is text that is valid YAML and a valid pipeline, but surely does something else than was
// meant. Each is an error, with a way to say that it is meant. This file finds the values and the
// scripts of one file, and the two beside it check them. Slips that show only once the variables
// are known are in tasks/slips.ts.
import type { Diagnostics } from "../diagnostics.js";
import { SCHEDULERS } from "../model.js";
import { namesIn } from "../references.js";
import { entriesOf, field, itemsOf, type Mapping, type Node, textsOf } from "../yaml/document.js";
import { checkScript } from "./scripts.js";
import { type Role, ValueChecker } from "./values.js";

const SCRIPT_KEYS = ["run", "setup", "versions"];

const ROLES = new Map<string, Role>([
  ...["inputs", "outputs", "temp", "keep", "container", "conda"].map((key): [string, Role] => [
    key,
    "path",
  ]),
  ...SCHEDULERS.map((key): [string, Role] => [key, "argument"]),
  ["only", "filter"],
  ["except", "filter"],
  ["env", "env"],
]);

/** Call once for each file of a pipeline, after the schema has been checked. */
export function refuseSlips(diagnostics: Diagnostics, root: Mapping): void {
  const vars = entriesOf(field(root, "vars"));
  const named = ["templates", "jobs"].flatMap((key) => entriesOf(field(root, key)));
  const jobs = [...itemsOf(field(root, "defaults")), ...named.map(([, { value }]) => value)];
  const each = new Set(jobs.flatMap((job) => textsOf(field(job, "each"))).map(({ text }) => text));
  const values = new ValueChecker(diagnostics);

  const scripts = new Set<Node>();
  const arrays = new Set<string>();
  const notify = field(root, "notify");
  for (const job of notify ? [...jobs, notify] : jobs) {
    if (job.kind === "mapping") values.checkCommas(job);
    for (const [key, { value }] of entriesOf(job)) {
      if (!SCRIPT_KEYS.includes(key)) values.check(value, ROLES.get(key) ?? "other");
      else if (value.kind === "text" && !value.bad && !scripts.has(value)) {
        scripts.add(value);
        checkScript(diagnostics, value, key, key === "run" && job !== notify);
        if (value.text.includes("all_")) for (const name of namesIn(value.text)) arrays.add(name);
      }
    }
  }
  for (const [name, { value }] of vars) {
    if (value.kind !== "mapping") {
      values.check(value, each.has(name) || arrays.has(`all_${name}`) ? "list" : "variable");
      continue;
    }
    values.checkCommas(value);
    for (const [key, entry] of entriesOf(value)) {
      // The text of `required` is a sentence for people, and a schema has a language of its own.
      const isText = key === "required" || (key === "schema" && entry.value.kind === "mapping");
      if (!isText) values.check(entry.value, key === "sheet" || key === "lines" ? "path" : "other");
    }
  }
}
