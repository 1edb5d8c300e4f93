// Refuses a pipeline in which `fresh` or `temp` would remove something that must stay.
import { basename, join, resolve } from "node:path";
import type { Job, Offset } from "../pipeline/model.js";
import { addTo } from "../system/collections.js";
import { idOf } from "./file-checks.js";
import type { TaskFile } from "./files.js";
import type { Report } from "./job-tasks.js";
import { folderOf } from "./pipeline-dir.js";
import { type Place, RealPaths } from "./real-paths.js";
import { flawOf, mayMisleadPath, requiredScripts } from "./removal-risks.js";
import { forEachTask, type JobTasks, type TaskGraph } from "./task-graph.js";
import type { Variables } from "./variables.js";

/** A path that a task's `fresh` or `temp` removes. */
interface Removal {
  job: JobTasks;
  task: number;
  key: "fresh" | "temp";
  at: Offset;
  /** As the pipeline spells it. */
  path: string;
  /** The task's `keep` paths. */
  kept: Place[];
}

/** Linux refuses longer paths, so nothing could be made there. */
const MAX_PATH = 4096;
const NO_REMOVALS: Removal[] = [];

export function checkRemovals(
  tasks: TaskGraph,
  variables: Variables,
  workdir: string,
  report: Report,
): void {
  const removers = tasks.jobs.filter(({ job }) => job.fresh || job.temp?.length);
  if (removers.length === 0) return;
  const guard = new RemovalGuard(tasks, workdir, report);
  for (const job of removers) guard.addRemovals(job, variables);

  guard.protect(workdir, "the work directory");
  guard.protect(".flow", "flow's state");
  const { pipeline } = tasks;
  const folder = pipeline.folder ?? ".";
  guard.protect(folder, "the pipeline's folder");
  guard.protect(join(folder, basename(pipeline.file)), "the pipeline");
  for (const { path, file, kind } of pipeline.files ?? []) {
    guard.protect(path, `the ${kind === "vars" ? "vars" : "included"} file ${file}`);
  }
  guard.protect("flow.site.yaml", "the site file");
  for (const path of variables.filesReadAtSubmit)
    guard.protect(path, `${path}, which "vars" reads`);
  for (const job of tasks.order) guard.protectScripts(job);
  for (const job of removers) guard.protectInputs(job);
  for (const job of tasks.jobs) guard.protectOutputs(job);
  for (const job of tasks.jobs) guard.protectSourceFiles(job);
}

class RemovalGuard {
  readonly #tasks: TaskGraph;
  readonly #workdir: string;
  readonly #report: Report;
  readonly #real: RealPaths;
  readonly #removals = new Map<Place, Removal[]>();
  /** Each path in the pipeline's text gets one error, however many tasks it has. */
  readonly #reported = new Set<Offset>();

  constructor(tasks: TaskGraph, workdir: string, report: Report) {
    this.#tasks = tasks;
    this.#workdir = workdir;
    this.#report = report;
    this.#real = new RealPaths(resolve(workdir));
  }

