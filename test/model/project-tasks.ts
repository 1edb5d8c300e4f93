// The tasks of a random project, worked out without flow.
import {
  definitionOf,
  type Job,
  jobOf,
  outputOf,
  type Project,
  parentsOf,
  type Read,
  type Row,
  table,
} from "./random-project.js";

export interface Task {
  id: string;
  job: Job;
  rows: Row[];
  /** The value of the job's `each`. */
  value?: string;
  parents: Task[];
  outputs: { a: string; b: string };
  /** The outputs of other tasks that the script reads. */
  reads: { task: Task; name: "a" | "b" }[];
  /** The outputs that must exist before it runs: those, and all of a parent that it lists none of. */
  wants: { task: Task; path: string }[];
  /** What the script's text starts with. */
  head: string;
  /** All that the pipeline and the sheet say of what the task makes. */
  definition: string;
}

/** Parents come first. */
export function tasksOf(project: Project, parts: string[]): Task[] {
  const tasks: Task[] = [];
  for (const job of project.jobs) {
    const values = job.each === "part" ? parts : project.rows.map((row) => row[job.each]);
    for (const value of new Set(values)) tasks.push(taskOf(project, job, value, tasks));
  }
  return tasks;
}

function taskOf(project: Project, job: Job, value: string | undefined, earlier: Task[]): Task {
  const rows = project.rows.filter((row) => job.each === "part" || row[job.each] === value);
  const tasksIn = (other: Job): Task[] =>
    earlier.filter((task) => {
      if (task.job !== other) return false;
      if (other.each === job.each) return task.value === value;
      return task.rows.some((row) => rows.includes(row));
    });
  const id = job.each ? `${job.name}[${value}]` : job.name;
  const stem = job.namedBy === "slot" ? rows[0].slot : value;
  const path = (name: string): string => outputOf(job, name).replace(/\$\{\w+\}/, stem);
  const reads = job.reads.flatMap(({ from, how }) => {
    const names = how === "unlisted" ? ["a", "b"] : [how === "b" || how === "word" ? "b" : "a"];
    const makers = tasksIn(jobOf(project, from));
    if (how === "pattern") makers.sort((one, other) => (one.outputs.a < other.outputs.a ? -1 : 1));
    return makers.flatMap((task) => names.map((name) => ({ task, name })));
  });
  const parents = parentsOf(project, job).flatMap(tasksIn);
  const wants = reads.map(({ task, name }) => ({ task, path: task.outputs[name] }));
  // A task that gets its rows from a parent, and lists none of its outputs, is taken to read them all.
  const isListed = ({ from, how }: Read): boolean => from === project.jobs[0].key && how !== "word";
  const source = job.each === "part" && !job.reads.some(isListed) && project.jobs[0];
  for (const task of parents.filter((each) => each.job === source)) {
    wants.push({ task, path: task.outputs.a }, { task, path: task.outputs.b });
  }
  const values = { ref: project.ref, dose: rows[0].dose };
  const used = Object.keys(values).filter((name) => job.uses.includes(name));
  const head = [id, `v${job.version}`, ...used.map((name) => values[name])].join(" ");
  const outputs = { a: path("a"), b: path("b") };
  const { run, inputs } = definitionOf(project, job);
  const definition = JSON.stringify([
    { run, inputs, outputs, head, files: wants.map((wanted) => wanted.path) },
    job.uses.includes("rows") && rows,
    job.uses.some((use) => use === "raw" || use === "cell") && rows[0].raw,
  ]);
  return { id, job, rows, value, parents, outputs, reads, wants, head, definition };
}

/** The user's files that the task reads, as `[path, text]`, in the order that it reads them. */
export function sourcesOf({ job, rows }: Task, files: Record<string, string>): string[][] {
  const paths = Object.keys(files).sort();
  const byUse = {
    script: ["tool.sh", "helper.sh"],
    cell: [rows[0].raw],
    raw: [rows[0].raw],
    folder: paths.filter((path) => path.startsWith("lib/")),
    pattern: paths.filter((path) => /^conf\/.*\.txt$/.test(path)),
  };
  const uses = job.uses.toSorted((a, b) => Number(b === "cell") - Number(a === "cell"));
  const read = uses.flatMap((use) => byUse[use] ?? []);
  return [...read, ...(job.splits ? ["wanted"] : [])].map((path) => [path, files[path]]);
}

/** What an output holds after a run in an empty folder. */
export function cleanOutput(task: Task, name: string, files: Record<string, string>): string {
  const sources = sourcesOf(task, files).filter(([path]) => path.includes("/"));
  const added = (script: string): string => files[script].match(/\+=(\w+)/)[1];
  const tool = task.job.uses.includes("script") ? added("tool.sh") + added("helper.sh") : "";
  const texts = [
    ...sources.map(([, text]) => text),
    ...(task.job.uses.includes("rows") ? [table(task.rows, "\t")] : []),
    ...task.reads.map((read) => cleanOutput(read.task, read.name, files)),
  ];
  const head = name === "b" && task.job.isComplete ? "" : task.head + tool;
  return `${name} ${head}${texts.map((text) => `(${text})`).join("")}.`;
}

export function withAncestors(tasks: Task[]): Set<Task> {
  const found = new Set(tasks);
  for (const task of found) for (const parent of task.parents) found.add(parent);
  return found;
}
