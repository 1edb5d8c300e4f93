// What each of a job's tasks asks of the scheduler.
import { statSync } from "node:fs";
import { resolve } from "node:path";
import { formatDuration, LARGEST, setResource } from "../pipeline/amounts.js";
import { quoted } from "../pipeline/diagnostics.js";
import {
  type Job,
  type Offset,
  RESOURCE_KEYS,
  type Resources,
  type VarText,
} from "../pipeline/model.js";
import { requestTexts } from "../pipeline/references.js";
import {
  CALCULATED,
  type CalculatedKey,
  type Formula,
  isFormula,
  Miscalculation,
  readFormula,
  roundUp,
} from "./arithmetic.js";
import type { PerTask, Scope } from "./scope.js";
import type { ResourceRequest } from "./task-graph.js";
import type { TaskIndex } from "./task-index.js";

export interface RequestContext {
  job: Job;
  scope: Scope;
  taskIndex: TaskIndex;
  /** The site's. */
  defaults: Resources;
  workdir: string;
  report(at: Offset, message: string, task: number): void;
}

/** A request as far as it is written out, and the formulas that give the rest. */
interface Written {
  request: ResourceRequest;
  formulas: { key: CalculatedKey; at: Offset; formula: Formula }[];
}

/** Each task's request. Bad values are reported at once, each with the first task that has it. */
export function requests(context: RequestContext): PerTask<ResourceRequest> {
  const { job, taskIndex } = context;
  const written = writtenRequests(context);
  const varies = requestTexts(job).some(({ names }) => names.length > 0);
  for (let task = 0; task < taskIndex.size; task++) {
    if (!taskIndex.has(task)) continue;
    // The sizes of files are left until a request is wanted, which spares `status` a stat of each.
    for (const { key, at, formula } of written(task).formulas) {
      const amount = (): number => formula(task, () => Number.NaN);
      const check = (): unknown => Number.isNaN(amount()) || toWhole(key, amount());
      unlessMiscalculated(check, at, task, context);
    }
    if (!varies) break;
  }
  let calculated: Map<number, ResourceRequest> | undefined;
  return (task) => {
    const { request, formulas } = written(task);
    if (formulas.length === 0) return request;
    calculated ??= calculate(context, written);
    return calculated.get(task) ?? request;
  };
}

function unlessMiscalculated<T>(
  work: () => T,
  at: Offset,
  task: number,
  { report }: Pick<RequestContext, "report">,
): T | undefined {
  try {
    return work();
  } catch (error) {
    if (!(error instanceof Miscalculation)) throw error;
    report(at, error.message, task);
    return undefined;
  }
}

function writtenRequests(context: RequestContext): PerTask<Written> {
  const { job, scope } = context;
  const formulas = new Set(
    RESOURCE_KEYS.flatMap((key) => job.resources[key]?.filter((one) => isFormula(key, one)) ?? []),
  );
  const plain = requestTexts(job).filter((varText) => !formulas.has(varText));
  const varying = [...new Set(plain.flatMap((varText) => varText.names))]
    .filter((name) => !scope.isConstant(name))
    .map((name) => scope.value(name));
  const byValues = new Map<string, Written>();
  const distinct = new Map<string, Written>();
  return (task) => {
    const key = varying.length === 0 ? "" : varying.map((value) => value(task)).join("\0");
    let written = byValues.get(key);
    if (!written) {
      // `1G` and `1024M` belong in one array.
      const made = writtenRequest(context, task);
      written = distinct.get(JSON.stringify(made)) ?? made;
      distinct.set(JSON.stringify(made), written);
      byValues.set(key, written);
    }
    return written;
  };
}

