import fc from "fast-check";
import { expect, test } from "vitest";
import { expandText, waitsIn } from "./expanding.js";

const COLUMNS = [["a", "b"], ["c", "d"], ["e"]];
const NAMES = COLUMNS.flat();
const cell = fc.constantFrom("1", "1", "2", "2", "3", "");
const tables = fc.tuple(
  ...COLUMNS.map((names) =>
    fc.array(fc.record(Object.fromEntries(names.map((name) => [name, cell]))), {
      minLength: 1,
      maxLength: 4,
    }),
  ),
);
const rules = fc.option(
  fc.array(
    fc.dictionary(fc.constantFrom(...NAMES), fc.subarray(["1", "2", "3"], { minLength: 1 }), {
      minKeys: 1,
      maxKeys: 2,
    }),
    { minLength: 1, maxLength: 2 },
  ),
  { nil: undefined, freq: 2 },
);
const need = fc.record({
  job: fc.nat(),
  all: fc.constantFrom(false, false, false, true),
  always: fc.constantFrom(false, false, true),
});
const jobs = fc.array(
  fc.record({
    each: fc.shuffledSubarray(NAMES, { maxLength: 3 }),
    only: rules,
    except: rules,
    needs: fc.array(need, { maxLength: 2 }),
  }),
  { minLength: 2, maxLength: 4 },
);

/** The row rule as the manual states it, over every combination of rows. */
function naively(tables, jobs) {
  const combinations = tables.reduce(
    (heads, rows) => heads.flatMap((head) => rows.map((row) => [...head, row])),
    [[]],
  );
  const tablesOf = (job) =>
    COLUMNS.flatMap((names, t) => (names.some((name) => job.each.includes(name)) ? [t] : []));
  const tasks = jobs.map((job, j) => {
    const found = new Map();
    for (const rows of combinations) {
      const vars = Object.assign({}, ...rows);
      const id = job.each.length ? `j${j}[${job.each.map((name) => vars[name])}]` : `j${j}`;
      const holds = (rule) =>
        Object.entries(rule).every(([name, values]) => values.includes(vars[name]));
      const gaps = tablesOf(job).filter((t) => job.each.some((name) => rows[t][name] === ""));
      const key = `${id} ${gaps.map((t) => `${t}:${tables[t].indexOf(rows[t])}`)}`;
      if (!found.has(key)) found.set(key, { id, job, all: [], kept: [], blank: gaps.length > 0 });
      found.get(key).all.push(rows);
      if ((job.only?.some(holds) ?? true) && !job.except?.some(holds))
        found.get(key).kept.push(rows);
    }
    return [...found.values()].map((task) => ({
      ...task,
      real: !task.blank && task.kept.length > 0,
    }));
  });
  const dependencies = (task) =>
    task.job.needs.flatMap(({ job, all, always }) => {
      const common = all ? [] : tablesOf(task.job).filter((t) => tablesOf(jobs[job]).includes(t));
      const own = task.kept.length > 0 ? task.kept : task.all;
      return tasks[job]
        .filter((other) =>
          common.every((t) =>
            own.some((mine) => other.all.some((theirs) => mine[t] === theirs[t])),
          ),
        )
        .flatMap((other) => (other.real ? [[other.id, false]] : dependencies(other)))
        .map(([id, toleratesFailure]) => [id, toleratesFailure || always]);
    });
  const describe = (task) => {
    const found = dependencies(task);
    const ids = [...new Set(found.map(([id]) => id))];
    return ids
      .map((id) =>
        found.some(([other, toleratesFailure]) => other === id && !toleratesFailure)
          ? id
          : `${id}?`,
      )
      .sort();
  };
  return Object.fromEntries(
    tasks
      .flat()
      .filter(({ real }) => real)
      .map((task) => [task.id, describe(task)]),
  );
}

test("tasks wait for what a naive reading of the row rule says", async () => {
  const property = fc.asyncProperty(tables, jobs, async (tables, drawn) => {
    const jobs = drawn.map((job, j) => {
      const needs = new Map(
        j === 0 ? [] : job.needs.map((need) => [need.job % j, { ...need, job: need.job % j }]),
      );
      return { ...job, needs: [...needs.values()] };
    });
    const written = jobs.map(({ each, only, except, needs }, j) => [
      `j${j}`,
      {
        run: "true",
        each,
        only,
        except,
        needs: needs.map(({ job, all, always }) => ({
          job: `j${job}`,
          all,
          when: always ? "always" : undefined,
        })),
      },
    ]);
    const vars = Object.fromEntries(tables.map((rows, t) => [`t${t}`, rows]));
    expect(
      waitsIn(
        await expandText(JSON.stringify({ vars, jobs: Object.fromEntries(written) }), {
          checks: false,
        }),
      ),
    ).toEqual(naively(tables, jobs));
  });
  await fc.assert(property, { seed: 1, numRuns: 400 });
});

test("needs.only picks a pair's two samples", async () => {
  const tasks = await expandText(`
vars:
  sample: [t1, n1, t2, other]
  pairs: [{ tumour: t1, normal: n1 }, { tumour: t2, normal: n1 }]
jobs:
  align: { each: sample, run: x }
  call:
    each: tumour
    needs: { job: align, only: { sample: ["\${tumour}", "\${normal}"] } }
    run: x`);
  expect(waitsIn(tasks)).toMatchObject({
    "call[t1]": ["align[n1]", "align[t1]"],
    "call[t2]": ["align[n1]", "align[t2]"],
  });
});

test("two rows that lack the same cell stay apart", async () => {
  const tasks = await expandText(`
vars: { t: [{ sample: a, mate: "" }, { sample: b, mate: "" }] }
jobs:
  fetch: { each: sample, run: x }
  trim: { each: mate, except: { mate: "" }, needs: fetch, run: x }
  align: { each: sample, needs: trim, run: x }`);
  expect(waitsIn(tasks)).toMatchObject({ "align[a]": ["fetch[a]"], "align[b]": ["fetch[b]"] });
});

test("serial chains the tasks that differ only in its variable", async () => {
  const tasks = await expandText(
    "vars: { run: [a, b], leg: [z, y] }\njobs: { sim: { each: [run, leg], serial: leg, run: x } }",
  );
  expect(waitsIn(tasks)).toEqual({
    "sim[a,z]": [],
    "sim[a,y]": ["sim[a,z]"],
    "sim[b,z]": [],
    "sim[b,y]": ["sim[b,z]"],
  });
});

test("tasks that wait for all of a job share one wait", async () => {
  const tasks = await expandText(`
vars: { i: { from: 1, to: 3000 }, j: { from: 1, to: 3000 } }
jobs: { a: { each: i, run: x }, b: { each: j, needs: a, run: x } }`);
  const b = tasks.byName.get("b");
  expect(b.dependencies(0)[0].tasks).toHaveLength(3000);
  expect(b.dependencies(2999)[0]).toBe(b.dependencies(0)[0]);
});
