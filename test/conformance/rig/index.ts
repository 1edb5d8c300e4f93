// What a conformance case is written with. See ../README.md.
import { test } from "vitest";
import type { Status, SubmitResult } from "../../../src/types.js";
import type { ClusterName } from "./clusters.js";
import { exemptions, type Trait } from "./exemptions.js";
import { leftOutOnPbs } from "./pbs.js";
import { Project } from "./project.js";
import { isNfs, type NfsCluster, runsOnNfs } from "./real-nfs.js";
import { chosen } from "./schedulers.js";

export { flowScript, Project, readableCopy, repository, until } from "./project.js";
export { chosen } from "./schedulers.js";

type Story = (project: Project) => Promise<void>;

interface Options {
  /** What the case relies on. It is left out, with the reason, on the schedulers that lack it. */
  needs?: Trait[];
  /** Why the case cannot run on this machine, if it cannot. */
  unless?: string | false;
  /** Several nodes or their caches could change the outcome, so of the two Slurms it runs on that one. */
  severalNodes?: boolean;
}

/** One case, run on every chosen cluster in a fresh project. */
export function conform(name: string, ...rest: [Story] | [Options, Story]): void {
  const [options, story] = rest.length === 1 ? [{}, rest[0]] : rest;
  defineOnNfs(name, options, story);
  for (const cluster of withOneSlurm(chosen, options)) {
    const unless = options.unless || (cluster === "pbs" && leftOutOnPbs(name));
    define(cluster, name, { ...options, unless }, story);
  }
}

/** A case about one scheduler's own behaviour, run if that scheduler was chosen. */
export function on(wanted: ClusterName, name: string, ...rest: [Story] | [Options, Story]): void {
  const [options, story] = rest.length === 1 ? [{}, rest[0]] : rest;
  const eitherSlurm = wanted === "slurm";
  if (eitherSlurm || wanted === "slurm-nodes") defineOnNfs(name, options, story);
  const clusters = chosen.filter((one) => one === wanted || (eitherSlurm && one === "slurm-nodes"));
  for (const cluster of withOneSlurm(clusters, options)) define(cluster, name, options, story);
  if (clusters.length === 0) test.skip(`${wanted}: ${name}`);
}

/**
 * A case about the planner, the state or the wrapper, which no scheduler's module can change. Where
 * Slurm is chosen, it runs only there and locally, unless FLOW_TEST_FULL is set.
 */
export function generic(name: string, ...rest: [Story] | [Options, Story]): void {
  const [options, story] = rest.length === 1 ? [{}, rest[0]] : rest;
  defineOnNfs(name, options, story);
  const isSlurm = (cluster: ClusterName) => cluster === "slurm" || cluster === "slurm-nodes";
  const everywhere = process.env.FLOW_TEST_FULL || !chosen.some(isSlurm);
  const clusters = chosen.filter((one) => everywhere || one === "local" || isSlurm(one));
  for (const cluster of withOneSlurm(clusters, options)) define(cluster, name, options, story);
}

/** A case that needs real NFS or real cgroups, run on those of these versions that were chosen. */
export function onNfs(versions: NfsCluster[], name: string, story: Story): void {
  for (const cluster of versions) {
    define(cluster, name, { unless: !chosen.includes(cluster) && "it was not chosen" }, story);
  }
}

function defineOnNfs(name: string, options: Options, story: Story): void {
  for (const cluster of chosen.filter(isNfs)) {
    if (runsOnNfs(cluster, name)) define(cluster, name, options, story);
  }
}

/** Where both Slurms are chosen, a case runs on one of them, unless FLOW_TEST_FULL is set. */
function withOneSlurm(all: ClusterName[], { severalNodes }: Options): ClusterName[] {
  const clusters = all.filter((cluster) => !isNfs(cluster));
  const both = clusters.includes("slurm") && clusters.includes("slurm-nodes");
  if (!both || process.env.FLOW_TEST_FULL) return clusters;
  return clusters.filter((cluster) => cluster !== (severalNodes ? "slurm" : "slurm-nodes"));
}

function define(
  cluster: ClusterName,
  name: string,
  { needs = [], unless }: Options,
  story: Story,
): void {
  const lacking = (trait: Trait) =>
    (exemptions[trait] as Partial<Record<ClusterName, string>>)[cluster];
  const reason = needs.map(lacking).find(Boolean) ?? unless;
  test.concurrent(`${cluster}: ${name}`, async ({ skip, onTestFinished }) => {
    if (reason) skip(reason);
    const project = new Project(cluster);
    // Not `finally`, which a case that runs out of time never reaches.
    onTestFinished(({ task }) => project.close(task.result?.state !== "pass"));
    await story(project);
  });
}

/** The stated size with FLOW_TEST_FULL=1, else one that fits in CI. */
export function size(stated: number, quick: number): number {
  return process.env.FLOW_TEST_FULL ? stated : quick;
}

/** 1 to n. */
export function range(n: number): number[] {
  return Array.from({ length: n }, (_, index) => index + 1);
}

/** `ids(["a", "b"], [1, 2])` is a[1], a[2], b[1], b[2], sorted as the trace is. */
export function ids(jobs: string | string[], values: (string | number)[]): string[] {
  return [jobs]
    .flat()
    .flatMap((job) => values.map((value) => `${job}[${value}]`))
    .sort();
}

/** The ids that a submit queued, sorted as the trace is. */
export function queued(result: SubmitResult): string[] {
  return result.tasks.map((task) => task.id).sort();
}

/** Each task's state by id, a failure's with its reason: `{ "a[1]": "failed: exit", b: "blocked" }`. */
export function states(status: Status): Record<string, string> {
  return Object.fromEntries(
    status.tasks.map(({ id, state, reason }) => [id, reason ? `${state}: ${reason}` : state]),
  );
}

/** Pairs for `outOfOrder`: the one-to-one edges between two jobs. */
export function pairs(
  parent: string,
  child: string,
  values: (string | number)[],
): [string, string][] {
  return values.map((value) => [`${parent}[${value}]`, `${child}[${value}]`]);
}

/** Pairs for `outOfOrder`: each of these tasks before that one. */
export function before(parents: string[], child: string): [string, string][] {
  return parents.map((parent) => [parent, child]);
}
