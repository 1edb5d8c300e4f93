// `flow validate`.
import { type LoadOptions, load } from "../../index.js";
import { count, printable } from "../../render/text.js";
import { paintFor, print, printJson, say } from "../output/terminal.js";
import type { JsonOption } from "../target.js";

export async function validate(
  file: string | undefined,
  { json, ...options }: LoadOptions & JsonOption,
): Promise<number> {
  const { name, workdir, jobs, warnings } = await load(file, options);
  if (warnings.length > 0) {
    const { problemLines } = await import("../output/progress.js");
    for (const warning of warnings) say([...problemLines(warning, paintFor(process.stderr)), ""]);
  }
  if (json) {
    await printJson({
      pipeline: name,
      workdir,
      jobs,
      warnings,
    });
    return 0;
  }
  const tasks = jobs.reduce((sum, job) => sum + (job.tasks ?? 0), 0);
  const later = jobs.filter((job) => job.tasks === null).length;
  const facts = [count(jobs.length, "job"), count(tasks, "task")];
  if (later > 0) facts.push(`${count(later, "job")} with tasks found at run time`);
  if (warnings.length > 0) facts.push(count(warnings.length, "warning"));
  await print([`${printable(file ?? name)} is valid: ${facts.join(", ")}`]);
  return 0;
}
