// Whether the tasks that a task waits for still have the results that it saw. A parent that has run
// again may have come out the same, and wrapper/early-stop.sh then leaves a record that says so.
import { isWithin } from "../files/disk.js";
import type { FileContext } from "../files/manifest.js";
import { EARLY_STOP, earlyStopOf, hasSucceeded } from "../status/attempt-state.js";
import type { TaskRef, TaskStates } from "../status/task-states.js";
import { type Confirmation, readConfirmed } from "../store/confirmed.js";
import { addDigests, dependencyDigester, digestOf } from "../store/digest.js";
import { type Attempt, attemptKeyOf, columnValue, slotOf } from "../store/model.js";
import type { Execution } from "../store/records.js";
import { decodePath } from "../store/stamps.js";
import { readIfThere } from "../system/files.js";
import { outputsReadBySources } from "../tasks/output-index.js";
import { type Dependency, forEachTask, type JobTasks } from "../tasks/task-graph.js";
import { ReadOutputs } from "./intermediates.js";

/** How a success differs from an earlier one of its task. */
interface Comparison {
  /** The key of the earlier result. */
  base: number;
  /** The outputs, or the files in them, that differ. */
  changed: string[];
}

/** What became of the tasks of one dependency since a step. */
interface Since {
  /** The digest of the attempts that they had then. */
  digest: number;
  /** Those that have another attempt by now. `seen` is the one that they had then. */
  rerun: (TaskRef & { seen: Attempt | undefined })[];
}

/**
 * Clears `dependenciesChanged` where the change makes no difference to a task that has started.
 * Gives what it has newly found out about done tasks, which a command with the lock should store.
 */
export function passOverHarmlessChanges(
  context: TaskStates & FileContext,
): Map<string, Confirmation> {
  const { tasks, dependenciesChanged, states, latest, run } = context;
  const found = new Map<string, Confirmation>();
  if (!dependenciesChanged.includes(1)) return found;
  const results = new Results(context);
  const digestNow = dependencyDigester((number) => latest.attemptKeyOf(number));
  for (const job of tasks.jobs) {
    forEachTask(job, (task) => {
      const number = job.offset + task;
      const hasStarted = states[number] === "done" || states[number] === "running";
      if (!dependenciesChanged[number] || !hasStarted) return;
      const attempt = latest.of(number)!;
      const digest = digestNow(job, task);
      if (results.waitedFor(job, task, attempt).digest !== digest) {
        if (!results.isUnaffected(job, task, attempt, (parent) => latest.of(parent))) return;
        const step = run.history.nextStep - 1;
        if (states[number] === "done") {
          found.set(job.taskIndex.id(task), [attemptKeyOf(attempt), step, digest]);
        }
      }
      dependenciesChanged[number] = 0;
    });
  }
  return found;
}

export class Results {
  readonly #context: TaskStates & FileContext;
  readonly #reads: ReadOutputs;
  /** By attempt key. */
  readonly #comparisons = new Map<number, Comparison | undefined>();
  readonly #since = new Map<Dependency, Map<number, Since>>();
  readonly #sources = new Map<JobTasks, ReturnType<typeof outputsReadBySources>>();
  #confirmed: Map<string, Confirmation> | undefined;

  constructor(context: TaskStates & FileContext) {
    this.#context = context;
    this.#reads = new ReadOutputs(context);
  }

  /** A result is named after the first of the attempts in a row that gave it. */
  keyOf(attempt: Attempt): number {
    const comparison = this.#comparisonOf(attempt);
    return comparison?.changed.length === 0 ? comparison.base : attemptKeyOf(attempt);
  }

  /** The last step with whose attempts this one is known to be up to date, and their digest. */
  waitedFor(job: JobTasks, task: number, attempt: Attempt): { step: number; digest: number } {
    const { array, index } = attempt;
    this.#confirmed ??= readConfirmed(this.#context.run.paths);
    const [key, step = 0, digest] = this.#confirmed.get(job.taskIndex.id(task)) ?? [];
    // An accepted attempt has the key of the one before it.
    if (key === attemptKeyOf(attempt) && step >= array.step.number)
      return { step, digest: digest! };
    return { step: array.step.number, digest: columnValue(array.dependencyDigests!, index) };
  }

