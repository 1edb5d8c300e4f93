import {
  type Job,
  type Offset,
  RESOURCE_KEYS,
  type Resources,
  type Template,
} from "../pipeline/model.js";
import { requestTemplates } from "../pipeline/references.js";
import { formatDuration, setResource } from "../pipeline/units.js";
import type { PerTask, Scope } from "./scope.js";
import type { ResourceRequest } from "./task-graph.js";

/**
 * Each task's request. A bad value is reported through `report`, once, with the first task that has
 * it.
 */
export function requests(
  job: Job,
  scope: Scope,
  defaults: Resources,
  report: (at: Offset, message: string, task: number) => void,
): PerTask<ResourceRequest> {
  const make = (task: number): ResourceRequest => {
    const text = (template: Template): string => scope.text(template)(task);
    const resources = { ...defaults };
    for (const key of RESOURCE_KEYS) {
      const template = job.resources[key]?.find((candidate) => text(candidate) !== "");
      const message = template && setResource(resources, key, text(template));
      if (message) report(template.at, message, task);
    }
    const { warn } = job;
    // A site's default time would not do, since `status` reads the pipeline without the site.
    if (warn && !job.resources.time) {
      report(warn.at, '"warn" needs a time limit: give the job "resources: { time: ... }"', task);
    } else if (warn && warn.beforeSeconds >= resources.seconds!) {
      const limit = formatDuration(resources.seconds!);
      report(warn.at, `"before" must be less than the time limit, which is ${limit}`, task);
    }
    const count = (key: "limit" | "pack" | "parallel"): number | undefined => {
      const template = job[key];
      if (!template || text(template) === "") return undefined;
      if (/^0*[1-9]\d{0,8}$/.test(text(template))) return Number(text(template));
      report(template.at, `${key} must be a whole number from 1, not "${text(template)}"`, task);
      return undefined;
    };
    const raw = Object.fromEntries(
      Object.entries(job.raw).map(([name, words]) => [name, words.map(text).filter(Boolean)]),
    );
    const parallel = count("parallel");
    if (parallel !== undefined && parallel > 1 && (resources.nodes ?? resources.ranks)) {
      const why = "an MPI task needs its allocation to itself";
      report(job.parallel!.at, `"parallel" does not go with "nodes" or "ranks": ${why}`, task);
    }
    return { resources, raw, pack: count("pack") ?? parallel, parallel, limit: count("limit") };
  };
  const names = new Set(requestTemplates(job).flatMap((template) => template.names));
  const varying = [...names]
    .filter((name) => !scope.isConstant(name))
    .map((name) => scope.value(name));
  const byValues = new Map<string, ResourceRequest>();
  const distinct = new Map<string, ResourceRequest>();
  return (task) => {
    const key = varying.length === 0 ? "" : varying.map((value) => value(task)).join("\0");
    let request = byValues.get(key);
    if (!request) {
      // `1G` and `1024M` belong in one array.
      const made = make(task);
      request = distinct.get(JSON.stringify(made)) ?? made;
      distinct.set(JSON.stringify(made), request);
      byValues.set(key, request);
    }
    return request;
  };
}
