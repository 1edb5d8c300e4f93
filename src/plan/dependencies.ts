// The native dependencies of a submission, from what its tasks wait for.
import { type Attempt, elementOf } from "../store/history.js";
import { isInQueue, type Survey } from "../status/task-states.js";
import { type JobTasks, perWait, type Wait } from "../tasks/task-graph.js";
import { type Draft, type Edge, isDraft, type Plan, sizeOf, type Target } from "./planned-array.js";

/** Beyond this many, naming elements costs more than it gains. */
const FEW_ELEMENTS = 32;

/** The part of a wait that lies in one submission. */
export interface Reach {
  target: Target;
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

export class Wiring {
  /** The submissions that a wait's tasks are on their way in. Tasks that have ended are in none. */
  readonly reach: (wait: Wait) => Reach[] = perWait((wait) => this.#reach(wait));
  readonly #plan: Plan;
  readonly #survey: Survey;
  /** What each array is known to start after: all of a target, or its own element of it. */
  readonly #behind = new Map<Draft, Map<Target, "all" | "own">>();

  constructor(plan: Plan, survey: Survey) {
    this.#plan = plan;
    this.#survey = survey;
  }

  /** `extra` are further submissions to wait for. `mayCancel`: the scheduler may cancel it as soon as a parent fails. */
  edges(job: JobTasks, tasks: number[], pack: number, extra: Edge[], mayCancel: boolean): Wired {
    const uses = this.#uses(job, tasks, pack);
    const size = Math.ceil(tasks.length / pack);
    const isPair = (target: Target, use: Use): boolean =>
      isDraft(target) && use.aligned && size > 1 && sizeOf(target) === size;
    const partner = [...uses].findLast(([target, use]) => {
      if (extra.length > 0 || !isPair(target, use)) return false;
      // Other edges are implied if the partner has them. Should the partner be cancelled early, these tasks are blocked anyway.
      const implied = ([other, otherUse]: [Target, Use]): boolean => {
        const behind = this.#behind.get(target as Draft)?.get(other);
        return (
          other === target ||
          (use.needOwn === tasks.length && (behind === "all" || (behind === "own" && isPair(other, otherUse))))
        );
      };
      return [...uses].every(implied);
    })?.[0] as Draft | undefined;
    if (partner) {
      const inherited =
        uses.get(partner)!.needOwn === tasks.length ? [...(this.#behind.get(partner) ?? [])].slice(-FEW_ELEMENTS) : [];
      return { edges: [{ target: partner, kind: "pair" }], behind: new Map([...inherited, [partner, "own"]]) };
    }
    const edges = new Map<Target, Edge>();
    const behind = new Map<Target, "all" | "own">();
    for (const [target, { needAll, elements }] of uses) {
      const few = !isDraft(target) && elements.size <= FEW_ELEMENTS && elements.size < sizeOf(target);
      const kind = mayCancel && isDraft(target) && needAll === tasks.length ? "ok" : "any";
      edges.set(target, { target, kind, elements: few ? [...elements] : undefined });
      if (!few) behind.set(target, "all");
    }
    for (const edge of extra) {
      const known = edges.get(edge.target) ?? { ...edge, elements: [] };
      const elements = known.elements && edge.elements && [...new Set([...known.elements, ...edge.elements])];
      edges.set(edge.target, {
        ...known,
        elements: elements && elements.length <= FEW_ELEMENTS ? elements : undefined,
      });
    }
    return { edges: [...edges.values()], behind };
  }

  note(draft: Draft, { behind }: Wired): void {
    if (draft.tasks.length > 1) this.#behind.set(draft, behind);
  }

  #uses(job: JobTasks, tasks: number[], pack: number): Map<Target, Use> {
    const uses = new Map<Target, Use>();
    const count = (wait: Wait, times: number, element: number): void => {
      for (const { target, tasks: reached, elements } of this.reach(wait)) {
        let use = uses.get(target);
        if (!use) {
          use = { elements: new Set(), needAll: 0, needOwn: 0, aligned: true };
          uses.set(target, use);
        }
        if (!isDraft(target))
          for (const each of elements) if (use.elements.size <= FEW_ELEMENTS) use.elements.add(each);
        use.aligned &&= elements.length === 1 && elements[0] === element;
        if (!wait.lenient) use.needOwn += times;
        if (!wait.lenient && isDraft(target) && reached === target.tasks.length) use.needAll += times;
      }
    };
    const shared = new Map<Wait, { times: number; element: number }>();
    for (let index = 0; index < tasks.length; index++) {
      const element = Math.floor(index / pack) + 1;
      for (const wait of job.waits(tasks[index]!)) {
        const seen = wait.shared ? shared.get(wait) : undefined;
        if (!wait.shared) count(wait, 1, element);
        else
          shared.set(wait, { times: (seen?.times ?? 0) + 1, element: !seen || seen.element === element ? element : 0 });
      }
    }
    for (const [wait, { times, element }] of shared) count(wait, times, element);
    return uses;
  }

  #reach({ job, tasks }: Wait): Reach[] {
    const reaches: Reach[] = [];
    const byTarget = tasks.length > 1 ? new Map<Target, Reach>() : undefined;
    for (const task of tasks) {
      const number = job.offset + task;
      const draft = this.#plan.draftOf[number];
      const attempt =
        !draft && isInQueue(this.#survey.standing[number]!) ? this.#survey.evidence.latest.of(number) : undefined;
      const target = draft?.kind === "tasks" ? draft : attempt?.batch;
      if (!target) continue;
      const element = attempt ? elementOf(attempt) : Math.floor(this.#plan.indexOf[number]! / draft!.terms.pack) + 1;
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

export interface Wired {
  edges: Edge[];
  behind: Map<Target, "all" | "own">;
}

export function behindAttempt(attempt: Attempt): Edge {
  return { target: attempt.batch, kind: "any", elements: [elementOf(attempt)] };
}
