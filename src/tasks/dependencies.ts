import type { Need } from "../pipeline/model.js";
import type { Match } from "./matching.js";
import type { JobTasks, Wait } from "./task-graph.js";
import type { PerTask } from "./scope.js";
import type { Space } from "./task-index.js";

export interface Link {
  need: Need;
  parent: JobTasks;
  match: Match;
}

const NONE: Wait[] = [];
const memberSets = new WeakMap<Wait, Set<number>>();

/** What each task of a job waits for. `previous` is the task before it in a `serial` chain, or -1. */
export function waitsOf(
  job: () => JobTasks,
  space: Space,
  links: Link[],
  previous: Int32Array | undefined,
): PerTask<Wait[]> {
  const followers = links.map(follow);
  const mayOverlap =
    links.some(({ parent }) => parent.space.leftOut) || new Set(links.map(({ parent }) => parent)).size < links.length;
  const find = (task: number): Wait[] => {
    let waits = followers.length === 1 ? followers[0]!(task) : followers.flatMap((follower) => follower(task));
    if (mayOverlap && followers.length > 1) waits = separate(waits);
    const before = previous?.[task] ?? -1;
    return before < 0 ? waits : [...waits, { job: job(), tasks: [before], least: 1, lenient: false, shared: false }];
  };
  if (followers.length === 0 && !previous) return () => NONE;
  if (!space.leftOut) return find;
  // Worked out now, parents first, so that a long chain of jobs that are left out needs no recursion.
  const ofLeftOut = new Map<number, Wait[]>();
  for (let task = 0; task < space.size; task++) if (!space.has(task)) ofLeftOut.set(task, find(task));
  return (task) => ofLeftOut.get(task) ?? find(task);
}

/** Chains the tasks that differ only in one variable, in the order of its source. */
export function chain(space: Space, serial: string): { previous: Int32Array; rank: Int32Array } {
  const others = space.each.flatMap((name, nth) => (name === serial ? [] : [nth]));
  const previous = new Int32Array(space.size).fill(-1);
  const rank = new Int32Array(space.size);
  const last = new Map<string, number>();
  for (let task = 0; task < space.size; task++) {
    if (!space.has(task)) continue;
    const key = others.map((nth) => space.value(task, nth)).join("\0");
    const before = last.get(key);
    if (before !== undefined) {
      previous[task] = before;
      rank[task] = rank[before]! + 1;
    }
    last.set(key, task);
  }
  return { previous, rank };
}

function follow(link: Link): PerTask<Wait[]> {
  const { match } = link;
  if (!match.shared) return (task) => resolve(link, match.setOf(task));
  const known = new Map<number, Wait[]>();
  return (task) => {
    const set = match.setOf(task);
    if (!known.has(set)) known.set(set, resolve(link, set));
    return known.get(set)!;
  };
}

function resolve({ need, parent, match }: Link, set: number): Wait[] {
  const members = match.members(set);
  const { space } = parent;
  const tasks = space.leftOut ? members.filter((task) => space.has(task)) : members;
  const lenient = need.always || need.atLeast !== undefined;
  const own: Wait = { job: parent, tasks, least: leastOf(need, tasks.length), lenient, shared: match.shared };
  const waits = tasks.length > 0 || own.least > 0 ? [own] : [];
  if (tasks.length === members.length) return waits;
  const inherited = new Set(members.filter((task) => !space.has(task)).flatMap(parent.waits));
  return separate([...waits, ...merge(inherited, lenient, match.shared)]);
}

function leastOf({ always, atLeast }: Need, count: number): number {
  if (!atLeast) return always ? 0 : count;
  return "count" in atLeast ? atLeast.count : Math.ceil((atLeast.percent * count) / 100 - 1e-9);
}

/** Makes one wait of those on the same job and terms. With `relax`, none of them has to succeed. */
function merge(waits: Set<Wait>, relax: boolean, shared: boolean): Wait[] {
  const merged: Wait[] = [];
  const alike = new Map<string, Wait[]>();
  for (const wait of waits) {
    const key = `${wait.job.name} ${relax || wait.lenient}`;
    if (!relax && wait.lenient && wait.least > 0) merged.push(wait);
    else if (!alike.get(key)?.push(wait)) alike.set(key, [wait]);
  }
  for (const group of alike.values()) {
    const first = group[0]!;
    const lenient = relax || first.lenient;
    if (group.length === 1 && !relax) {
      merged.push(first);
      continue;
    }
    const tasks = [...new Set(group.flatMap((wait) => wait.tasks))].sort((a, b) => a - b);
    merged.push({ job: first.job, tasks, least: lenient ? 0 : tasks.length, lenient, shared });
  }
  return merged;
}

/** Takes from each wait the tasks that a stricter or larger one has. */
function separate(waits: Wait[]): Wait[] {
  if (new Set(waits.map((wait) => wait.job)).size === waits.length) return waits;
  const strength = (wait: Wait): number => (wait.lenient ? Math.min(wait.least, 1) : 2);
  const kept = new Map<JobTasks, Wait[]>();
  for (const wait of [...new Set(waits)].sort((a, b) => strength(b) - strength(a) || b.tasks.length - a.tasks.length)) {
    const earlier = kept.get(wait.job) ?? [];
    kept.set(wait.job, earlier);
    const counted = strength(wait) === 1;
    const tasks = counted
      ? wait.tasks
      : wait.tasks.filter((task) => !earlier.some((other) => membersOf(other).has(task)));
    if (tasks.length === wait.tasks.length) earlier.push(wait);
    else if (tasks.length > 0) earlier.push({ ...wait, tasks, least: wait.lenient ? 0 : tasks.length, shared: false });
  }
  return [...kept.values()].flat();
}

function membersOf(wait: Wait): Set<number> {
  if (!memberSets.has(wait)) memberSets.set(wait, new Set(wait.tasks));
  return memberSets.get(wait)!;
}
