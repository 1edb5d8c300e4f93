// Makes the jobs' needs a graph: every need names a job, run-time sources add theirs, and there is
// no cycle.
import { addTo } from "../system/collections.js";
import { type Diagnostics, quoted } from "./diagnostics.js";
import { JobGraph } from "./job-graph.js";
import type { Job, Name, NamedOutput, Offset, VarSource } from "./model.js";
import { namedBySource, namesOf, referencesOf, usesOf, withoutAllPrefix } from "./references.js";

const MAX_CYCLES = 20;
const LONGEST_PATH = 20;

/** What mistakes that have been reported may hide. */
export interface Gaps {
  /** The jobs whose outputs are not known. */
  unclear: ReadonlySet<string>;
  /** Whether a file that may have held jobs could not be read. */
  mayLackJobs: boolean;
}

/** Changes each job's `needs`. Those that are reported are removed. */
export function linkJobs(
  diagnostics: Diagnostics,
  jobs: Job[],
  sources: VarSource[],
  gaps: Gaps,
): void {
  const byName = new Map(jobs.map((job) => [job.name, job]));
  for (const job of jobs) {
    job.needs = job.needs.filter(({ at, job: name }) => {
      if (byName.has(name)) return true;
      if (gaps.mayLackJobs) return false;
      const parts = name.split(/[\s,]+/);
      const hint = parts.length > 1 ? `write several as a list: [${parts.join(", ")}]` : undefined;
      const suggestion = hint ? "" : diagnostics.suggest(name, byName);
      diagnostics.error(at, `no job named ${quoted(name)}${suggestion}`, hint);
      return false;
    });
    addReferencedNeeds(diagnostics, job, byName, gaps);
  }
  addRunTimeNeeds(diagnostics, jobs, sources);
  breakCycles(diagnostics, jobs);
}

/** `${JOB.NAME}` in `inputs` implies `needs: JOB`, unless `needs` has an entry for that job. */
function addReferencedNeeds(
  diagnostics: Diagnostics,
  job: Job,
  jobs: ReadonlyMap<string, Job>,
  { unclear, mayLackJobs }: Gaps,
): void {
  for (const { at, job: name, output } of referencesOf(job)) {
    const maker = jobs.get(name);
    if (!maker) {
      if (mayLackJobs) continue;
      diagnostics.error(at, `no job named ${quoted(name)}${diagnostics.suggest(name, jobs)}`);
      continue;
    }
    if (maker === job && !job.serial) {
      const hint = "with serial, a task can take the output of the one before it";
      diagnostics.error(at, `job "${name}" cannot take its own output as an input`, hint);
      continue;
    }
    if (!unclear.has(name)) findOutput(diagnostics, at, maker, output);
    // The list may be that of `defaults`, which other jobs share.
    if (maker !== job && job.needs.every((need) => need.job !== name)) {
      job.needs = [...job.needs, { at, job: name, always: false, all: false }];
    }
  }
}

/** The output that `${JOB.NAME}` names. It is an error if the job has none of that name. */
export function findOutput(
  diagnostics: Diagnostics,
  at: Offset,
  maker: Job,
  name: string,
): NamedOutput | undefined {
  const outputs = new Map(maker.namedOutputs?.map((named) => [named.name, named]));
  if (outputs.has(name)) return outputs.get(name);
  const hint =
    outputs.size > 0
      ? `its outputs are ${[...outputs.keys()].join(", ")}`
      : `name it there: outputs: { ${name}: PATH }`;
  const message = `job "${maker.name}" has no output named "${name}"`;
  return diagnostics.error(at, message + diagnostics.suggest(name, outputs), hint);
}

/** A job that names a variable found at run time needs the job that it is found after. */
function addRunTimeNeeds(diagnostics: Diagnostics, jobs: Job[], sources: VarSource[]): void {
  const producers = producersOfVariables(sources);
  if (producers.size === 0) return;
  const uses = new Map<string, { job: Job; variable: Name; inScript: boolean }[]>();
  for (const job of jobs) {
    for (const inScript of [false, true]) {
      for (const variable of usesOf(job).filter(({ kind }) => (kind === "script") === inScript)) {
        for (const producer of producers.get(withoutAllPrefix(variable.name)) ?? []) {
          addTo(uses, producer, { job, variable, inScript });
        }
      }
    }
  }
  const graph = new JobGraph(jobs);
  // Keys go first: a script's `$name` may be its own variable, and counts only where it makes no
  // cycle.
  for (const scripts of [false, true]) {
    for (const [producer, all] of uses) {
      const earlier = graph.withAncestors([producer]);
      for (const { job, variable } of all.filter(({ inScript }) => inScript === scripts)) {
        if (!earlier.has(job.name)) {
          if (job.needs.some((need) => need.job === producer)) continue;
          graph.addNeed(job, { at: variable.at, job: producer, always: false, all: false });
        } else if (!scripts) {
          const why =
            job.name === producer
              ? "after this job has run"
              : `after "${producer}", which needs this job`;
          diagnostics.error(
            variable.at,
            `job "${job.name}" cannot use ${variable.name}: its values are found ${why}`,
          );
        }
      }
    }
  }
}

/** For each variable that is found at run time, or comes from one that is, the `after` jobs. */
function producersOfVariables(sources: VarSource[]): Map<string, string[]> {
  const producers = new Map<string, string[]>();
  const pending = sources.flatMap((source): { source: VarSource; producer: string }[] =>
    "after" in source ? [{ source, producer: source.after! }] : [],
  );
  if (pending.length === 0) return producers;
  const users = new Map<string, VarSource[]>();
  for (const source of sources)
    for (const { name } of namedBySource(source)) addTo(users, withoutAllPrefix(name), source);
  for (const { source, producer } of pending) {
    for (const variable of namesOf(source)) {
      if (producers.get(variable)?.includes(producer)) continue;
      addTo(producers, variable, producer);
      for (const user of users.get(variable) ?? []) pending.push({ source: user, producer });
    }
  }
  return producers;
}

function breakCycles(diagnostics: Diagnostics, jobs: Job[]): void {
  const closing = new Map<Job, string[]>();
  let cycles = 0;
  new JobGraph(jobs).forEachCycle(({ job, needed, path }) => {
    addTo(closing, job, needed.name);
    if (++cycles > MAX_CYCLES) return;
    const { at } = job.needs.find((need) => need.job === needed.name)!;
    const names = [job, ...path()].map(({ name }) => name);
    const hidden = names.length - LONGEST_PATH;
    if (hidden > 1) names.splice(LONGEST_PATH / 2, hidden, `(${hidden} more)`);
    diagnostics.error(
      at,
      `a cycle of needs: ${names.join(" -> ")}`,
      "each job needs the next; remove one of these needs",
    );
  });
  for (const [job, names] of closing) {
    const removed = new Set(names);
    job.needs = job.needs.filter((need) => !removed.has(need.job));
  }
}
