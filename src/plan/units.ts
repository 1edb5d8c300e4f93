// Finds the units of a group. A unit is a set of tasks that must run and are connected by `needs`.
import { addTo } from "../system/collections.js";
import type { Dependency, JobTasks } from "../tasks/task-graph.js";

/** A task of a unit. */
export interface Member {
  job: JobTasks;
  task: number;
  /**
   * The members that it waits for, by dependency. Members that share a dependency share its list.
   */
  parents: Member[][];
}

/** Parents come before their children. */
export type Unit = Member[];

/** `jobs` come parents first, each with the tasks that must run. */
export function findUnits(jobs: [job: JobTasks, tasks: number[]][]): Unit[] {
  const members = new Map<number, Member>();
  const sharedLists = new Map<Dependency, Member[]>();
  const sets = new DisjointSets<Member>();

  function parentsIn(dependency: Dependency): Member[] {
    const known = sharedLists.get(dependency);
    if (known) return known;
    const list = dependency.tasks.flatMap(
      (task) => members.get(dependency.job.offset + task) ?? [],
    );
    for (const parent of list) sets.join(list[0]!, parent);
    if (dependency.shared) sharedLists.set(dependency, list);
    return list;
  }

  for (const [job, tasks] of jobs) {
    for (const task of tasks) {
      const lists = job.dependencies(task).map(parentsIn);
      const member = { job, task, parents: lists.filter((list) => list.length > 0) };
      for (const [parent] of member.parents) sets.join(parent!, member);
      members.set(job.offset + task, member);
    }
  }
  const units = new Map<Member, Unit>();
  for (const member of members.values()) addTo(units, sets.find(member), member);
  return [...units.values()];
}

/**
 * Covers the unit with chains, in which each task waits for the one before. No more of its tasks
 * can run at once than there are chains.
 */
export function countChains(unit: Unit): number {
  const chainEnds = new Set<Member>();
  /** By list of parents: those that may still end a chain. Each is looked at only once. */
  const candidates = new Map<Member[], Member[]>();

  function extendChainOf(parents: Member[]): boolean {
    const left = candidates.get(parents) ?? [...parents];
    candidates.set(parents, left);
    while (left.length > 0) if (chainEnds.delete(left.pop()!)) return true;
    return false;
  }

  for (const member of unit) {
    member.parents.some(extendChainOf);
    chainEnds.add(member);
  }
  return chainEnds.size;
}

/** The time that the unit would take if any number of its tasks could run at once. */
export function longestPath(unit: Unit, secondsOf: (member: Member) => number): number {
  const ends = new Map<Member | Member[], number>();
  const latest = (members: Member[]): number => {
    if (!ends.has(members)) {
      ends.set(
        members,
        members.reduce((most, member) => Math.max(most, ends.get(member)!), 0),
      );
    }
    return ends.get(members)!;
  };
  for (const member of unit) {
    ends.set(member, Math.max(0, ...member.parents.map(latest)) + secondsOf(member));
  }
  return latest(unit);
}

class DisjointSets<Item> {
  /** An item that has no entry stands for its set. */
  readonly #links = new Map<Item, Item>();

  find(item: Item): Item {
    let root = item;
    while (this.#links.has(root)) root = this.#links.get(root)!;
    for (let next = item; next !== root; ) {
      const after = this.#links.get(next)!;
      this.#links.set(next, root);
      next = after;
    }
    return root;
  }

  join(a: Item, b: Item): void {
    const [rootOfA, rootOfB] = [this.find(a), this.find(b)];
    if (rootOfA !== rootOfB) this.#links.set(rootOfB, rootOfA);
  }
}
