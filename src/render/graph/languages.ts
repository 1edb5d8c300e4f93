// The graph for other programs to draw. Job names hold only letters, digits and `_.-`, so quotes
// are enough.
import { STATE_INKS } from "../markup.js";
import { groupBy, printable } from "../text.js";
import { caption, parentsOf, type Run } from "./shape.js";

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
