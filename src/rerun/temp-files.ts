// Finds which outputs a task that is left to run will read, and so which `temp` files can go.
import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { isWithin } from "../files/disk.js";
import { goneRawFiles } from "../files/manifest.js";
import { type Entry, OutputLister, OutputRecord, outputHistory } from "../files/ownership.js";
import type { TaskRef } from "../status/task-states.js";
import type { Attempt } from "../store/model.js";
import { hasMark } from "../store/outputs-file.js";
import { addTo } from "../system/collections.js";
import { type Place, RealPaths } from "../tasks/real-paths.js";
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { ReadOutputs } from "./intermediates.js";
import { isRead } from "./leftover-readers.js";
import { isFile } from "./leftovers.js";
import { OutdatedCheck } from "./outdated.js";

/** One `temp` path of a done task. */
export interface TempFile {
  path: string;
  /** The attempt that made it, and the mark that this gets once the path has been deleted. */
  attempt: Attempt;
  mark: `removed-${string}`;
  /** What the attempt made there and has not changed, each folder before what it holds. */
  entries: Entry[];
}

interface Candidate extends TaskRef, Omit<TempFile, "entries"> {}

/** The files that still exist, and that no task is left to read. */
export function unneededTempFiles(analysis: Analysis): TempFile[] {
  const { tasks, files, orphans } = analysis;
  // Nothing is known of what a task that has left the pipeline reads.
  if (orphans.length > 0 || !tasks.jobs.some(({ job }) => job.temp?.length)) return [];
  const lister = new OutputLister(files);
  const candidates = existingTempFiles(analysis, lister);
  if (candidates.length === 0) return [];
  const readerOf = readerTest(analysis, candidates, (number) => !isFinished(analysis, number));
  let going = candidates.filter((each) => !readerOf(each, each.path));
  // A temp folder that stays for a link's sake may itself hold links to other temp files.
  for (let before = Infinity; going.length < before; ) {
    before = going.length;
    going = withoutLinked(analysis, lister, going);
  }
  return going
    .map((each) => ({ ...each, entries: deletableEntries(analysis, lister, each) }))
    .filter(({ entries }) => entries.some(isFile) || entries.length === 1);
}

function isFinished({ states, reasons, dependenciesChanged }: Analysis, number: number): boolean {
  return states[number] === "done" && !reasons.of[number] && !dependenciesChanged[number];
}

function existingTempFiles(analysis: Analysis, lister: OutputLister): Candidate[] {
  const { run, tasks, latest } = analysis;
  const canonical = (path: string): string => tasks.outputIndex.canonical(path);
  const outdated = new OutdatedCheck(analysis);
  const found: Candidate[] = [];
  for (const job of tasks.jobs.filter((each) => each.job.temp?.length)) {
    forEachTask(job, (task) => {
      if (!isFinished(analysis, job.offset + task)) return;
      const temp = job.temp(task).map(canonical);
      const present = temp.filter((path) => lister.entry(path));
      if (present.length === 0) return;
      const last = latest.of(job.offset + task)!;
      // After an edit, the paths may be those of files that the done attempt never wrote.
      if (outdated.changedDefinition(job, task, last)) return;
      const attempt = outputHistory(last, run.records).success;
      // After `gunzip raw.gz`, the temp file is the only copy, and could never be made again.
      if (attempt && goneRawFiles(analysis, { job, task, attempt }).length > 0) return;
      const lasting = job.outputs(task).filter((output) => !temp.includes(canonical(output)));
      for (const path of attempt ? present : []) {
        if (lasting.some((output) => isWithin(canonical(output), path))) continue;
        const mark =
          `removed-${createHash("sha1").update(path).digest("hex").slice(0, 8)}` as const;
        if (hasMark(run.paths, attempt!, mark)) continue;
        found.push({ job, task, path, attempt: attempt!, mark });
      }
    });
  }
  return found;
}

/**
 * Gives a test for an output of one of the `makers`. It names a task or a job that `isLeft` to run,
 * and may read that file.
 */
