// Writes a plan as a step: the plan file for later commands, and the task tables for the wrapper.
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { inheritFromFile } from "../files/inherited.js";
import type { FileContext } from "../files/manifest.js";
import { unlistedTargets, withWatchedFiles } from "../files/written.js";
import type { Site } from "../pipeline/model.js";
import type { Plan, PlannedSubmission } from "../plan/plan.js";
import { isPlanned, type PlannedPack } from "../plan/planned-array.js";
import { traitsOf } from "../schedulers/registry.js";
import { elementResources, fileName } from "../schedulers/submission.js";
import { shortenFrozen } from "../store/frozen-file.js";
import type { RunHistory } from "../store/history.js";
import { createStep, type Journal } from "../store/journal.js";
import type { StepHeader, StepSettings } from "../store/model.js";
import { type ArrayOutputs, writeOutputs } from "../store/outputs-file.js";
import { type RunPaths, recordPath } from "../store/paths.js";
import { upgradeState } from "../store/run-file.js";
import { makeFolders } from "../system/files.js";
import type { JobTasks } from "../tasks/task-graph.js";
import { earlyStopWriter } from "../wrapper/early-stop.js";
import { type ArraySettings, arrayLine, helperRow, JobRows, type Store } from "../wrapper/rows.js";
import { groupOrder, packSettings, Tables } from "../wrapper/task-table.js";
import { watchedFilesWriter } from "../wrapper/watched-files.js";
import { keepPackageLists } from "./conda.js";
import { installFollowUp } from "./follow-up.js";
import type { OutputPlan } from "./outputs.js";
import { environmentStepOf, keepEnvironment } from "./privacy.js";

export type StepPlan = Plan & { outputs: OutputPlan; files: FileContext };

/** Whether a step for this plan would only repeat what the last step says. */
export function isUnchanged({ header }: RunHistory, plan: Plan, frozenText: string): boolean {
  if (plan.arrays.length > 0 || header?.frozen.digest !== digestOf(frozenText)) return false;
  const lasting = ({ scheduler, isFallback, set, part, refusals, ...jobs }: StepSettings): string =>
    JSON.stringify([
      [scheduler, isFallback, set, part, refusals],
      [jobs.deferred, jobs.deferredCancelled, jobs.deferredParts, jobs.overwrite],
    ]);
  return lasting(header) === lasting(plan.settings);
}

export function writeStep(
  history: RunHistory,
  plan: StepPlan,
  site: Site,
  frozenText: string,
): { journal: Journal; header: StepHeader } {
  const { step, settings } = plan;
  const before = history.header;
  const digest = digestOf(frozenText);
  const header: StepHeader = {
    ...settings,
    startedAt: Math.floor(Date.now() / 1000),
    frozen: before?.frozen.digest === digest ? before.frozen : { step, digest },
    environmentStep: environmentStepOf(history, settings),
  };

  function writeFiles(folder: string): void {
    if (header.frozen.step === step) {
      const text = before
        ? shortenFrozen(history.paths, before.frozen.step, frozenText)
        : frozenText;
      writeFileSync(join(folder, "pipeline.json"), text, { flush: true });
    }
    if (header.environmentStep === step) {
      const script = keepEnvironment(history, settings, site, frozenText);
      writeFileSync(join(folder, "environment.sh"), script, { mode: 0o600 });
    }
    keepPackageLists(folder, plan, site);
    if (plan.submissions.length > 0) writeTaskTables(folder, history.paths, plan, header, site);
    writeOutputs(folder, outputsOf(plan));
  }

  if (header.environmentStep !== step) {
    inheritFromFile(plan.files, history.paths.step(header.environmentStep, "environment.sh"));
  }
  upgradeState(history.paths);
  const arrays = withWatchedFiles(plan.specs(), plan.arrays, plan.files);
  return { journal: createStep(history, { header, arrays, writeFiles }), header };
}

