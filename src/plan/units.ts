// Finds the units of a group. A unit is a set of tasks that must run and are connected by `needs`.

import { problemAt } from "../pipeline/diagnostics.js";
import type { Resources } from "../pipeline/model.js";
import { addTo, chunk, groupBy } from "../system/collections.js";
import { InputError } from "../system/errors.js";
import type { Dependency, JobTasks, ResourceRequest } from "../tasks/task-graph.js";
import { type Batch, cutForLogs, type SubmissionContents } from "./batches.js";
import type { PlanInput } from "./input.js";
import { jobRequest, packingOf, packResources, secondsInPack } from "./packs.js";
import type { ArrayContents, SubmitSettings } from "./planned-array.js";
import type { SettingsOf } from "./resources.js";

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

// Works out what each unit of a group asks for, and puts units that ask for the same together.

/** `toRun` has jobs of one group, parents first, each with the tasks that must run. */
export function batchesOfGroup(
  input: PlanInput,
  toRun: [job: JobTasks, tasks: number[]][],
  settingsOf: SettingsOf,
): Batch[] {
  const jobs = toRun.map(([job]) => job);
  const planner = new GroupPlanner(input, jobs, settingsOf);
  const bySettings = groupBy(findUnits(toRun), (unit) => planner.settingsOfUnit(unit));
  return [...bySettings].map(([settings, units]) => ({
    jobs,
    length: units.length,
    settings,
    slice: (from, to) => planner.contentsOf(units.slice(from, to), settings),
  }));
}

class GroupPlanner {
  readonly #input: PlanInput;
  readonly #jobs: JobTasks[];
  readonly #name: string;
  readonly #settingsOf: (member: Member) => SubmitSettings;
  /**
   * What the group's jobs ask for, whether or not they are to run. One may have the only `pack`.
   */
  readonly #allRequests: ResourceRequest[];
  readonly #settingsNumbers = new Map<SubmitSettings, number>();
  readonly #byMembers = new Map<string, SubmitSettings>();
  readonly #byValue = new Map<string, SubmitSettings>();

