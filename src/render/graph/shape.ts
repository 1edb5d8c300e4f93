// The graph of jobs as the pictures need it, and as DOT and Mermaid. Jobs are numbered by their
// place in the status, parents first.
import type { JobStatus, Status } from "../../types.js";
import { STATE_INKS } from "../markup.js";
import { describeCounts, total } from "../states.js";
import { count, groupBy, type Paint, printable, unpainted } from "../text.js";

/** Above this many jobs, finding implied edges would take quadratic time and memory. */
const MAX_TO_REDUCE = 5000;

export type Run = Pick<Status, "pipeline" | "scheduler" | "jobs">;
/** For each job, the numbers of other jobs. */
export type Edges = number[][];

export function parentsOf(jobs: JobStatus[]): Edges {
  const numbers = new Map(jobs.map(({ job }, i) => [job, i]));
  return jobs.map(({ needs }) => [...new Set(needs)].flatMap((need) => numbers.get(need) ?? []));
}

export function reversed(edges: Edges): Edges {
  const result: Edges = edges.map(() => []);
  for (const [from, list] of edges.entries()) for (const to of list) result[to]!.push(from);
  return result;
}

/** The graph without the edges that a longer path implies. */
export function withoutImplied(parents: Edges): Edges {
  if (parents.length > MAX_TO_REDUCE) return parents;
  const ancestors: bigint[] = [];
  return parents.map((own) => {
    const further = own.reduce((all, parent) => all | ancestors[parent]!, 0n);
    ancestors.push(own.reduce((all, parent) => all | (1n << BigInt(parent)), further));
    return own.filter((parent) => (further & (1n << BigInt(parent))) === 0n);
  });
}

/** A long start that every name shares, such as `NFCORE.RNASEQ.`; a picture says it once. */
export function sharedPrefix(jobs: JobStatus[]): string {
  let prefix = jobs.length > 1 ? jobs[0]!.job : "";
  for (const { job } of jobs)
    while (!job.startsWith(prefix) || job === prefix) prefix = prefix.slice(0, -1);
  prefix = prefix.slice(0, prefix.lastIndexOf(".") + 1);
  return prefix.length >= 8 ? prefix : "";
}

/** What goes beside a job's name: its size, or once there is a run its states. */
export function caption(
  { counts, after, state }: JobStatus,
  run: Run,
  paint: Paint = unpainted,
): string {
  if (after.length > 0) return "tasks not known yet";
  const tasks = total(counts);
  if (run.scheduler === null || tasks === 0) return count(tasks, "task");
  const described = describeCounts(counts, paint);
  return tasks === 1 ? described.replace(`1 ${state}`, state) : described;
}

// The graph for other programs to draw. Job names hold only letters, digits and `_.-`, so quotes
// are enough.

export function dotGraph(run: Run): string[] {
  const nodes = run.jobs.map((job) => {
    const [strong, pale] = STATE_INKS[job.state];
    const colours = run.scheduler === null ? "" : `, color="${strong}", fillcolor="${pale}"`;
    return `  "${job.job}" [label="${job.job}\\n${caption(job, run)}"${colours}];`;
  });
  const edges = parentsOf(run.jobs).flatMap((own, i) =>
    own.map((parent) => `  "${run.jobs[parent]!.job}" -> "${run.jobs[i]!.job}";`),
  );
  return [
    `digraph ${JSON.stringify(printable(run.pipeline))} {`,
    '  node [shape=box, style="rounded,filled", fillcolor="white", fontname="Helvetica"];',
    ...nodes,
    ...edges,
    "}",
  ];
}

/** Nodes are numbered, since Mermaid reads names such as `end` and `a--b` as its own syntax. */
export function mermaidGraph(run: Run): string[] {
  const nodes = run.jobs.map((job, i) => {
    // Mermaid reads _a_ as emphasis.
    const name = job.job.replace(/\b_+|_+\b/g, (marks) => "#95;".repeat(marks.length));
    const style = run.scheduler === null ? "" : `:::${job.state}`;
    return `  j${i}("${name}<br>${caption(job, run)}")${style}`;
  });
  const edges = parentsOf(run.jobs).flatMap((own, i) =>
    own.map((parent) => `  j${parent} --> j${i}`),
  );
  const classes = [
    ...groupBy(run.scheduler === null ? [] : run.jobs, (job) => job.state).values(),
  ].map(([job]) => {
    const [strong, pale] = STATE_INKS[job!.state];
    return `  classDef ${job!.state} fill:${pale},stroke:${strong},color:#1f2328`;
  });
  return ["flowchart TD", ...nodes, ...edges, ...classes];
}