  /**
   * Whether the attempt waited for the tasks that its task waits for now, and all that it reads of
   * them is the same in the attempts that `resultNow` gives, by task number.
   */
  isUnaffected(
    job: JobTasks,
    task: number,
    attempt: Attempt,
    resultNow: (number: number) => Attempt | undefined,
  ): boolean {
    const { step, digest: stored } = this.waitedFor(job, task, attempt);
    const dependencies = job.dependencies(task);
    let [all, written] = [0, 0];
    for (const dependency of dependencies) {
      const { digest, rerun } = this.#sinceStep(dependency, step);
      all = addDigests(all, digest);
      if (!dependency.implied) written = addDigests(written, digest);
      for (const { seen, ...parent } of rerun) {
        const now = resultNow(parent.job.offset + parent.task);
        // A file that no task made at the time may since have been accepted as a task's output.
        const isSame = seen
          ? now !== undefined && this.#isSameFor({ job, task }, attempt, parent, seen, now)
          : dependency.implied === true && now?.array.kind === "accepted";
        if (!isSame) return false;
      }
    }
    if (stored === all) return true;
    // Earlier releases took no needs from files. Their tasks are right if they ran in that order.
    const ranBefore = ({ job: parent, tasks }: Dependency): boolean =>
      tasks.every((each) => this.#endedBefore(this.#asOf(parent.offset + each, step), attempt));
    return stored === written && dependencies.filter(({ implied }) => implied).every(ranBefore);
  }

  /**
   * The files of a parent that count for a task, as the parent spells them. Undefined for all its
   * outputs. A sheet is not among them, since a change in its own rows outdates a task anyway.
   */
  filesThatCount({ job, task }: TaskRef, parent: TaskRef): string[] | undefined {
    if (!parent.job.job.completeOutputs) return undefined;
    const { outputIndex } = this.#context.tasks;
    const outputs = parent.job.outputs(parent.task).map((path) => path.replace(/\/+$/, ""));
    const named = this.#reads.namedBy(job, task, parent).flatMap((given) => {
      const path = outputIndex.canonical(given);
      return outputs.flatMap((output) => {
        const own = outputIndex.canonical(output);
        return isWithin(path, own) ? output + path.slice(own.length) : [];
      });
    });
    if (named.length > 0) return named;
    if (!job.expandedAfter.has(parent.job.name)) return undefined;
    if (!this.#sources.has(parent.job)) {
      this.#sources.set(parent.job, outputsReadBySources(this.#context.tasks, parent.job));
    }
    const sources = this.#sources.get(parent.job)?.(parent.task) ?? [];
    const isSheet = (path: string): boolean =>
      sources.includes(path) && this.#context.files.stat(path)?.isFolder === false;
    return outputs.filter((output) => !isSheet(output));
  }

  #isSameFor(
    reader: TaskRef,
    attempt: Attempt,
    parent: TaskRef,
    seen: Attempt,
    now: Attempt,
  ): boolean {
    if (attemptKeyOf(now) === attemptKeyOf(seen)) return this.#wasLeftAlone(attempt, parent, seen);
    if (!this.#isDone(seen)) return false;
    let counted: string[] | undefined;
    let later: Attempt | undefined = now;
    while (later && this.#isDone(later) && this.keyOf(later) !== this.keyOf(seen)) {
      const comparison = this.#comparisonOf(later);
      if (!comparison) return false;
      if (comparison.changed.length > 0) {
        counted ??= this.filesThatCount(reader, parent);
        if (!counted || counted.some((path) => isAmong(path, comparison))) return false;
      }
      while (later && attemptKeyOf(later) !== comparison.base) later = later.previous;
    }
    return later !== undefined && this.#isDone(later) && this.#wasLeftAlone(attempt, parent, seen);
  }

  /** Whether the attempt had ended before its parent began to write its outputs again. */
  #wasLeftAlone(attempt: Attempt, { job, task }: TaskRef, seen: Attempt): boolean {
    if (attempt.array.kind === "accepted") return true;
    const { latest, run } = this.#context;
    let later = latest.of(job.offset + task);
    for (; later && later.array.step.number > seen.array.step.number; later = later.previous) {
      if (run.records.executions(later) === 0) continue;
      const startedAt = this.#executionsOf(later)[0]?.startedAt ?? 0;
      if (startedAt < (this.#executionsOf(attempt).at(-1)?.endedAt ?? Infinity)) return false;
    }
    return true;
  }

  /** Where a claim has been deleted, nothing speaks against it. */
  #endedBefore(parent: Attempt | undefined, attempt: Attempt): boolean {
    if (!parent || parent.array.kind === "accepted" || attempt.array.kind === "accepted") {
      return true;
    }
    const endedAt = this.#executionsOf(parent).at(-1)?.endedAt ?? 0;
    const startedAt = this.#executionsOf(attempt).at(-1)?.startedAt ?? Infinity;
    return this.#isDone(parent) && endedAt <= startedAt;
  }

  #isDone(attempt: Attempt): boolean {
    return hasSucceeded(attempt, this.#context.run.records);
  }

  #executionsOf(attempt: Attempt): Execution[] {
    return this.#context.run.records.claim(attempt).executions;
  }

  #sinceStep(dependency: Dependency, step: number): Since {
    const known = this.#since.get(dependency)?.get(step);
    if (known) return known;
    const { job, tasks } = dependency;
    const since: Since = { digest: 0, rerun: [] };
    for (const task of tasks) {
      const seen = this.#asOf(job.offset + task, step);
      if (seen) since.digest = addDigests(since.digest, digestOf(attemptKeyOf(seen)));
      const isLatest = seen && seen.array === this.#context.latest.arrayOf(job.offset + task);
      if (!isLatest) since.rerun.push({ job, task, seen });
    }
    if (dependency.shared) {
      this.#since.set(dependency, (this.#since.get(dependency) ?? new Map()).set(step, since));
    }
    return since;
  }

  /** The attempt of a task for which the attempts of this step waited. */
  #asOf(number: number, step: number): Attempt | undefined {
    let attempt = this.#context.latest.of(number);
    while (attempt && attempt.array.step.number > step) attempt = attempt.previous;
    return attempt;
  }

  #comparisonOf(attempt: Attempt): Comparison | undefined {
    if (earlyStopOf(attempt) === EARLY_STOP.none) return undefined;
    const key = attemptKeyOf(attempt);
    if (!this.#comparisons.has(key)) {
      const record = this.#context.run.paths.record(attempt.array.step.number, slotOf(attempt));
      const [base, ...changed] = (readIfThere(`${record}.result`) ?? "").split("\n").slice(0, -1);
      const comparison = base
        ? { base: Number(base), changed: changed.map(decodePath) }
        : undefined;
      this.#comparisons.set(key, comparison);
    }
    return this.#comparisons.get(key);
  }
}

const lookUps = new WeakMap<Comparison, { changed: Set<string>; above: Set<string> }>();

/** Whether the path has changed, holds one that has, or lies in one. Many tasks may ask. */
function isAmong(path: string, comparison: Comparison): boolean {
  if (!lookUps.has(comparison)) {
    const { changed } = comparison;
    lookUps.set(comparison, {
      changed: new Set(changed),
      above: new Set(changed.flatMap(withFolders)),
    });
  }
  const { changed, above } = lookUps.get(comparison)!;
  return above.has(path) || withFolders(path).some((each) => changed.has(each));
}

function withFolders(path: string): string[] {
  return path.split("/").map((_, nth, names) => names.slice(0, nth + 1).join("/"));
}
