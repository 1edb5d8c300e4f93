// The dependencies of single elements, for a scheduler that takes a whole graph and orders it
// itself. Elements wait for barriers, which the scheduler interface calls gates. A barrier opens
// when all its elements have ended, and tasks that share a dependency share its barrier.
import type { Graph, Submission } from "../schedulers/scheduler.js";
import { submissionRef } from "../schedulers/submission.js";
import { memoizeShared } from "../tasks/task-graph.js";
import type { DependencyBuilder } from "./dependencies.js";
import type { PlanInput } from "./input.js";
import {
  type ArrayRef,
  elementAt,
  isPlanned,
  type PlannedArray,
  partsOf,
  sizeOf,
  submittedAs,
} from "./planned-array.js";

/** Some elements of an array, or all of them if `elements` is undefined. */
interface Elements {
  target: ArrayRef;
  elements?: number[];
}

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
