// Looks at what lies at the outputs of the tasks that are to run: which files the wrapper may delete
// once the task has succeeded, which it must keep, and which stand in the way of the submit.
import { compare } from "../files/compare.js";
import { isWithin } from "../files/disk.js";
import { manifestOf, type TaskAttempt } from "../files/manifest.js";
import {
  type Entry,
  isPlaceholder,
  lastStarted,
  madeEntry,
  type OutputHistory,
  OutputRecord,
  outputHistory,
  transactionState,
  type Verdict,
  withoutEndSlash,
} from "../files/ownership.js";
import type { Move } from "../files/set-aside.js";
import { isIgnored } from "../files/watched.js";
import { seemsWritten, writtenFiles } from "../files/written.js";
import { isInQueue, type TaskRef } from "../status/task-states.js";
import { type Attempt, attemptNumberOf, taskIdOf } from "../store/model.js";
import { hasMark } from "../store/outputs-file.js";
import { forEachTask, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import type { Analysis } from "./analysis.js";
import { progressOf } from "./displaced.js";
import { isFile, type Leftovers } from "./leftovers.js";
import { OutdatedCheck } from "./outdated.js";
import { isAutomatic } from "./policy.js";

/** A file that its task did not leave as it is. */
export interface FileInTheWay extends TaskRef {
  /**
   * - `foreign`: the run has no record of making it.
   * - `changed`: the task made it, and it has changed since.
   * - `added`: it was added to an output folder.
   */
  kind: "foreign" | "changed" | "added";
  path: string;
}

export interface OldOutputs {
  /** By task number: the entries of the last result, as a version's `.made` has them. */
  made: Map<number, string[]>;
  inTheWay: FileInTheWay[];
  /** The tasks whose `keep` paths were written for another script, other values or other parents. */
  staleKeep: Set<number>;
  /** The ids of those among them that `--from` names. */
  restarted: string[];
}

export async function findOldOutputs(
  analysis: Analysis,
  leftovers: Leftovers,
): Promise<OldOutputs> {
  const { reasons, latest, run } = analysis;
  const found: OldOutputs = { made: new Map(), inTheWay: [], staleKeep: new Set(), restarted: [] };
  const isKeepStale = staleKeepTest(analysis);
  for (const job of reasons.countByJob.keys()) {
    const hasKeep = job.job.fresh !== false && job.job.keep?.length;
    if (!job.hasOutputs && !hasKeep) continue;
    for (let task = 0; task < job.taskIndex.size; task++) {
      const number = job.offset + task;
      if (!reasons.of[number]) continue;
      const entries = entriesAtOutputs(job, task, leftovers);
      if (entries.length === 0 && !hasKeep) continue;
      await leftovers.load();
      const history = outputHistory(latest.of(number), run.records);
      const outputsThen = history.result ? (await leftovers.outputsOf(history.result)).paths : [];
      const open = await openOutputs(analysis, leftovers, number, history);
      const before = found.inTheWay.length;
      sortEntries(analysis, leftovers, { job, task, history, entries, outputsThen, open }, found);
      // A result that this run did not make has a checkpoint that it did not make either.
      const isForeign = found.inTheWay.slice(before).some(({ kind }) => kind === "foreign");
      const isOthers = isForeign && !history.result && !history.unfinished;
      if (hasKeep && (isOthers || isKeepStale(job, task, history))) found.staleKeep.add(number);
      if (hasKeep && reasons.of[number].kind === "from")
        found.restarted.push(job.taskIndex.id(task));
    }
  }
  return found;
}

/** With `fresh: false` an output folder is shared by design, so only what is named is looked at. */
function entriesAtOutputs(job: JobTasks, task: number, { lister }: Leftovers): Entry[] {
  const outputs = job.outputs(task);
  if (job.job.fresh !== false) return lister.entries(outputs);
  return outputs.flatMap((output) => lister.entry(output) ?? []).filter(isFile);
}

interface Subject extends TaskRef {
  history: OutputHistory;
  entries: Entry[];
  /** The outputs that the task's last result had. */
  outputsThen: string[];
  open: string[];
}

/** Where an attempt is writing, or has left files with no record. No user's file can be told there. */
async function openOutputs(
  { run, states, latest }: Analysis,
  leftovers: Leftovers,
  number: number,
  { unfinished }: OutputHistory,
): Promise<string[]> {
  const open = isInQueue(states[number]!) ? [latest.of(number)!] : [];
  const hasLeftFiles =
    unfinished &&
    transactionState(lastStarted(unfinished, run.records)) !== "set-aside" &&
    !hasMark(run.paths, unfinished, "recovered");
  if (hasLeftFiles) open.push(unfinished);
  const outputs = await Promise.all(open.map(leftovers.outputsOf));
  return outputs.flatMap(({ paths }) => paths);
}

function sortEntries(
  analysis: Analysis,
  leftovers: Leftovers,
  subject: Subject,
  found: OldOutputs,
): void {
  const { job, task, entries } = subject;
  const own = ownRecords(analysis, subject.history);
  let kindOf: ReturnType<typeof obstacleTest> | undefined;
  const made: string[] = [];
  for (const entry of entries) {
    // A folder holds no data, and is removed only once it is empty.
    const verdict = isFile(entry) ? judge(entry, own, leftovers) : "made";
    if (verdict === "made") made.push(madeEntry(entry));
    if (verdict === "brought") made.push(`=${madeEntry(entry)}`);
    const hash = (verdict === "made" || verdict === "brought") && own[0]?.hashOf(entry);
    if (hash) made.push(`hash ${hash} ${entry.path}`);
    if (verdict === "made" || verdict === "brought" || verdict === "adopted") continue;
    kindOf ??= obstacleTest(analysis, subject);
    const kind = kindOf(entry, verdict);
    if (kind) found.inTheWay.push({ job, task, kind, path: entry.path });
  }
  if (made.length > 0 && job.job.fresh !== false) found.made.set(job.offset + task, made);
}

function ownRecords(
  { run: { records }, files, tasks }: Analysis,
  { success, result }: OutputHistory,
): OutputRecord[] {
  const canonical = (path: string): string => tasks.outputIndex.canonical(path);
  return [...new Set([success, result])].flatMap((attempt) =>
    attempt ? new OutputRecord(attempt, { records, files }, canonical) : [],
  );
}

/** Asks the task's own records first, and then those of the tasks that once had this output. */
function judge(entry: Entry, own: OutputRecord[], leftovers: Leftovers): Verdict {
  const verdicts = [...own, ...leftovers.formerAt(entry.path)].map((each) => each.judge(entry));
  const best = (["made", "brought", "adopted", "found"] as const).find((verdict) =>
    verdicts.includes(verdict),
  );
  return best ?? (own.length > 0 ? verdicts[own.length - 1]! : "unknown");
}

/** Says in what way a file that is no result stands in the way. It is kept in any case. */
function obstacleTest(
  analysis: Analysis,
  { job, task, history: { result }, outputsThen, open }: Subject,
): (entry: Entry, verdict: Verdict) => FileInTheWay["kind"] | undefined {
  const { tasks, reasons } = analysis;
  const number = job.offset + task;
  const reason = reasons.of[number]!;
  const canonical = (path: string): string => tasks.outputIndex.canonical(path);
  const outputs = job.outputs(task).map(withoutEndSlash);
  const exempt = [...job.keep(task), ...open].map(canonical);
  return (entry, verdict) => {
    const path = canonical(entry.path);
    if (exempt.some((each) => isWithin(path, each))) return undefined;
    const isInside = !outputs.includes(entry.path);
    if (isIgnored(analysis, job, task, entry.path) && (isInside || result)) return undefined;
    if (verdict === "found") return isInside ? "added" : undefined;
    if (verdict === "unknown" && isInside && isPlaceholder(path)) return "added";
    // A file that is changed in place is the user's to begin with.
    if (verdict === "unknown" && job.inputs(task).some((input) => canonical(input) === path)) {
      return undefined;
    }
    // A retry goes on with what a submit has allowed.
    if (isAutomatic(reason) && analysis.latest.arrayOf(number)) {
      return job.job.fresh === false ? undefined : "added";
    }
    if (verdict === "unknown") {
      const isInResult = isInside && outputsThen.some((each) => isWithin(path, canonical(each)));
      return isInResult ? "added" : "foreign";
    }
    // A hard link changes with the input that it was made from.
    return entry.stats.nlink > 1 && reason.kind !== "changed-output" ? undefined : "changed";
  };
}

/** The wrapper looks at the files again, since they can change until the script starts. */
function staleKeepTest(
  analysis: Analysis,
): (job: JobTasks, task: number, history: OutputHistory) => boolean {
  const { latest, reasons } = analysis;
  const outdated = new OutdatedCheck(analysis);
  const newestStep = memoizeShared(({ job, tasks: parents }) =>
    parents.reduce((newest, task) => {
      const number = job.offset + task;
      const step = reasons.of[number] ? Infinity : (latest.arrayOf(number)?.step.number ?? 0);
      return Math.max(newest, step);
    }, 0),
  );
  return (job, task, { unfinished, result }) => {
    const writer = unfinished ?? result;
    if (!writer) return false;
    const { kind } = reasons.of[job.offset + task]!;
    // `--from` is given for a change that flow cannot see, such as new software.
    if (kind === "input" || kind === "dependencies" || kind === "from") return true;
    if (outdated.changedDefinition(job, task, writer)) return true;
    if (readsOtherFiles(analysis, { job, task, attempt: writer })) return true;
    return job.dependencies(task).some((each) => newestStep(each) > writer.array.step.number);
  };
}

/** A wrong guess here costs a checkpoint, which is better than a result from two settings. */
function readsOtherFiles(analysis: Analysis, subject: TaskAttempt): boolean {
  const { files, run } = analysis;
  const [change] = compare(analysis, subject, "read");
  if (change) return true;
  const endedAt = lastStarted(subject.attempt, run.records)?.endedAt ?? Infinity;
  return [...(manifestOf(subject, analysis)?.read ?? [])].some(([path, { origin, atStart }]) => {
    const now = origin === "named" ? files.stat(path) : undefined;
    if (!now || !files.differs(path, atStart) || path.endsWith(".log")) return false;
    if (isIgnored(analysis, subject.job, subject.task, path)) return false;
    const isDuring = now.seconds + now.nanoseconds / 1e9 <= endedAt;
    if (isDuring && seemsWritten(analysis, subject, path)) return false;
    return !writtenFiles(analysis).has({ path, what: "file" });
  });
}

/** What a wrapper would have set aside, had it not been killed. */
export interface KilledOutputs extends Move {
  killed: Attempt;
}

export async function findKilledOutputs(
  analysis: Analysis,
  leftovers: Leftovers,
): Promise<KilledOutputs[]> {
  const { tasks, states, latest, unmatched, request } = analysis;
  const candidates: [Attempt, TaskRef?][] = unmatched.map((attempt) => [attempt]);
  for (const job of tasks.jobs) {
    if (!job.hasOutputs || job.job.fresh === false) continue;
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const state = states[number]!;
      if (state === "new" || state === "done" || isInQueue(state)) return;
      const attempt = request.accept?.[number] ? undefined : latest.of(number);
      if (attempt) candidates.push([attempt, { job, task }]);
    });
  }
  const found: KilledOutputs[] = [];
  for (const [attempt, own] of candidates) {
    const killed = killedWriter(analysis, attempt, own !== undefined);
    if (!killed) continue;
    const outputs = (await leftovers.outputsOf(killed)).paths;
    const paths = pathsToMove(analysis, leftovers, outputs, own);
    const number = attemptNumberOf(killed) + analysis.run.records.executions(killed) - 1;
    found.push({ killed, taskId: taskIdOf(killed), kind: "killed", attempt: number, paths });
  }
  return found;
}

