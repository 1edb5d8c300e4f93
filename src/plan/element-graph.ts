// What single elements wait for: all of it for a scheduler that takes a whole graph and orders it
// itself, and for another scheduler the part that lets wrappers start an element early.
import type { Graph, Submission } from "../schedulers/scheduler.js";
import { submissionRef } from "../schedulers/submission.js";
import { isInQueue } from "../status/task-states.js";
import { slotOf } from "../store/model.js";
import { type Dependency, memoizeShared } from "../tasks/task-graph.js";
import type { Parents, Waiting } from "../wrapper/early-start.js";
import type { DependencyBuilder } from "./dependencies.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  elementAt,
  isPlanned,
  type PlannedArray,
  type PlannedArrays,
  partsOf,
  sizeOf,
  submittedAs,
} from "./planned-array.js";

/** Some elements of an array, or all of them if `elements` is undefined. */
interface Elements {
  target: ArrayRef;
  elements?: number[];
}

/**
 * Elements wait for barriers, which the scheduler interface calls gates. A barrier opens when all
 * its elements have ended, and tasks that share a dependency share its barrier.
 */
export function elementGraph(
  { queuedArrays }: PlanInput,
  submissions: { array: PlannedArray; submission: Submission }[],
  dependencies: DependencyBuilder,
): Pick<Graph, "submissions" | "gates" | "earlier"> {
  const tokens = new Map(submissions.map(({ array, submission }) => [array, submission.token]));
  const barriers: Graph["gates"] = [];
  const earlier = new Set(queuedArrays.filter(({ kind }) => kind === "tasks").map(submittedAs));

  /**
   * Gives a list with the new barrier's number, or an empty list if nothing is to be waited for.
   */
  function addBarrier(parts: Elements[]): number[] {
    const members = parts.flatMap(({ target, elements }) => {
      if (!isPlanned(target)) earlier.add(target);
      const token = isPlanned(target) ? tokens.get(target)! : target.token!;
      const numbers = elements ?? Array.from({ length: sizeOf(target) }, (_, nth) => nth + 1);
      return numbers.map((element): [string, number] => [token, element]);
    });
    if (members.length === 0) return [];
    barriers.push(members);
    return [barriers.length - 1];
  }

  const barrierOf = memoizeShared((each) => addBarrier(dependencies.upstreamElements(each)));

  function barriersByElement(array: PlannedArray): number[][] {
    const wholeArrays = array.job
      ? [
          ...partsOf(array).flatMap((part) => part.waitsForFollowUps),
          ...(array.afterForLimit ?? []),
        ]
      : array.after.map(({ target }) => target);
    const common = addBarrier(wholeArrays.map((target) => ({ target })));
    // The tasks of a group also wait for others of their own element, which the wrapper sees to.
    const barrierOutside = memoizeShared((each) =>
      addBarrier(dependencies.upstreamElements(each).filter(({ target }) => target !== array)),
    );
    const barrierFor = array.pack?.group ? barrierOutside : barrierOf;
    const byElement = Array.from({ length: sizeOf(array) }, () => [...common]);
    for (const part of partsOf(array)) {
      for (const [index, task] of part.tasks.entries()) {
        const own = byElement[elementAt(part, index) - 1]!;
        for (const dependency of part.job!.dependencies(task)) own.push(...barrierFor(dependency));
        own.push(...addBarrier(part.afterRunning?.get(task) ?? []));
      }
    }
    return byElement.map((own) => [...new Set(own)]);
  }

  return {
    submissions: submissions.map(({ array, submission }) => ({
      ...submission,
      gates: barriersByElement(array),
      delaySeconds: array.delaySeconds,
    })),
    gates: barriers,
    earlier: [...earlier].map((array) => ({ ...submissionRef(array), job: array.job })),
  };
}

/** Elements of one array that have the same parents. */
export interface EarlyStart extends Omit<Waiting, "id"> {
  array: PlannedArray;
}

/** Works out one array at a time, since a step may have a million elements. */
export function* earlyStarts(input: PlanInput, arrays: PlannedArrays): Generator<EarlyStart> {
  for (const array of arrays.list) {
    if (!array.startsEarly) continue;
    // A follow-up job may still retry a parent that has failed.
    const failureIsFinal = partsOf(array).every((part) => part.waitsForFollowUps.length === 0);
    const parentsOf = memoizeShared((dependency) =>
      queuedParents(input, arrays, array, dependency, failureIsFinal),
    );
    const numbers = new Map<Parents, number>();
    const alike = new Map<string, EarlyStart>();
    for (const [element, dependencies] of dependenciesByElement(array)) {
      const found = dependencies.map(parentsOf);
      if (found.includes(undefined)) continue;
      const parents = (found as Parents[]).filter(({ attempts }) => attempts.length > 0);
      if (dependencies.some(({ shared }, index) => !shared && found[index]!.attempts.length > 0)) {
        yield { array, elements: [element], parents };
        continue;
      }
      for (const each of parents) if (!numbers.has(each)) numbers.set(each, numbers.size);
      const key = parents.map((each) => numbers.get(each)).join();
      if (!alike.has(key)) alike.set(key, { array, elements: [], parents });
      alike.get(key)!.elements.push(element);
    }
    yield* alike.values();
  }
}

/** Leaves out the elements that must also wait for an earlier attempt of one of their tasks. */
function dependenciesByElement(array: PlannedArray): [number, Dependency[]][] {
  const byElement = Array.from({ length: sizeOf(array) }, () => new Set<Dependency>());
  const replacesRunning = new Set<number>();
  for (const part of partsOf(array)) {
    for (const [index, task] of part.tasks.entries()) {
      const element = elementAt(part, index);
      if (part.afterRunning?.has(task)) replacesRunning.add(element);
      for (const each of part.job!.dependencies(task)) byElement[element - 1]!.add(each);
    }
  }
  return byElement
    .map((own, index): [number, Dependency[]] => [index + 1, [...own]])
    .filter(([element]) => !replacesRunning.has(element));
}

/** The attempts of a dependency that have yet to end. Undefined if it can never be met early. */
function queuedParents(
  { step, states, latest }: PlanInput,
  arrays: PlannedArrays,
  child: PlannedArray,
  { job, tasks, toleratesFailure, shared }: Dependency,
  failureIsFinal: boolean,
): Parents | undefined {
  const mayFail = toleratesFailure && failureIsFinal;
  const parents: Parents = { job: job.name, attempts: [], mayFail, shared };
  for (const task of tasks) {
    const number = job.offset + task;
    const planned = arrays.arrayOf[number];
    if (planned?.kind === "tasks") {
      // A group's wrapper orders the tasks of its own element.
      if (submittedAs(planned) !== child) parents.attempts.push([step, arrays.slotOf(number)]);
    } else if (planned) {
      if (planned.kind !== "accepted") return undefined;
    } else if (isInQueue(states[number]!)) {
      const attempt = latest.of(number)!;
      parents.attempts.push([attempt.array.step.number, slotOf(attempt)]);
    } else if (states[number] !== "done" && !mayFail) {
      return undefined;
    }
  }
  return parents;
}