  constructor(input: PlanInput, jobs: JobTasks[], settingsOf: SettingsOf) {
    this.#input = input;
    this.#jobs = jobs;
    this.#name = jobs[0]!.job.group!.name;
    this.#settingsOf = ({ job, task }) => settingsOf(job, task);
    this.#allRequests = input.tasks.jobs
      .filter(({ job, count }) => job.group?.name === this.#name && count > 0)
      .map((job) => job.request(job.taskIndex.excluded?.indexOf(0) ?? 0));
  }

  /** Gives the same object for the same settings. Their time is the sum of the members' times. */
  settingsOfUnit(unit: Unit): SubmitSettings {
    const key = unit.map((member) => `${member.job.offset}:${this.#numberOf(member)}`).join();
    if (!this.#byMembers.has(key)) {
      const settings = this.#combine(unit);
      const text = JSON.stringify(settings);
      if (!this.#byValue.has(text)) this.#byValue.set(text, settings);
      this.#byMembers.set(key, this.#byValue.get(text)!);
    }
    return this.#byMembers.get(key)!;
  }

  #numberOf(member: Member): number {
    const settings = this.#settingsOf(member);
    const numbers = this.#settingsNumbers;
    if (!numbers.has(settings)) numbers.set(settings, numbers.size);
    return numbers.get(settings)!;
  }

  #combine(unit: Unit): SubmitSettings {
    const { scheduler } = this.#input.settings;
    const all = [...new Set(unit.map(this.#settingsOf))];
    const own = [...new Set(unit.map(({ job, task }) => job.request(task)))];
    const packed = (own.some(({ pack }) => pack) ? own : this.#allRequests).filter(
      ({ pack }) => pack,
    );
    const rawLists = new Map(
      all.map(({ raw }) => [JSON.stringify(raw[scheduler]), raw[scheduler]]),
    );
    const resources = this.#combineResources(unit, all);
    const limits = all.flatMap(({ limit }) => limit ?? []);
    const request: ResourceRequest = {
      resources,
      raw: { [scheduler]: [...rawLists.values()].flatMap((list) => list ?? []) },
      pack: largest(packed.map(({ pack }) => pack)),
      parallel:
        (resources.nodes ?? resources.ranks) ? 1 : largest(packed.map((one) => one.parallel)),
      limit: limits.length > 0 ? Math.min(...limits) : undefined,
    };
    const resourcesOverridden = all.some((settings) => settings.resourcesOverridden);
    const packing = packingOf(this.#input, request, resources.seconds, resourcesOverridden);
    return { ...request, ...packing, resourcesOverridden, varOverrides: undefined };
  }

  #combineResources(unit: Unit, all: SubmitSettings[]): Resources {
    const most = (key: "cpus" | "memoryMb" | "ranks" | "nodes" | "priority"): number | undefined =>
      largest(all.map(({ resources }) => resources[key]));
    const defaults = this.#input.site.resources;
    const gpuCount = largest(all.map(({ resources }) => resources.gpus?.count));
    const gpuType = this.#agreed(unit, "types of GPU", ({ gpus }) => gpus?.type);
    const times = unit.map((member) => this.#secondsOf(member));
    return {
      cpus: most("cpus"),
      memoryMb: most("memoryMb"),
      gpus: gpuCount ? { count: gpuCount, type: gpuType ?? defaults.gpus?.type } : undefined,
      ranks: most("ranks"),
      nodes: most("nodes"),
      seconds: times.includes(0) ? undefined : times.reduce((sum, seconds) => sum + seconds),
      queue: this.#agreed(unit, "queues", ({ queue }) => queue) ?? defaults.queue,
      account: this.#agreed(unit, "accounts", ({ account }) => account) ?? defaults.account,
      priority: most("priority"),
    };
  }

  /** The one value, other than the site's default, that members name. Throws if they name two. */
  #agreed(
    unit: Unit,
    what: string,
    read: (resources: Resources) => string | undefined,
  ): string | undefined {
    const { site, tasks } = this.#input;
    const byValue = groupBy(unit, (member) => read(this.#settingsOf(member).resources));
    byValue.delete(undefined);
    byValue.delete(read(site.resources));
    const [first, second] = [...byValue].map(([value, [member]]) => ({ value, ...member! }));
    if (!second) return first?.value;
    const names = [first!, second].map(({ value, job, task }) => {
      return `"${value}" for ${job.taskIndex.id(task)}`;
    });
    const message = `the group "${this.#name}" would need two ${what}: ${names.join(" and ")}`;
    const hint = `an allocation has only one, so name the same or take "${second.job.name}" out`;
    throw new InputError([problemAt(tasks.pipeline, second.job.job.group!.at, message, hint)]);
  }

  /** 0 if the task has no time limit. */
  #secondsOf(member: Member): number {
    return secondsInPack(member.job, this.#settingsOf(member).resources) ?? 0;
  }

  contentsOf(units: Unit[], settings: SubmitSettings): SubmissionContents {
    const packs = chunk(units, settings.pack);
    const chains = packs.map((pack) => pack.reduce((sum, unit) => sum + countChains(unit), 0));
    const parallel = Math.min(settings.parallel, largest(chains)!);
    let seconds: number | undefined;
    if (settings.resources.seconds) {
      const areChains = (nth: number): boolean => chains[nth] === packs[nth]!.length;
      const each = settings.resources.seconds;
      seconds = largest(
        packs.map((pack, nth) =>
          areChains(nth)
            ? each * Math.ceil(pack.length / parallel)
            : this.#secondsWithBranches(pack, each * pack.length, parallel),
        ),
      )!;
      // The retry of one task must not make its unit too long for the queue.
      const most = this.#input.limits.maxResources(jobRequest(this.#input, settings));
      if (settings.resourcesOverridden) seconds = Math.min(seconds, most.seconds);
    }
    const resources = packResources(settings.resources, parallel, seconds);
    const allocation = { size: packs.length, parallel, resources };
    const group = { name: this.#name, elements: packs.map((pack) => pack.flat()) };
    return { arrays: this.#arraysOf(group.elements), pack: { allocation, settings, group } };
  }

  /**
   * At any moment either every worker is busy, or a task runs of the path that ends last. That
   * bounds the time, in whichever order the tasks end.
   */
  #secondsWithBranches(pack: Unit[], total: number, parallel: number): number {
    const paths = pack.map((unit) => longestPath(unit, (member) => this.#secondsOf(member)));
    const path = largest(paths)!;
    return path + Math.ceil((total - path) / parallel);
  }

  /** One array for each job and settings, since those are stored once for all its attempts. */
  #arraysOf(elements: Member[][]): ArrayContents[] {
    const placed = elements.flatMap((members, nth) =>
      members.map((member) => ({ member, element: nth + 1 })),
    );
    const byJob = groupBy(placed, ({ member }) => member.job);
    return this.#jobs.flatMap((job) => {
      const bySettings = groupBy(byJob.get(job) ?? [], ({ member }) => this.#settingsOf(member));
      return [...bySettings].flatMap(([settings, alike]) => {
        const tasks = alike.map(({ member }) => member.task);
        return cutForLogs({ job, tasks, settings, elements: alike.map(({ element }) => element) });
      });
    });
  }
}

/** Undefined if no value is given. */
function largest(values: (number | undefined)[]): number | undefined {
  const given = values.filter((value) => value !== undefined);
  return given.length > 0 ? given.reduce((a, b) => Math.max(a, b)) : undefined;
}
