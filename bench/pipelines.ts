// Writes the same pipelines for flow, for its peers and for bare sbatch, as file texts by name.

export type Files = Record<string, string>;

export interface Graph {
  nodes: string[];
  edges: [parent: string, child: string][];
}

export function flowFile(jobs: string[], vars = ""): Files {
  const jobLines = jobs.map((job) => `  ${job}\n`).join("");
  return { "bench.yaml": `${vars && `vars: { ${vars} }\n`}jobs:\n${jobLines}` };
}

export function range(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index + 1);
}

/**
 * Each sample goes through three jobs, and one task gathers them all. The peers order work by
 * files, so flow declares the same outputs, unless `outputs` is false.
 */
export function samples(count: number, outputs = true): Files {
  const body = (job: string): string =>
    outputs
      ? `outputs: ["${job}/\${sample}"], run: 'touch "${job}/$sample"'`
      : `run: ': "$sample"'`;
  return {
    ...flowFile(
      [
        `a: { each: sample, ${body("a")} }`,
        `b: { each: sample, needs: a, ${body("b")} }`,
        `c: { each: sample, needs: b, ${body("c")} }`,
        `gather: { needs: c, ${outputs ? "outputs: [all], run: touch all" : "run: ':'"} }`,
      ],
      `sample: { from: 1, to: ${count} }`,
    ),
    "workflow.py": `from gwf import Workflow
gwf = Workflow()
samples = range(1, ${count + 1})
for s in samples:
    gwf.target(f"a_{s}", inputs=[], outputs=[f"a/{s}"]) << f"touch a/{s}"
    gwf.target(f"b_{s}", inputs=[f"a/{s}"], outputs=[f"b/{s}"]) << f"touch b/{s}"
    gwf.target(f"c_{s}", inputs=[f"b/{s}"], outputs=[f"c/{s}"]) << f"touch c/{s}"
gwf.target("gather", inputs=[f"c/{s}" for s in samples], outputs=["all"]) << "touch all"
`,
    Snakefile: [
      rule("gather", `expand("c/{s}", s=range(1, ${count + 1}))`, "all"),
      rule("a", "[]", "a/{s}"),
      rule("b", '"a/{s}"', "b/{s}"),
      rule("c", '"b/{s}"', "c/{s}"),
    ].join(""),
    "baseline.sh": `set -e
a=$(sbatch --parsable --array=1-${count} --wrap 'touch a/$SLURM_ARRAY_TASK_ID')
b=$(sbatch --parsable --array=1-${count} --dependency="aftercorr:$a" \\
  --wrap 'touch b/$SLURM_ARRAY_TASK_ID')
c=$(sbatch --parsable --array=1-${count} --dependency="aftercorr:$b" \\
  --wrap 'touch c/$SLURM_ARRAY_TASK_ID')
sbatch --dependency="afterok:$c" --wrap 'touch all'
`,
  };
}

/** The tasks are independent, and each touches one file. */
export function instant(count: number): Files {
  return {
    ...flowFile(
      [`touch: { each: i, outputs: ["out/\${i}"], run: 'touch "out/$i"' }`],
      `i: { from: 1, to: ${count} }`,
    ),
    Snakefile:
      `rule all:\n    input: expand("out/{i}", i=range(1, ${count + 1}))\n` +
      rule("touch", "[]", "out/{i}"),
  };
}

/** Each node of the graph becomes a job of its own. */
export function distinctJobs(graph: Graph): Files {
  const jobs = parentsFirst(graph);
  const files = (names: string[]): string => JSON.stringify(names.map((name) => `${name}.out`));
  const targets = jobs.map(
    ([job, parents], index) =>
      `gwf.target("job_${index}", inputs=${files(parents)}, outputs=${files([job])}) ` +
      `<< "touch ${job}.out"\n`,
  );
  const calls = jobs.map(([job, parents]) => {
    const after =
      parents.length > 0
        ? `--dependency="afterok${parents.map((one) => `:\${id[${one}]}`).join("")}" `
        : "";
    return `id[${job}]=$(sbatch --parsable ${after}--wrap 'touch ${job}.out')\n`;
  });
  const needs = (parents: string[]): string =>
    parents.length > 0 ? `needs: [${parents.join(", ")}], ` : "";
  return {
    ...flowFile(jobs.map(([job, parents]) => `${job}: { ${needs(parents)}run: touch ${job}.out }`)),
    "workflow.py": `from gwf import Workflow\ngwf = Workflow()\n${targets.join("")}`,
    "baseline.sh": `set -e\ndeclare -A id\n${calls.join("")}`,
  };
}

/** Returns the graph of a three-colour Montage mosaic: 2,122 jobs and 6,114 edges. */
export function mosaic(): Graph {
  const graph: Graph = { nodes: [], edges: [] };
  const job = (name: string, parents: string[] = []): string => {
    graph.nodes.push(name);
    for (const parent of parents) graph.edges.push([parent, name]);
    return name;
  };
  const colours = range(3).map((colour) => {
    const tiles = range(36).map((tile) => job(`project_${colour}_${tile}`));
    const pairs = tiles.flatMap((one, index) =>
      tiles.slice(index + 1).map((other) => [one, other]),
    );
    const fits = pairs.map((pair, index) => job(`fit_${colour}_${index}`, pair));
    const model = job(`model_${colour}`, [job(`concat_${colour}`, fits)]);
    const corrected = tiles.map((tile) => job(`correct_${tile}`, [tile, model]));
    const added = job(`add_${colour}`, [job(`table_${colour}`, corrected), ...corrected]);
    job(`view_${colour}`, [added]);
    return added;
  });
  job("view", colours);
  return graph;
}

function parentsFirst({ nodes, edges }: Graph): [job: string, parents: string[]][] {
  const jobs = new Map(
    nodes.map((node) => [
      node,
      { parents: [] as string[], children: [] as string[], parentsSeen: 0 },
    ]),
  );
  for (const [parent, child] of edges) {
    jobs.get(child)!.parents.push(parent);
    jobs.get(parent)!.children.push(child);
  }
  const order = nodes.filter((node) => jobs.get(node)!.parents.length === 0);
  for (const node of order) {
    order.push(
      ...jobs
        .get(node)!
        .children.filter((one) => ++jobs.get(one)!.parentsSeen === jobs.get(one)!.parents.length),
    );
  }
  return order.map((node) => [node, jobs.get(node)!.parents]);
}

function rule(name: string, input: string, output: string): string {
  return `rule ${name}:
    input: ${input}
    output: "${output}"
    shell: "touch {output}"
`;
}