export function readerTest(
  analysis: Analysis,
  makers: TaskRef[],
  isLeft: (number: number) => boolean,
): (maker: TaskRef, path: string) => string | undefined {
  const { tasks } = analysis;
  const canonical = (path: string): string => tasks.outputIndex.canonical(path);
  const numbers = new Set(makers.map(({ job, task }) => job.offset + task));
  const makersIn = memoizeShared(({ job, tasks: parents }) =>
    parents.filter((task) => numbers.has(job.offset + task)).map((task) => ({ job, task })),
  );
  const reads = new ReadOutputs(analysis);
  const seenLists = new WeakSet<object>();
  const seenWords = new Set<string>();
  /** By the maker's number. A read with no path is of all its outputs. */
  const found = new Map<number, { path?: string; reader: TaskRef }[]>();
  const readInFull = new Set<number>();
  /** Until a job's tasks have been made, and while they may be made again, it may read anything. */
  const unknownReaders = new Set(tasks.deferred.map(({ name }) => name));

  function add(number: number, paths: string[], reader: TaskRef): void {
    for (const path of paths.map(canonical)) {
      if (!found.get(number)?.some((each) => each.path === path)) {
        addTo(found, number, { path, reader });
      }
    }
  }

  /** A word such as the `qc` of `multiqc qc` reads all that the jobs above have left in that folder. */
  function addFolderReads(reader: TaskRef): void {
    const { job, task } = reader;
    for (const { path } of [...job.namedPaths.shared, ...job.namedPaths.of(task)].filter(isRead)) {
      if (seenWords.has(`${job.name} ${path}`)) continue;
      seenWords.add(`${job.name} ${path}`);
      const inside = tasks.outputIndex.ownersUnder(path);
      if (inside.length === 0) continue;
      const above = tasks.jobGraph.withAncestors(tasks.jobGraph.parents(job.name));
      for (const owner of inside.filter((each) => above.has(each.job.name))) {
        add(owner.job.offset + owner.task, [owner.path], reader);
      }
    }
  }

  function addReadsOf(job: JobTasks, task: number): void {
    const reader = { job, task };
    if (job.expandedAfter.size > 0 && job.globVariables.length + job.lists.length > 0) {
      unknownReaders.add(job.name);
    }
    const listed = reads.listedBy(job, task);
    const named = [...listed, ...reads.mentionedBy(job, task)];
    for (const owners of named.filter((each) => !seenLists.has(each))) {
      seenLists.add(owners);
      for (const [number, { paths }] of owners) if (numbers.has(number)) add(number, paths, reader);
    }
    addFolderReads(reader);
    for (const parent of job.dependencies(task).flatMap(makersIn)) {
      const number = parent.job.offset + parent.task;
      if (readInFull.has(number)) continue;
      if (listed.some((owners) => owners.has(number))) {
        add(number, reads.namedBy(job, task, parent), reader);
        continue;
      }
      readInFull.add(number);
      addTo(found, number, { reader });
    }
  }

  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      if (isLeft(job.offset + task)) addReadsOf(job, task);
    });
  }
  const jobsAbove = [...unknownReaders].map(
    (name) => [name, tasks.jobGraph.withAncestors(tasks.jobGraph.parents(name))] as const,
  );
  return ({ job, task }, given) => {
    const output = canonical(given);
    const read = found
      .get(job.offset + task)
      ?.find(({ path }) => !path || isWithin(path, output) || isWithin(output, path));
    if (read) return read.reader.job.taskIndex.id(read.reader.task);
    return jobsAbove.find(([, above]) => above.has(job.name))?.[0];
  };
}

/** A file stays while an output that is not about to go is a link to it. */
function withoutLinked(
  { tasks, run }: Analysis,
  lister: OutputLister,
  candidates: Candidate[],
): Candidate[] {
  if (candidates.length === 0) return candidates;
  const real = new RealPaths(resolve(run.paths.workdir));
  const workdir = real.toEntry(".").end;
  const going = new Set(candidates.map(({ path }) => path));
  const below = tasks.jobGraph.withDescendants(candidates.map(({ job }) => job.name));
  /** What such links lead to or through, and the folders above those. */
  const targets = new Set<Place>();
  const aboveTargets = new Set<Place>();
  for (const job of tasks.jobs.filter(({ name, hasOutputs }) => hasOutputs && below.has(name))) {
    forEachTask(job, (task) => {
      const staying = job
        .outputs(task)
        .filter((each) => !going.has(tasks.outputIndex.canonical(each)));
      for (const link of lister.links(staying)) {
        const { end, links } = real.toFile(link);
        if (!workdir.isWithin([end])) targets.add(end);
        for (const place of [end, ...links]) {
          for (let each: Place | undefined = place; each; each = each.parent)
            aboveTargets.add(each);
        }
      }
    });
  }
  return candidates.filter(({ path }) => {
    let place: Place | undefined = real.toEntry(path).end;
    if (aboveTargets.has(place)) return false;
    while (place && !targets.has(place)) place = place.parent;
    return !place;
  });
}

function deletableEntries(
  { run: { records }, files, tasks }: Analysis,
  lister: OutputLister,
  { job, task, path, attempt }: Candidate,
): Entry[] {
  const canonical = (each: string): string => tasks.outputIndex.canonical(each);
  const record = new OutputRecord(attempt, { records, files }, canonical);
  // A kept link is of no use without its target, so both stay.
  const real = new RealPaths(resolve(files.workdir));
  const kept = job.keep(task).flatMap((each) => [real.toEntry(each).end, real.toFile(each).end]);
  return lister.entries([path]).filter((entry) => {
    if (kept.length > 0 && real.toEntry(entry.path).end.isWithin(kept)) return false;
    const verdict = isFile(entry) ? record.judge(entry) : "made";
    // A download has an old time, and the pipeline has asked for this one to be deleted.
    return verdict === "made" || (verdict === "brought" && !record.isOlderFile(entry));
  });
}