  addRemovals(job: JobTasks, variables: Variables): void {
    const { fresh, outputs, temp = [] } = job.job;
    const state = [this.#real.toEntry(".flow").end, this.#real.toFile(".flow").end];
    const workdir = this.#real.toEntry(".").end;
    const keys = [
      ...temp.map((template) => ["temp", template] as const),
      ...(fresh ? outputs : []).map((template) => ["fresh", template] as const),
    ];
    for (const [key, template] of keys) {
      const paths = job.scope.list([template]);
      const marked = mayMisleadPath(template, variables)
        ? job.scope.list([template], (value) => `\0${value}\0`)
        : undefined;
      forEachTask(job, (task) => {
        const kept = job.keep(task).map((path) => this.#real.toEntry(path).end);
        for (const [n, path] of paths(task).entries()) {
          const removal: Removal = { job, task, key, at: template.at, path, kept };
          if (path.length > MAX_PATH) {
            this.#refuse(removal, `is longer than ${MAX_PATH} characters`);
            continue;
          }
          if (key === "temp") this.#requireOutput(removal);
          const place = this.#real.toEntry(path).end;
          if (place.isWithin(kept)) continue;
          const flaw = marked && flawOf(marked(task)[n]!);
          if (flaw) this.#refuse(removal, flaw);
          else if (place.isWithin(state)) this.#refuse(removal, "is part of flow's state");
          else if (/(^|\/)\.\.?\/*$/.test(path) && !workdir.isWithin([place])) {
            this.#refuse(removal, 'ends in "." or ".."');
          } else addTo(this.#removals, place, removal);
        }
      });
    }
  }

  protect(path: string, what: string): void {
    for (const [removal, verb] of this.#removalsOf(path, true)) {
      this.#refuse(removal, `${verb} ${what}`);
    }
  }

  /** A job that needs the remover may call a script that the remover makes. */
  protectScripts(job: Job): void {
    const { jobGraph, pipeline } = this.#tasks;
    for (const script of requiredScripts(job, folderOf(pipeline, job.run.at), this.#workdir)) {
      for (const [removal, verb] of this.#removalsOf(script, true)) {
        const remover = removal.job.name;
        if (remover !== job.name && jobGraph.withAncestors([job.name]).has(remover)) continue;
        this.#refuse(removal, `${verb} the script ${script}, which "${job.name}" calls`);
      }
    }
  }

  protectInputs(job: JobTasks): void {
    // A list that many tasks share is looked through once.
    const known = new WeakMap<TaskFile[], Map<number, [Removal, string]>>();
    forEachTask(job, (task) => {
      for (const files of job.inputLists(task)) {
        const byTask = known.get(files) ?? this.#removedInputs(job, files);
        if (files.length > 1) known.set(files, byTask);
        const found = byTask.get(task);
        if (found) this.#refuse(...found);
      }
    });
  }

  /** An input inside an output folder is the user's own file, unless its reader needs the maker. */
  protectSourceFiles(job: JobTasks): void {
    if (job.job.inputs.length === 0) return;
    let ancestors: Set<string> | undefined;
    const seen = new WeakSet<TaskFile[]>();
    const check = (task: number, path: string): void => {
      for (const [removal, verb] of this.#removalsOf(path, false)) {
        if (verb === "is" || job.parents.includes(removal.job)) continue;
        ancestors ??= this.#tasks.jobGraph.withAncestors([job.name]);
        if (ancestors.has(removal.job.name)) continue;
        const reader = `${idOf({ job, task })}, which does not need "${removal.job.name}"`;
        this.#refuse(removal, `holds ${path}, an input of ${reader}`);
      }
    };
    forEachTask(job, (task) => {
      for (const files of job.inputLists(task)) {
        if (seen.has(files)) continue;
        if (files.length > 1) seen.add(files);
        for (const file of files) check(task, file.literal ?? file.path);
      }
    });
  }

  protectOutputs(job: JobTasks): void {
    const check = (task: number, path: string, what: string): void => {
      // An output that is a link to another task's output is common, and is not followed.
      for (const [removal, verb] of this.#removalsOf(path, false)) {
        if (removal.job === job && removal.task === task) continue;
        this.#refuse(removal, `${verb} ${path}, ${what} ${idOf({ job, task })}`);
      }
    };
    if (!job.hasOutputs && !job.job.keep) return;
    forEachTask(job, (task) => {
      for (const path of job.outputs(task)) check(task, path, "an output of");
      for (const path of job.keep(task)) check(task, path, "which is kept by");
    });
  }

  #removedInputs(job: JobTasks, files: TaskFile[]): Map<number, [Removal, string]> {
    const byTask = new Map<number, [Removal, string]>();
    for (const file of files) {
      const path = file.literal ?? file.path;
      for (const [removal, verb] of this.#removalsOf(path, true)) {
        if (removal.job !== job) continue;
        byTask.set(removal.task, [removal, `${verb} its input ${path}`]);
      }
    }
    return byTask;
  }

  /** Only a missing output is made again when a later task wants it. */
  #requireOutput(removal: Removal): void {
    const { job, task, path } = removal;
    const index = this.#tasks.outputIndex;
    const wanted = index.canonical(path);
    if (job.outputs(task).some((output) => index.canonical(output) === wanted)) return;
    const names = (job.job.namedOutputs ?? []).map(({ name }) => name);
    const name = path === "true" ? names[0] : names.find((each) => each === path);
    const hint = name ? `Write temp: ["\${${name}}"].` : "List it in outputs too.";
    this.#refuse(removal, "is not one of its outputs", hint);
  }

  /** The removals that would take a path away. */
  #removalsOf(path: string, followsLinks: boolean): [Removal, "is" | "holds"][] {
    const found: [Removal, "is" | "holds"][] = [];
    if (path.length > MAX_PATH) return found;
    const entry = this.#real.toEntry(path);
    const { end, links } = followsLinks ? this.#real.toFile(path) : entry;
    for (const place of [end, ...links]) {
      for (let folder: Place | undefined = place; folder; folder = folder.parent) {
        for (const removal of this.#removals.get(folder) ?? NO_REMOVALS) {
          if (place.isWithin(removal.kept)) continue;
          const isTheFile = folder === place && !entry.links.includes(place);
          found.push([removal, isTheFile ? "is" : "holds"]);
        }
      }
    }
    return found;
  }

  #refuse(removal: Removal, why: string, hint?: string): void {
    if (this.#reported.has(removal.at)) return;
    this.#reported.add(removal.at);
    const { key, path } = removal;
    const otherwise = key === "fresh" ? 'set "fresh: false"' : "take it out of temp";
    this.#report(
      removal.at,
      `${key} cannot remove ${path} for ${idOf(removal)}: it ${why}`,
      hint ?? `Give the output a path of its own, or ${otherwise}.`,
    );
  }
}
