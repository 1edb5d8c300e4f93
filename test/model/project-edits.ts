// The edits that a user makes over a project's life.
import type { Dice } from "./dice.js";
import { newRow, type Project, randomRead, toolScript } from "./random-project.js";

export const EDITS = 18;
/** These edits change one job, or want a file again, and leave the jobs below it as they are. */
export const LOCAL_EDITS = ["a job's script", "a job's script", "a new reader"];

/**
 * Makes the edit with this number or name, and says what it was. Values come from short lists, so that old
 * ones come back.
 */
export function edit(project: Project, which: number | string, dice: Dice): string {
  const { below, pick } = dice;
  const { rows, jobs, files } = project;
  const [job, row, other] = [pick(jobs), pick(rows), pick(rows)];
  const edits: Record<string, () => unknown> = {
    "an input": () => {
      const path = pick(Object.keys(files).filter((each) => each.includes("/")));
      files[path] = `${path}${below(3)}`;
      return path;
    },
    "the called script": () => {
      files["tool.sh"] = toolScript(below(3));
    },
    "the file that the called script sources": () => {
      files["helper.sh"] = `text+=helper${below(3)}\n`;
    },
    "a new reader": () => {
      if (jobs.length > 4 || jobs.some(({ group }) => group)) return;
      const [key, name] = [`k${jobs.length}`, `j${jobs.length}`];
      const reader = { ...job, key, name, uses: [], splits: false };
      jobs.push({ ...reader, reads: [randomRead(dice, reader, job, project.hasPatterns)] });
      return JSON.stringify(jobs.at(-1));
    },
    "the files in a folder": () => {
      const path = pick(["lib/z", "lib/deep/z", "conf/z.txt", "conf/y.txt", "conf/notes.md"]);
      if (path in files) delete files[path];
      else files[path] = `${path}0`;
      return path;
    },
    "the parts": () => {
      files.wanted = pick(["p\n", "p\nq\n", "q\np\n", "q\nr\n"]);
    },
    "a value": () => {
      project.ref = `ref${below(3)}`;
    },
    "a cell": () => {
      const [column, value] = pick([
        ["dose", `${below(3)}`],
        ["group", `g${below(2)}`],
        ["raw", `raw/s${below(2)}`],
      ]);
      row[column] = value;
      return `${row.sample} ${column}=${value}`;
    },
    "two samples' slots": () => {
      [row.slot, other.slot] = [other.slot, row.slot];
    },
    "the samples": () => {
      const sample = `s${below(3)}`;
      const index = rows.findIndex((each) => each.sample === sample);
      if (index >= 0 && rows.length > 1) rows.splice(index, 1);
      if (index >= 0) return `without ${sample}`;
      const slots = ["slot-s0", "slot-s1", "slot-s2"];
      const slot = pick(slots.filter((free) => rows.every((each) => each.slot !== free)));
      rows.push({ ...newRow(sample, pick(["g0", "g1"])), slot });
      files[`raw/${sample}`] ??= `raw/${sample}0`;
      return `with ${sample}`;
    },
    "the order of the rows": () => void rows.reverse(),
    "the order of the jobs": () => {
      project.listsJobsBackwards = !project.listsJobsBackwards;
    },
    "a job's script": () => {
      job.version = below(3);
      return job.name;
    },
    "a job's name": () => {
      job.name = job.name.startsWith("j") ? job.name.replace("j", "n") : job.name.replace("n", "j");
      return job.name;
    },
    "what a job reads": () => {
      const parent = pick(jobs.slice(0, jobs.indexOf(job)));
      if (!parent) return;
      job.reads = job.reads.filter(({ from }) => from !== parent.key);
      if (dice.chance(0.6)) job.reads.push(randomRead(dice, job, parent, project.hasPatterns));
      return `${job.name} ${JSON.stringify(job.reads)}`;
    },
    "which of the user's files a job reads": () => {
      const use = pick(["script", "folder", "pattern"]);
      const others = job.uses.filter((each) => each !== use);
      job.uses = job.uses.includes(use) ? others : [...others, use];
      return `${job.name} ${job.uses}`;
    },
    "the names of a job's outputs": () => {
      if (job.each === "sample") job.namedBy = job.namedBy === "slot" ? "sample" : "slot";
      return `${job.name} ${job.namedBy}`;
    },
    "a key that does not count": () => {
      Object.assign(job, pick([{ temp: !job.temp }, { retry: 1 }]));
      return `${job.name} temp=${job.temp} retry=${job.retry}`;
    },
  };
  const name = typeof which === "string" ? which : Object.keys(edits)[which];
  return `edit ${name} ${edits[name]() ?? ""}`;
}
