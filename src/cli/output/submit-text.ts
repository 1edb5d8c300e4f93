// The text of `flow submit` and `flow resubmit`.

import { showHours } from "../../render/quantities.js";
import { describeCounts, total } from "../../render/states.js";
import { columns, count, groupBy, number, type Paint, printable, some } from "../../render/text.js";
import { ENTRIES } from "../../schedulers/registry.js";
import { commandLine, quote } from "../../system/quote.js";
import { isSecretName, MASK } from "../../system/secrets.js";
import type { SubmitResult } from "../../types.js";

const MAX_REASONS = 10;

/** What was queued, or would be, and why. `verb` is the command that was typed. */
export function submitSections(
  result: SubmitResult,
  verb: "submit" | "resubmit",
  paint: Paint,
  showsCommands: boolean = false,
): string[][] {
  const set = Object.entries(result.set).map(
    ([name, value]) => `--set ${name}=${isSecretName(name) ? MASK : printable(quote(value))}`,
  );
  if (result.vars !== undefined) set.unshift(`--vars ${printable(quote(result.vars))}`);
  return [
    [summary(result, verb, paint), ...(set.length > 0 ? [`With ${set.join(" ")}`] : [])],
    jobTable(result, paint),
    showsCommands ? commands(result, paint) : [],
    [...cost(result), ...remarks(result)],
  ];
}

export function plannedTasks(result: SubmitResult): number {
  return result.jobs.reduce((sum, job) => sum + job.tasks, 0);
}

function summary(result: SubmitResult, verb: string, paint: Paint): string {
  const name = paint("bold", printable(result.pipeline));
  const tasks = plannedTasks(result);
  const untouched = total(result.untouched) > 0 && describeCounts(result.untouched, paint);
  if (tasks === 0 && result.submissions.length === 0) {
    return `${name}: nothing to ${verb}${untouched ? ` (${untouched})` : ""}`;
  }
  const action = result.dryRun ? "would submit" : "submitted";
  const others = untouched ? ` (unchanged: ${untouched})` : "";
  return `${name}: ${action} ${count(tasks, "task")} to ${result.scheduler}${others}`;
}

function jobTable(result: SubmitResult, paint: Paint): string[] {
  const showIds = !result.dryRun && !ENTRIES[result.scheduler].onThisMachine;
  const byJob = result.submissions.flatMap(({ job, pack, schedulerId }) =>
    (pack?.jobs ?? [job]).map((name) => ({ job: name, schedulerId })),
  );
  const sent = groupBy(byJob, ({ job }) => job);
  const rows = result.jobs.flatMap((job) => {
    const ids = new Set((sent.get(job.job) ?? []).map(({ schedulerId }) => schedulerId ?? ""));
    return reasons(job).map((why, i) =>
      i === 0
        ? [job.job, number(job.tasks), showIds ? some([...ids], 2) || "-" : "", why]
        : ["", "", "", why],
    );
  });
  if (rows.length === 0) return [];
  const titles = ["JOB", "TASKS", showIds ? "ID" : "", "WHY"].map((title) => paint("dim", title));
  return columns([titles, ...rows], [1]);
}

function reasons({ job, reasons }: SubmitResult["jobs"][number]): string[] {
  const lines = reasons.slice(0, MAX_REASONS).map(({ count, id, why }) => {
    if (reasons.length === 1 && (id === job || why === "new")) return printable(why);
    if (why === "new") return `${number(count)} new`;
    return printable(`${id}${count > 1 ? ` and ${number(count - 1)} more` : ""}: ${why}`);
  });
  const others = reasons.slice(MAX_REASONS).reduce((sum, reason) => sum + reason.count, 0);
  return others > 0 ? [...lines, `${number(others)} for other reasons (--json lists them)`] : lines;
}

/** Nobody charges for this machine's hours. */
function cost({ asked, scheduler, dryRun }: SubmitResult): string[] {
  const { coreHours, gpuHours, tasksWithoutLimit } = asked;
  if (coreHours === 0 || (ENTRIES[scheduler].onThisMachine && !dryRun)) return [];
  const others = `, not counting ${count(tasksWithoutLimit, "task")} with no time limit`;
  return [
    `Asks for up to ${showHours(coreHours, gpuHours)}${tasksWithoutLimit > 0 ? others : ""}.`,
  ];
}

function commands({ submissions }: SubmitResult, paint: Paint): string[] {
  return submissions
    .filter(({ argv }) => argv.length > 0)
    .flatMap((each) => [paint("dim", `# ${heading(each)}`), printable(commandLine(each.argv))]);
}

function heading({ job, pack }: SubmitResult["submissions"][number]): string {
  if (!pack) return job;
  const jobs = pack.jobs.join() === job ? "" : ` (${some(pack.jobs, 10)})`;
  const where = `${count(pack.tasks, "task")} in ${count(pack.allocations, "allocation")}`;
  return `${job}${jobs}: ${where}, ${number(pack.parallel)} at a time in each`;
}

function remarks({ accepted, waiting, later, dryRun }: SubmitResult): string[] {
  const lines = [...groupBy(later, ({ after }) => some(after, 3))].map(([after, jobs]) => {
    const names = jobs.map(({ job }) => job);
    return `Tasks not known yet: ${some(names, 10)} (after ${after})`;
  });
  if (waiting > 0) lines.unshift(`Held back by the queue limit: ${count(waiting, "task")}`);
  if (lines.length > 0) lines.push(`A follow-up job ${dryRun ? "would" : "will"} submit them.`);
  if (accepted > 0)
    lines.unshift(`${dryRun ? "Would accept" : "Accepted"} ${count(accepted, "task")} as done.`);
  return lines;
}
