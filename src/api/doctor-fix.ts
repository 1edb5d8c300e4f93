// Tells the user which site file lines fix what `doctor` found.
import { accessSync, constants } from "node:fs";
import type { Site } from "../pipeline/model.js";
import type { Refusal, SiteFix } from "../schedulers/scheduler.js";
import type { CheckResult } from "./check-result.js";

export async function describeRefusal({ text, fix }: Refusal, site: Site): Promise<CheckResult> {
  const advice = fix
    ? `The scheduler accepts it with other settings. ${await siteFileAdvice(fix, site)}`
    : "flow found no settings that fix this. The site's guide should say what a job must have.";
  return { name: "job", ok: false, text: `${text}\n${advice}` };
}

/** Says which file to edit, and then gives the lines, indented. */
export async function siteFileAdvice(fix: SiteFix, { file }: Site): Promise<string> {
  const { stringify } = await import("yaml");
  const sections = Object.entries(fix).filter(([, keys]) =>
    Object.values(keys).some((value) => value !== undefined),
  );
  const editsOwn = file !== undefined && isWritable(file);
  // A new file is read in place of the administrator's, so it must extend that.
  const settings = { extends: editsOwn ? undefined : file, ...Object.fromEntries(sections) };
  const lines = stringify(settings, { lineWidth: 0 }).trimEnd().replace(/^/gm, "  ");
  if (editsOwn) return `Set these in ${file}:\n${lines}`;
  const named = process.env.FLOW_SITE ? ", and point FLOW_SITE at it" : "";
  return `Put these in ~/.config/flow/site.yaml${named}:\n${lines}`;
}

function isWritable(file: string): boolean {
  try {
    accessSync(file, constants.W_OK);
    return true;
  } catch {
    return false;
  }
}
