// Hands a step's submissions to the scheduler. Intent is written before each call, and the id straight after it.
import { setTimeout as sleep } from "node:timers/promises";
import type { Planned } from "../plan/arrays.js";
import { type ArrayRef, isPlanned, type PlannedArray, sizeOf } from "../plan/planned-array.js";
import type {
  ArrayScheduler,
  Graph,
  GraphScheduler,
  StartConditions,
  Submission,
} from "../schedulers/scheduler.js";
import { submissionRef } from "../status/queue.js";
import type { JobArray } from "../store/history.js";
import type { Journal } from "../store/journal.js";
import { SchedulerError } from "../system/errors.js";
import type { Dependency } from "../tasks/task-graph.js";
import type { Listener } from "../types.js";

export interface Parcel {
  submissions: Map<PlannedArray, Submission>;
  /** Filled in as they are sent. */
  ids: Map<PlannedArray, string>;
}

export interface Post extends Listener {
  journal: Journal;
  /** Throws if the step may not go on. */
  check(): void;
}

/** The submission that a scheduler would not take. */
export class SubmitRejectedError extends SchedulerError {
  readonly draft: PlannedArray;

  constructor(draft: PlannedArray, message: string, kind: SchedulerError["kind"]) {
    super(kind, message);
    this.draft = draft;
  }
}

/** Roots are held, so that no parent can end and be forgotten before its children are in. */
export function placementOf(
  draft: PlannedArray,
  idOf: (draft: PlannedArray) => string,
): StartConditions {
  return {
    hold: draft.edges.every(({ target }) => !isPlanned(target)),
    after: draft.edges.map(({ target, kind, elements }) => ({
      id: isPlanned(target) ? idOf(target) : target.id!,
      kind,
      elements,
    })),
    delaySeconds: draft.delaySeconds,
  };
}

/** Each submission goes once its parents have, a few calls at a time. After a failure, those under way are seen out. */
export async function sendSubmissions(
  dialect: ArrayScheduler,
  { submissions, ids }: Parcel,
  calls: number,
  post: Post,
): Promise<void> {
  const children = new Map<PlannedArray, PlannedArray[]>();
  const unsentParents = new Map<PlannedArray, number>();
  const ready: PlannedArray[] = [];
  for (const draft of submissions.keys()) {
    const parents = draft.edges.map(({ target }) => target).filter(isPlanned);
    for (const parent of parents)
      if (!children.get(parent)?.push(draft)) children.set(parent, [draft]);
    unsentParents.set(draft, parents.length);
    if (parents.length === 0) ready.push(draft);
  }
  const failures: unknown[] = [];
  const underWay = new Set<Promise<unknown>>();
  const send = async (draft: PlannedArray): Promise<void> => {
    const submission = submissions.get(draft)!;
    post.check();
    post.journal.add({ type: "sending", tokens: [submission.token] });
    const id = await submit(
      dialect,
      draft,
      submission,
      placementOf(draft, (parent) => ids.get(parent)!),
    );
    ids.set(draft, id);
    post.journal.add({ type: "sent", tokens: [submission.token], id });
    post.onEvent?.({
      type: "submitted",
      job: submission.job,
      schedulerId: id,
      sent: ids.size,
      total: submissions.size,
    });
    for (const child of children.get(draft) ?? []) {
      unsentParents.set(child, unsentParents.get(child)! - 1);
      if (unsentParents.get(child) === 0) ready.push(child);
    }
  };
  for (let next = 0; underWay.size > 0 || (next < ready.length && failures.length === 0); ) {
    if (next < ready.length && failures.length === 0 && underWay.size < calls) {
      const call: Promise<unknown> = send(ready[next++]!)
        .catch((error: unknown) => failures.push(error))
        .then(() => underWay.delete(call));
      underWay.add(call);
    } else {
      await Promise.race(underWay);
    }
  }
  if (failures.length > 0) throw failures[0];
}

async function submit(
  dialect: ArrayScheduler,
  draft: PlannedArray,
  submission: Submission,
  placement: StartConditions,
): Promise<string> {
  try {
    return await dialect.submit(submission, placement);
  } catch (error) {
    if (!(error instanceof SchedulerError)) throw error;
    // A call that timed out may have made its job all the same.
    for (let executions = 0; error.kind === "unreachable" && executions < 2; executions++) {
      await sleep(1000 * executions);
      const queue = await dialect
        .query([{ token: submission.token, id: "", size: submission.size }])
        .catch(() => undefined);
      const found = queue?.entries.find(({ token }) => token === submission.token);
      if (found) return found.id;
    }
    throw new SubmitRejectedError(draft, error.message, error.kind);
  }
}

export async function sendGraph(
  runner: GraphScheduler,
  { submissions, ids }: Parcel,
  graph: Graph,
  post: Post,
): Promise<void> {
  const tokens = graph.submissions.map(({ token }) => token);
  post.check();
  post.journal.add({ type: "sending", tokens });
  const id = await runner.launch(graph);
  for (const draft of submissions.keys()) ids.set(draft, id);
  post.journal.add({ type: "sent", tokens, id });
  post.onEvent?.({
    type: "submitted",
    job: graph.submissions.at(-1)!.job,
    schedulerId: id,
    sent: ids.size,
    total: ids.size,
  });
}

/** The same dependencies element by element, for a scheduler that takes the graph whole. */
export function gatesOf(
  { submissions }: Parcel,
  { wiring }: Planned,
  live: JobArray[],
): Pick<Graph, "submissions" | "gates" | "earlier"> {
  const gates: Graph["gates"] = [];
  const earlier = new Set(live);
  const pairs = (target: ArrayRef, elements: number[]): [string, number][] => {
    if (!isPlanned(target)) earlier.add(target);
    const token = isPlanned(target) ? submissions.get(target)!.token : target.token!;
    return elements.map((element) => [token, element]);
  };
  const gate = (members: [string, number][]): number[] =>
    members.length > 0 ? [gates.push(members) - 1] : [];
  const shared = new Map<Dependency, number[]>();
  const ofWait = (dependency: Dependency): number[] => {
    const found =
      shared.get(dependency) ??
      gate(wiring.reach(dependency).flatMap(({ target, elements }) => pairs(target, elements)));
    if (dependency.shared) shared.set(dependency, found);
    return found;
  };
  const whole = (target: ArrayRef): [string, number][] =>
    pairs(
      target,
      Array.from({ length: sizeOf(target) }, (_, n) => n + 1),
    );
  const list = [...submissions].map(([draft, submission]) => {
    const { job, tasks, terms, guards, edges, behind, delaySeconds } = draft;
    const common = gate((job ? guards : edges.map(({ target }) => target)).flatMap(whole));
    const own = Array.from({ length: submission.size }, (_, n) => {
      const members = tasks.slice(n * terms.pack, (n + 1) * terms.pack);
      const running = members
        .flatMap((task) => behind?.get(task) ?? [])
        .flatMap(({ target, elements }) => pairs(target, elements!));
      return [
        ...new Set([
          ...common,
          ...members.flatMap((task) => job!.dependencies(task).flatMap(ofWait)),
          ...gate(running),
        ]),
      ];
    });
    return { ...submission, gates: own, delaySeconds };
  });
  return {
    submissions: list,
    gates,
    earlier: [...earlier].map((array) => ({ ...submissionRef(array), job: array.job })),
  };
}
