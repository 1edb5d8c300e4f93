// A random pipeline without files, which works out its own tasks and their parents.
import { ask } from "./stepped-double.js";

const PACKS = [2, { tasks: 2, parallel: 2 }, { tasks: 4, parallel: 2 }];

export class RandomGraph {
  values = { sample: ["a", "b", "c"], chrom: ["x", "y"], part: ["p", "q"] };
  jobs = [];

  constructor({ chance, pick }) {
    const fansOut = chance(0.3);
    for (let n = 0, count = pick([3, 4, 5]); n < count; n++) {
      const last = n > 0 && fansOut ? ["part"] : [];
      const each = pick([[], ["sample"], ["sample"], ["chrom"], ["sample", "chrom"], last]);
      const needs = this.jobs
        .filter(({ name }) => chance(0.5) || (name === "j0" && each.includes("part")))
        .map(({ name }) => ({
          job: name,
          ...pick([{}, {}, {}, {}, { when: "always" }, { "at-least": "50%" }]),
        }));
      const keys = {
        retry: chance(0.35) ? { times: pick([1, 2]) } : undefined,
        limit: each.length > 0 && chance(0.25) ? 1 : undefined,
        pack: each.length > 0 && chance(0.3) ? pick(PACKS) : undefined,
        serial: each.length > 0 && chance(0.15) ? each.at(-1) : undefined,
      };
      this.jobs.push({ name: `j${n}`, each, needs, keys, version: 0 });
    }
    // No job can lie between neighbours, so they always make a valid group.
    const first = pick([0, 1, 2]);
    const group = chance(0.3) ? this.jobs.slice(first, first + pick([2, 3])) : [];
    for (const job of group) job.keys.group = "together";
  }

  /** Whether the job's tasks share allocations. */
  static isPacked({ keys }) {
    return Boolean(keys.pack ?? keys.group);
  }

  /** The pipeline file. Each script says its task, attempt, version and `$FLOW_UPSTREAM`. */
  text() {
    const upstream = 'while read -r id state _; do rows+=" $id=$state"; done < "$FLOW_UPSTREAM"';
    const jobs = this.jobs.map(({ name, each, needs, keys, version }) => {
      const run = `${upstream}; ${ask(`$FLOW_TASK $FLOW_ATTEMPT ${version}$rows`)}; exit "$code"`;
      const lists = {
        each: each.length ? each : undefined,
        needs: needs.length ? needs : undefined,
      };
      return [name, { ...lists, ...keys, run, resources: { memory: "100M" } }];
    });
    const { sample, chrom } = this.values;
    const fansOut = this.jobs.some(({ each }) => each.includes("part"));
    const part = fansOut ? { lines: "parts.txt", after: "j0" } : undefined;
    return JSON.stringify({ vars: { sample, chrom, part }, jobs: Object.fromEntries(jobs) });
  }

  get tasks() {
    return this.jobs.flatMap((job) => tasksOf(job, this.values));
  }

  /** For each of the task's needs: its parents' ids, and how many of them must have succeeded. */
  needsOf({ job, vars }, sampleCount = Infinity) {
    const values = { ...this.values, sample: this.values.sample.slice(0, sampleCount) };
    const agrees = (other) =>
      Object.keys(other.vars).every((name) => !(name in vars) || vars[name] === other.vars[name]);
    const needs = job.needs.map((need) => {
      const parentJob = this.jobs.find(({ name }) => name === need.job);
      const parents = tasksOf(parentJob, values).filter(agrees);
      const share = need.when ? 0 : need["at-least"] ? 0.5 : 1;
      return { ids: parents.map(({ id }) => id), minimum: Math.ceil(share * parents.length) };
    });
    const { serial } = job.keys;
    const before = serial && this.values[serial][this.values[serial].indexOf(vars[serial]) - 1];
    if (before) needs.push({ ids: [idOf(job, { ...vars, [serial]: before })], minimum: 1 });
    return needs;
  }

  parentsOf(task) {
    return this.needsOf(task).flatMap(({ ids }) => ids);
  }
}

function tasksOf(job, values) {
  const rows = job.each.reduce(
    (heads, name) =>
      heads.flatMap((head) => values[name].map((value) => ({ ...head, [name]: value }))),
    [{}],
  );
  return rows.map((vars) => ({ job, vars, id: idOf(job, vars) }));
}

function idOf(job, vars) {
  return job.each.length ? `${job.name}[${Object.values(vars)}]` : job.name;
}