function* outputsOf({ arrays, withValues, files }: StepPlan): Generator<ArrayOutputs> {
  for (const { kind, job, tasks, firstSlot, settings } of arrays) {
    if (!job || kind === "held-back") continue;
    const actual = withValues(settings.varOverrides, job);
    const ofEach = (paths: (task: number) => string[]): string[][] | undefined => {
      const lists = tasks.map((task) => paths(actual.task(task)));
      return lists.some(({ length }) => length > 0) ? lists : undefined;
    };
    const paths = job.hasOutputs ? ofEach(actual.job.outputs) : undefined;
    const unlisted = ofEach((task) => unlistedTargets(files, actual.job, task));
    if (!paths && !unlisted) continue;
    const stay = job.job.fresh === false || undefined;
    yield { first: firstSlot, paths: paths ?? [], unlisted, stay };
  }
}

function digestOf(frozenText: string): string {
  return createHash("sha1").update(frozenText).digest("hex");
}

function writeTaskTables(
  folder: string,
  paths: RunPaths,
  plan: StepPlan,
  header: StepHeader,
  site: Site,
): void {
  const tables = new Tables(folder);
  const store: Store = {
    put: (text, extension) => tables.put(text, extension),
    workdir: paths.workdir,
    folder: paths.step(plan.step),
    address: plan.recordOf,
    scratch: site.scratch,
    condaDir: site.condaDir,
  };
  const hasFollowUps = plan.arrays.some(({ kind }) => kind === "follow-up");
  const followUpScript = hasFollowUps ? installFollowUp(paths, site) : "";
  const parts = plan.submissions.flatMap((planned) => planned.parts);
  const logFolders = new Set(parts.map(({ outline }) => dirname(outline.logPrefix!)));
  for (const logs of logFolders) makeFolders(join(paths.folder, logs));

  // A job's arrays come one after another, and share the files that hold its long texts.
  let last: { job: JobTasks; values: object | undefined; rows: JobRows } | undefined;
  for (const planned of parts) {
    const { array, outline } = planned;
    const { job, tasks, firstSlot } = array;
    const settings = arraySettings(planned, plan.step, header, site);
    settings.lifts = job !== undefined && plan.limits.earlyStart === "lift";
    tables.seek(firstSlot);
    if (array.pack?.arrays[0] === array) tables.writePack(packTable(array.pack, plan));
    if (!job) {
      const script = array.kind === "relay" ? ":" : `${followUpScript} ${outline.token}`;
      const row = helperRow({ job: fileName(outline.job), id: outline.job, script });
      tables.write(arrayLine(settings), row);
      continue;
    }
    const values = array.settings.varOverrides;
    if (last?.job !== job || last.values !== values) {
      last = { job, values, rows: new JobRows(job, store, plan.withValues(values, job)) };
    }
    const watched = watchedFilesWriter(plan.files, job, plan.withValues(values, job), store);
    const line = arrayLine(settings, last.rows) + watched.shared;
    const earlyStop = earlyStopWriter(job, store, plan.earlyStops);
    for (const [index, task] of tasks.entries()) {
      tables.seek(firstSlot + index);
      const row = last.rows.attemptRow(task, plan.attemptCounts(job, task)) + watched.of(task);
      const ofOutputs = plan.outputs.rowPart(job, task, store);
      tables.write(line, (ofOutputs ? `${row} && ${ofOutputs}` : row) + earlyStop(task));
    }
  }
  tables.flush();
}

function packTable({ allocation, settings, group }: PlannedPack, plan: Plan): string[] {
  const orders = (group?.elements ?? []).map((members) =>
    groupOrder(members, ({ job, task }) => plan.slotOf(job, task)),
  );
  return [packSettings(allocation.parallel, settings.resources), ...orders];
}

function arraySettings(
  { array, outline }: PlannedSubmission["parts"][number],
  step: number,
  { environmentStep, scheduler }: StepHeader,
  site: Site,
): ArraySettings {
  return {
    firstSlot: array.firstSlot,
    logs: outline.logPrefix!,
    token: outline.token,
    resources: array.settings.resources,
    allocationSeconds: elementResources(outline, array.job?.job.graceSeconds).seconds,
    environmentStep,
    latencyWait: traitsOf(scheduler).onThisMachine ? 0 : Math.ceil(site.recordWaitSeconds),
    followUps: array.waitsForFollowUps.map((followUp) =>
      recordPath(isPlanned(followUp) ? step : followUp.step.number, followUp.firstSlot),
    ),
  };
}
