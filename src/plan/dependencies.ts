// The native dependencies of a submission, from what its tasks wait for.

import { isInQueue, type TaskStates } from "../status/task-states.js";
import { type Attempt, elementOf } from "../store/history.js";
import { type Dependency, type JobTasks, memoizeShared } from "../tasks/task-graph.js";
import {
  type ArrayRef,
  isPlanned,
  type Plan,
  type PlannedArray,
  type PlannedDependency,
  sizeOf,
} from "./planned-array.js";

/** Beyond this many, naming elements costs more than it gains. */
const FEW_ELEMENTS = 32;

/** The part of a wait that lies in one submission. */
export interface UpstreamElements {
  target: ArrayRef;
  tasks: number;
  elements: number[];
}

interface Use {
  elements: Set<number>;
  /** Tasks that cannot run unless all of the target succeeds, and those that need their own element of it to. */
  needAll: number;
  needOwn: number;
  /** Every element waits for nothing but its own number. */
  aligned: boolean;
}

export class DependencyBuilder {
  /** The submissions that a wait's tasks are on their way in. Tasks that have ended are in none. */
  readonly reach: (dependency: Dependency) => UpstreamElements[] = memoizeShared((dependency) =>
    this.#reach(dependency),
  );
  readonly #plan: Plan;
  readonly #taskStates: TaskStates;
  /** What each array is known to start after: all of a target, or its own element of it. */
  readonly #behind = new Map<PlannedArray, Map<ArrayRef, "all" | "own">>();

  constructor(plan: Plan, taskStates: TaskStates) {
    this.#plan = plan;
    this.#taskStates = taskStates;
  }

  /** `extra` are further submissions to wait for. `mayCancel`: the scheduler may cancel it as soon as a parent fails. */
  edges(
    job: JobTasks,
    tasks: number[],
    pack: number,
    extra: PlannedDependency[],
    mayCancel: boolean,
  ): ArrayDependencies {
    const uses = this.#uses(job, tasks, pack);
    const size = Math.ceil(tasks.length / pack);
    const isPair = (target: ArrayRef, use: Use): boolean =>
      isPlanned(target) && use.aligned && size > 1 && sizeOf(target) === size;
    const partner = [...uses].findLast(([target, use]) => {
      if (extra.length > 0 || !isPair(target, use)) return false;
      // Other edges are implied if the partner has them. Should the partner be cancelled early, these tasks are blocked anyway.
      const implied = ([other, otherUse]: [ArrayRef, Use]): boolean => {
        const behind = this.#behind.get(target as PlannedArray)?.get(other);
        return (
          other === target ||
          (use.needOwn === tasks.length &&
            (behind === "all" || (behind === "own" && isPair(other, otherUse))))
        );
      };
      return [...uses].every(implied);
    })?.[0] as PlannedArray | undefined;
    if (partner) {
      const inherited =
        uses.get(partner)!.needOwn === tasks.length
          ? [...(this.#behind.get(partner) ?? [])].slice(-FEW_ELEMENTS)
          : [];
      return {
        edges: [{ target: partner, kind: "pair" }],
        behind: new Map([...inherited, [partner, "own"]]),
      };
    }
    const edges = new Map<ArrayRef, PlannedDependency>();
    const behind = new Map<ArrayRef, "all" | "own">();
    for (const [target, { needAll, elements }] of uses) {
      const few =
        !isPlanned(target) && elements.size <= FEW_ELEMENTS && elements.size < sizeOf(target);
      const kind = mayCancel && isPlanned(target) && needAll === tasks.length ? "ok" : "any";
      edges.set(target, { target, kind, elements: few ? [...elements] : undefined });
      if (!few) behind.set(target, "all");
    }
    for (const edge of extra) {
      const known = edges.get(edge.target) ?? { ...edge, elements: [] };
      const elements = known.elements &&
        edge.elements && [...new Set([...known.elements, ...edge.elements])];
      edges.set(edge.target, {
        ...known,
        elements: elements && elements.length <= FEW_ELEMENTS ? elements : undefined,
      });
    }
    return { edges: [...edges.values()], behind };
  }

  note(draft: PlannedArray, { behind }: ArrayDependencies): void {
    if (draft.tasks.length > 1) this.#behind.set(draft, behind);
  }

  #uses(job: JobTasks, tasks: number[], pack: number): Map<ArrayRef, Use> {
    const uses = new Map<ArrayRef, Use>();
    const count = (dependency: Dependency, times: number, element: number): void => {
      for (const { target, tasks: reached, elements } of this.reach(dependency)) {
        let use = uses.get(target);
        if (!use) {
          use = { elements: new Set(), needAll: 0, needOwn: 0, aligned: true };
          uses.set(target, use);
        }
        if (!isPlanned(target))
          for (const each of elements)
            if (use.elements.size <= FEW_ELEMENTS) use.elements.add(each);
        use.aligned &&= elements.length === 1 && elements[0] === element;
        if (!dependency.toleratesFailure) use.needOwn += times;
        if (!dependency.toleratesFailure && isPlanned(target) && reached === target.tasks.length)
          use.needAll += times;
      }
    };
    const shared = new Map<Dependency, { times: number; element: number }>();
    for (let index = 0; index < tasks.length; index++) {
      const element = Math.floor(index / pack) + 1;
      for (const dependency of job.dependencies(tasks[index]!)) {
        const seen = dependency.shared ? shared.get(dependency) : undefined;
        if (!dependency.shared) count(dependency, 1, element);
        else
          shared.set(dependency, {
            times: (seen?.times ?? 0) + 1,
            element: !seen || seen.element === element ? element : 0,
          });
      }
    }
    for (const [dependency, { times, element }] of shared) count(dependency, times, element);
    return uses;
  }

  #reach({ job, tasks }: Dependency): UpstreamElements[] {
    const reaches: UpstreamElements[] = [];
    const byTarget = tasks.length > 1 ? new Map<ArrayRef, UpstreamElements>() : undefined;
    for (const task of tasks) {
      const number = job.offset + task;
      const draft = this.#plan.draftOf[number];
      const attempt =
        !draft && isInQueue(this.#taskStates.standing[number]!)
          ? this.#taskStates.evidence.latest.of(number)
          : undefined;
      const target = draft?.kind === "tasks" ? draft : attempt?.array;
      if (!target) continue;
      const element = attempt
        ? elementOf(attempt)
        : Math.floor(this.#plan.indexOf[number]! / draft!.terms.pack) + 1;
      const reach = byTarget?.get(target);
      if (!reach) {
        reaches.push({ target, tasks: 1, elements: [element] });
        byTarget?.set(target, reaches.at(-1)!);
      } else {
        reach.tasks++;
        if (reach.elements.at(-1) !== element) reach.elements.push(element);
      }
    }
    return reaches;
  }
}

export interface ArrayDependencies {
  edges: PlannedDependency[];
  behind: Map<ArrayRef, "all" | "own">;
}

export function behindAttempt(attempt: Attempt): PlannedDependency {
  return { target: attempt.array, kind: "any", elements: [elementOf(attempt)] };
}
