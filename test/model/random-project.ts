// A random project with real files. It works out, without flow, its own tasks and what each of
// their outputs holds after one run in an empty folder.
import type { Dice } from "./dice.js";
import { ask } from "./stepped-double.js";

export type Row = Record<"sample" | "group" | "dose" | "slot" | "raw", string>;

/** How a job reads another's outputs. */
export interface Read {
  /** The other job's key. */
  from: string;
  /**
   * - `a`, `b`: that output, as `${JOB.NAME}`.
   * - `always`: output `a` of the tasks that are done.
   * - `unlisted`: both outputs, with only a `needs`.
   * - `path`: output `a`, written out in `inputs`, with no `needs`.
   * - `word`: output `b`, written out in the script alone.
   * - `pattern`: every output `a`, as a pattern in `inputs`, with no `needs`.
   */
  how: "a" | "b" | "always" | "unlisted" | "path" | "word" | "pattern";
}

export interface Job {
  /** This stays when the job is renamed, and names the folder of its outputs. */
  key: string;
  name: string;
  each?: "sample" | "group" | "part";
  version: number;
  reads: Read[];
  /** `raw` lists a sample's file in `inputs`, and `cell` only uses the value that names it. */
  uses: ("ref" | "dose" | "rows" | "raw" | "cell" | "script" | "folder" | "pattern")[];
  /** The variable that names the outputs. Samples can swap their slots. */
  namedBy?: string;
  hasFolderOutput: boolean;
  /** The job writes the list of parts, from which other jobs get their tasks at run time. */
  splits: boolean;
  /** Two of these give a wrong result unless the script starts with nothing at its outputs. */
  style: "overwrites" | "appends" | "skips what exists";
  /** It has `complete-outputs`, and its output `b` does not depend on its script or its values. */
  isComplete: boolean;
  temp: boolean;
  retry?: number;
  pack?: number;
  group?: string;
}

/** All that the user has written, as plain data. */
export interface Project {
  ref: string;
  rows: Row[];
  jobs: Job[];
  listsJobsBackwards: boolean;
  /** A pattern would take a file of the user's for data, so none is put where one could match. */
  hasPatterns: boolean;
  files: Record<string, string>;
}

export const PARTS = ["p", "q", "r"];

export function newRow(sample: string, group: string): Row {
  return { sample, group, dose: "1", slot: `slot-${sample}`, raw: `raw/${sample}` };
}

/** With `stopsEarly`, most jobs have a parent, and the keys that let a rerun stop early. */
export function randomProject(dice: Dice, stopsEarly: boolean): Project {
  const { chance, pick } = dice;
  const fansOut = chance(0.25);
  const hasPatterns = chance(0.3);
  const jobs: Job[] = [];
  for (let n = 0, count = pick(stopsEarly ? [3, 4] : [2, 3, 3, 4]); n < count; n++) {
    const splits = fansOut && n === 0;
    const kinds = [undefined, undefined, "sample", "sample", "sample", "group"];
    const each = splits ? undefined : fansOut && (n === 1 || chance(0.3)) ? "part" : pick(kinds);
    const uses = ["ref", "script", "folder", "pattern"].filter(() => chance(0.3));
    if (each === "sample") uses.push(...["dose", pick(["raw", "cell"])].filter(() => chance(0.5)));
    if (!fansOut && chance(0.2)) uses.push("rows");
    const job: Job = {
      key: `k${n}`,
      name: `j${n}`,
      each,
      version: 0,
      reads: [],
      uses,
      namedBy: each === "sample" && chance(0.4) ? "slot" : each,
      hasFolderOutput: chance(0.25),
      splits,
      style: pick(["overwrites", "appends", "skips what exists"]),
      isComplete: chance(stopsEarly ? 0.6 : 0.3),
      temp: chance(stopsEarly ? 0.6 : 0.3),
      retry: chance(0.25) ? 1 : undefined,
      pack: each && chance(0.15) ? 2 : undefined,
    };
    job.reads = jobs
      .filter(() => chance(stopsEarly ? 0.8 : 0.65))
      .map((parent) => randomRead(dice, job, parent, hasPatterns));
    jobs.push(job);
  }
  if (chance(0.15)) for (const job of jobs.slice(-2)) job.group = "together";
  const rows = [newRow("s0", "g0"), newRow("s1", pick(["g0", "g1"]))];
  const files = { "tool.sh": toolScript(0), "helper.sh": "text+=helper0\n", wanted: "p\nq\n" };
  for (const path of ["raw/s0", "raw/s1", "lib/x", "lib/deep/y", "conf/x.txt", "conf/y.txt"]) {
    files[path] = `${path}0`;
  }
  return { ref: "ref0", rows, jobs, listsJobsBackwards: false, hasPatterns, files };
}

export function toolScript(version: number): string {
  return `text+=tool${version}\n. ./helper.sh\n`;
}

export function randomRead({ pick }: Dice, job: Job, parent: Job, hasPatterns: boolean): Read {
  const kinds = ["a", "a", "b", "b", "always"];
  if (!parent.each || parent.each === job.each) kinds.push("unlisted", "path", "word");
  if (hasPatterns && parent.each && !job.each) kinds.push("pattern", "pattern", "pattern");
  return { from: parent.key, how: pick(kinds) };
}