function writtenRequest(context: RequestContext, task: number): Written {
  const { job, scope, defaults, report } = context;
  const text = (varText: VarText): string => scope.text(varText)(task);
  const resources = { ...defaults };
  const formulas: Written["formulas"] = [];
  for (const key of RESOURCE_KEYS) {
    const varText = job.resources[key]?.find((candidate) => text(candidate) !== "");
    if (!varText) continue;
    const { at } = varText;
    if (isFormula(key, varText)) {
      const read = (): Formula => readFormula(key, varText, scope);
      const formula = unlessMiscalculated(read, at, task, context);
      if (formula) formulas.push({ key, at, formula });
      delete resources[CALCULATED[key]];
      continue;
    }
    const message = setResource(resources, key, text(varText));
    if (message) report(at, message, task);
  }
  const { warn } = job;
  // A site's default time would not do, since `status` reads the pipeline without the site.
  if (warn && !job.resources.time) {
    report(warn.at, '"warn" needs a time limit: give the job "resources: { time: ... }"', task);
  } else {
    checkWarning(job, resources.seconds, (at, message) => report(at, message, task));
  }
  const count = (key: "limit" | "pack" | "parallel"): number | undefined => {
    const varText = job[key];
    if (!varText || text(varText) === "") return undefined;
    if (/^0*[1-9]\d{0,8}$/.test(text(varText))) return Number(text(varText));
    report(varText.at, `${key} must be a whole number from 1, not "${text(varText)}"`, task);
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
  const pack = count("pack") ?? parallel;
  return { request: { resources, raw, pack, parallel, limit: count("limit") }, formulas };
}

function checkWarning(
  { warn }: Job,
  seconds: number | undefined,
  report: (at: Offset, message: string) => void,
): void {
  if (!warn || seconds === undefined || warn.beforeSeconds < seconds) return;
  report(warn.at, `"before" must be less than the time limit, which is ${formatDuration(seconds)}`);
}

/**
 * The requests of all the tasks that have a formula. A raw file may be archived once its task is
 * done, so a request that cannot be worked out says why, and is refused only if it is submitted.
 */
function calculate(
  { job, taskIndex, workdir }: RequestContext,
  written: PerTask<Written>,
): Map<number, ResourceRequest> {
  const calculated = new Map<number, ResourceRequest>();
  const report = (at: Offset, message: string, task: number): void =>
    void calculated.set(task, { ...written(task).request, problem: { at, message } });
  const sizeOf = (path: string): number => megabytesOf(path, workdir);
  const alike = new Map<Written, { tasks: number[]; lists: number[][] }>();
  for (let task = 0; task < taskIndex.size; task++) {
    if (!taskIndex.has(task)) continue;
    const own = written(task);
    const amounts = own.formulas.map(({ key, at, formula }) => {
      const work = (): number => toWhole(key, formula(task, sizeOf));
      const amount = unlessMiscalculated(work, at, task, { report });
      if (key === "time") checkWarning(job, amount, (place, why) => report(place, why, task));
      return amount!;
    });
    if (amounts.length === 0 || calculated.has(task)) continue;
    if (!alike.has(own)) alike.set(own, { tasks: [], lists: amounts.map(() => []) });
    const { tasks, lists } = alike.get(own)!;
    tasks.push(task);
    for (const [nth, amount] of amounts.entries()) lists[nth]!.push(amount);
  }
  for (const [{ request, formulas }, { tasks, lists }] of alike) {
    const rounded = roundUp(lists);
    const distinct = new Map<string, ResourceRequest>();
    for (const [index, task] of tasks.entries()) {
      const amounts = rounded.map((list) => list[index]!);
      if (!distinct.has(amounts.join())) {
        const resources = { ...request.resources };
        for (const [nth, { key }] of formulas.entries()) resources[CALCULATED[key]] = amounts[nth];
        distinct.set(amounts.join(), { ...request, resources });
      }
      calculated.set(task, distinct.get(amounts.join())!);
    }
  }
  return calculated;
}

/** An empty file may give 0, which no scheduler takes. */
function toWhole(key: CalculatedKey, amount: number): number {
  // 1.1 * 1h is 3960.0000000000005 in floating point.
  if (amount >= 0 && amount <= LARGEST) return Math.max(1, Math.ceil(Number(amount.toFixed(6))));
  throw new Miscalculation(
    `${key} comes out as ${amount < 0 ? "less than 0" : "more than a scheduler can take"}`,
  );
}

function megabytesOf(path: string, workdir: string): number {
  let why = "is not a file";
  try {
    const stats = statSync(resolve(workdir, path));
    if (stats.isFile()) return stats.size / 1024 ** 2;
  } catch {
    why = "is not there";
  }
  throw new Miscalculation(
    `size() needs a file that exists at the submit, and ${quoted(path)} ${why}`,
  );
}