/** The task's attempt whose claim says that its script started, and nothing of its outputs since. */
function killedWriter(analysis: Analysis, last: Attempt, knowsKeep: boolean): Attempt | undefined {
  const { records } = analysis.run;
  const { unfinished } = outputHistory(last, records);
  if (!unfinished || progressOf(last, analysis, true) !== "over") return undefined;
  if (progressOf(unfinished, analysis, true) !== "over") return undefined;
  const execution = lastStarted(unfinished, records);
  const state = transactionState(execution);
  // The script may have succeeded, and its record not be visible here yet.
  if (execution?.outcome === "done") return undefined;
  if (state !== "empty" && !(state === "kept" && knowsKeep)) return undefined;
  return hasMark(analysis.run.paths, unfinished, "recovered") ? undefined : unfinished;
}

/** What lies at these outputs, but for `keep` paths and what has become another task's output. */
function pathsToMove(
  { tasks: { outputIndex } }: Pick<Analysis, "tasks">,
  { lister }: Leftovers,
  outputs: string[],
  own: TaskRef | undefined,
): string[] {
  const canonical = (path: string): string => outputIndex.canonical(path);
  const isOther = ({ job, task }: TaskRef): boolean => job !== own?.job || task !== own.task;
  const kept = own?.job.keep(own.task).map(canonical) ?? [];
  function choose(entry: Entry): string[] {
    const path = canonical(entry.path);
    const owner = outputIndex.ownerOf(path);
    if ((owner && isOther(owner)) || kept.some((each) => isWithin(path, each))) return [];
    const holdsOthers =
      kept.some((each) => isWithin(each, path)) || outputIndex.ownersUnder(path).some(isOther);
    return holdsOthers ? lister.inside(entry).flatMap(choose) : [entry.path];
  }
  const all = [...new Set(outputs.map(canonical))];
  return all
    .filter((path) => !all.some((other) => other !== path && isWithin(path, other)))
    .flatMap((path) => lister.entry(path) ?? [])
    .flatMap(choose);
}