/** The project's files by path, the pipeline and its sheet included. */
export function filesOf(project: Project): Record<string, string> {
  const { ref, rows, jobs, listsJobsBackwards, files } = project;
  const part = jobs[0].splits ? { lines: "parts", after: jobs[0].name } : undefined;
  const vars = { ref, samples: { sheet: "samples.csv" }, part };
  const entries = jobs.map((job) => [job.name, definitionOf(project, job)]);
  if (listsJobsBackwards) entries.reverse();
  const pipeline = JSON.stringify({ vars, jobs: Object.fromEntries(entries) });
  return { ...files, "p.yaml": pipeline, "samples.csv": table(rows, ",") };
}

export function table(rows: Row[], separator: string): string {
  const lines = [Object.keys(rows[0]), ...rows.map(Object.values)];
  return lines.map((cells) => `${cells.join(separator)}\n`).join("");
}

export function jobOf({ jobs }: Project, key: string): Job {
  return jobs.find((job) => job.key === key);
}

/** With the variable left in it, as both the pipeline and bash write that. */
export function outputOf(job: Job, name: string): string {
  return `out/${job.key}/${job.namedBy ? `\${${job.namedBy}}` : "all"}.${name}`;
}

/** The jobs that this one waits for itself. */
export function parentsOf(project: Project, job: Job): Job[] {
  const keys = job.reads.map(({ from }) => from);
  if (job.each === "part") keys.push(project.jobs[0].key);
  return project.jobs.filter(({ key }) => keys.includes(key));
}

export function definitionOf(project: Project, job: Job) {
  const inputs = {};
  const needs = [];
  const words = [];
  const sources = { raw: "${raw}", folder: "lib", pattern: "conf/*.txt" };
  for (const use of job.uses.filter((each) => each in sources)) inputs[`in_${use}`] = sources[use];
  words.push(...Object.keys(inputs).map((name) => `"\${${name}[@]}"`));
  if (job.uses.includes("cell")) words.unshift('"$raw"');
  if (job.uses.includes("rows")) words.push('"$FLOW_ROWS"');
  for (const { from, how } of job.reads) {
    const parent = jobOf(project, from);
    const [a, b] = [outputOf(parent, "a"), outputOf(parent, "b")];
    const listed = {
      a: `\${${parent.name}.a}`,
      b: `\${${parent.name}.b}`,
      always: `\${${parent.name}.a}`,
      path: a,
      pattern: `out/${from}/*.a`,
    }[how];
    if (listed) inputs[from] = listed;
    words.push(...(listed ? [`"\${${from}[@]}"`] : how === "word" ? [b] : [a, b]));
    if (how === "always") needs.push({ job: parent.name, when: "always" });
    if (how === "unlisted") needs.push(parent.name);
  }
  if (job.splits) inputs.wanted = "wanted";
  const { each, retry, pack, group } = job;
  return {
    each,
    needs: needs.length > 0 ? needs : undefined,
    inputs: Object.keys(inputs).length > 0 ? inputs : undefined,
    outputs: { a: outputOf(job, "a"), b: outputOf(job, "b"), ...(job.splits && { list: "parts" }) },
    run: scriptOf(job, words),
    temp: job.temp ? ["${a}"] : undefined,
    "complete-outputs": job.isComplete || undefined,
    ...{ retry, pack, group },
  };
}

/**
 * The script writes down all that it reads, stops half-way for the test, and then reads it all
 * again. So an output shows every stale or half-written file that went into it.
 */
function scriptOf(job: Job, files: string[]): string {
  const values = ["ref", "dose"].filter((name) => job.uses.includes(name));
  const write = job.style === "appends" ? ">>" : ">";
  const b = job.hasFolderOutput ? `"$b/${job.isComplete ? "v" : `v${job.version}`}"` : '"$b"';
  const tool = job.uses.includes("script") ? ". ./tool.sh;" : "";
  const head = [`$FLOW_TASK v${job.version}`, ...values.map((name) => `$${name}`)].join(" ");
  return [
    'get() { local f t; for f; do if [[ -d $f ]]; then get "$f"/*; else',
    '  [[ -f $f ]]; IFS= read -rd "" t <"$f" || true; text+="($t)" read+="($t)"; fi; done; }',
    `look() { read='' text="${head}"; ${tool} get ${files.join(" ")}; }`,
    ask("$FLOW_TASK starts"),
    job.style === "skips what exists" ? "if [[ -e $a || -e $b ]]; then exit 0; fi" : "",
    "look; before=$text",
    job.splits ? 'mapfile -t parts <"$wanted"' : "",
    job.hasFolderOutput ? '[[ -d $b ]] || mkdir "$b"' : "",
    `printf %s "a $text" ${write} "$a"; printf %s "b ${job.isComplete ? "$read" : "$text"}" ${write} ${b}`,
    ask("$FLOW_TASK is half-way"),
    '((code == 0)); look; [[ $text == "$before" ]] || echo "then $text" >> "$a"',
    `printf . >> "$a"; printf . >> ${b}`,
    job.splits ? `printf '%s\\n' "\${parts[@]}" ${write} "$list"` : "",
  ].join("\n");
}
