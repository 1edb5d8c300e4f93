// A slip is text that is valid YAML and a valid pipeline, but is unlikely to be what was meant.
// Slips get warnings, never errors, since a pipeline that once ran must still run.
import type { Diagnostics } from "../diagnostics.js";
import { SCHEDULERS } from "../scheduler-names.js";
import { entriesOf, field, itemsOf, type Mapping, type Node, textsOf } from "../yaml/document.js";
import { checkArguments, checkCommasInList, checkCommasInMapping } from "./commas.js";
import type { SlipContext } from "./context.js";
import { checkFolding } from "./folding.js";
import { checkBracketItems, checkJoinedItems, checkOneValue } from "./lists.js";
import { checkPastedValue } from "./pasted.js";
import { checkPlaceholdersInValue } from "./placeholders.js";
import { checkScript } from "./scripts.js";
import { checkTilde } from "./tilde.js";

const SCRIPT_KEYS = ["run", "setup", "versions"];
const PATH_KEYS = ["inputs", "outputs", "temp", "keep"];

/** Call once for each file of a pipeline, after the schema has been checked. */
export function warnOfSlips(diagnostics: Diagnostics, root: Mapping): void {
  const vars = entriesOf(field(root, "vars"));
  const named = ["templates", "jobs"].flatMap((key) => entriesOf(field(root, key)));
  const jobs = [...itemsOf(field(root, "defaults")), ...named.map(([, { value }]) => value)];
  const each = new Set(jobs.flatMap((job) => textsOf(field(job, "each"))).map(({ text }) => text));
  const columns = vars.flatMap(([, { value }]) => (value.kind === "list" ? value.items : []));
  const files = jobs.flatMap((job) => ["inputs", "outputs"].map((key) => field(job, key)));
  const names = [vars, ...[...columns, ...files].map(entriesOf)].flat().map(([name]) => name);
  const context: SlipContext = {
    diagnostics,
    variables: new Set([...names, ...each]),
    hasSheet: vars.some(([, { value }]) => field(value, "sheet")),
    seen: new Set(),
  };

  for (const [name, { value }] of vars) {
    // The text of `required` is a sentence for people.
    if (field(value, "required") || field(value, "glob") || field(value, "schema")) continue;
    checkValue(context, value, "variable");
    if (value.kind === "text") checkOneValue(context, value, each.has(name) ? "each" : "variable");
  }
  for (const job of jobs) checkJob(context, job);
  checkJob(context, field(root, "notify"));
}

function checkJob(context: SlipContext, job: Node | undefined): void {
  if (job?.kind === "mapping") checkCommasInMapping(context, job);
  for (const [key, { value }] of entriesOf(job)) {
    if (value.bad || context.seen.has(value)) continue;
    if (SCRIPT_KEYS.includes(key) && value.kind === "text") {
      context.seen.add(value);
      checkFolding(context, value, key);
      checkScript(context, value, key);
    } else if (SCHEDULERS.some((name) => name === key)) {
      if (value.kind === "list") checkArguments(context, value);
      checkValue(context, value, "argument");
    } else if (PATH_KEYS.includes(key)) checkValue(context, value, "path");
    else if (key === "pass" || key === "fail") checkValue(context, value, "pattern");
    else if (key === "only" || key === "except") checkValue(context, value, "filter");
    else checkValue(context, value, key === "env" ? "env" : "other");
  }
}

type Role = "variable" | "path" | "argument" | "pattern" | "filter" | "env" | "other";

function checkValue(context: SlipContext, node: Node, role: Role): void {
  if (node.bad || context.seen.has(node)) return;
  // An alias may repeat a long value many times, but a short one is quicker to check than to note.
  if (node.size > 100) context.seen.add(node);
  if (node.kind === "mapping") {
    checkCommasInMapping(context, node);
    for (const [, { value }] of entriesOf(node)) checkValue(context, value, role);
  } else if (node.kind === "list") {
    if (role === "variable" || role === "path" || role === "filter") {
      checkCommasInList(context, node);
      checkBracketItems(context, node);
    }
    for (const item of node.items) checkValue(context, item, role);
  } else {
    if (checkJoinedItems(context, node)) return;
    checkPastedValue(context, node);
    if (role === "path") checkOneValue(context, node, "path");
    if (role === "variable" || role === "env" || role === "argument") checkTilde(context, node);
    if (role === "variable" || role === "env" || role === "path")
      checkPlaceholdersInValue(context, node);
  }
}
