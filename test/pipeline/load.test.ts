import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { JobGraph } from "../../src/pipeline/job-graph.js";
import { loadPipeline } from "../../src/pipeline/load.js";
import { folderWith, load, plain, problemsOf, utf16 } from "./helpers.js";

const needsOf = ({ jobs }) =>
  Object.fromEntries(jobs.map(({ name, needs }) => [name, needs.map(({ job }) => job)]));

test("every kind of source is read, and every value stays the text that was written", async () => {
  const { sources } = await load(`%YAML 1.1
---
vars:
  empty:
  odd: [010, 1.10, no, 1e3, 1:30:00, null, "null", true, 0x1F]
  tests: [{ test: a, cfg: x }, { test: "\${odd}", seeds: 3 }]
  reads: { sheet: s.csv, join: [test, cfg], section: Data, encoding: windows-1252 }
  i: { from: 10, to: -10, step: -5 }
  photo: { glob: "\${test}/*.jpg", after: a }
  part: { lines: parts.txt }
  block: { total: "\${all_photo}", size: 40 }
  seed: { random: 50 }
jobs:
  a: { run: true }
`);
  expect(plain(sources)).toEqual([
    { name: "empty", kind: "value", value: "" },
    {
      name: "odd",
      kind: "list",
      values: ["010", "1.10", "no", "1e3", "1:30:00", "", "null", "true", "0x1F"],
    },
    {
      name: "tests",
      kind: "table",
      columns: ["test", "cfg", "seeds"],
      rows: [
        ["a", "x", ""],
        ["<odd>", "", "3"],
      ],
    },
    {
      name: "reads",
      kind: "sheet",
      file: "s.csv",
      join: [{ name: "test" }, { name: "cfg" }],
      section: "Data",
      encoding: "windows-1252",
    },
    { name: "i", kind: "range", from: "10", to: "-10", step: "-5" },
    { name: "photo", kind: "glob", pattern: "<test>/*.jpg", after: "a" },
    { name: "part", kind: "lines", file: "parts.txt" },
    { name: "block", kind: "blocks", total: "<all_photo>", size: "40" },
    { name: "seed", kind: "random", count: "50" },
  ]);
});

test("every job key is read", async () => {
  const { jobs } = await load(`jobs:
  a: { run: x }
  b:
    setup: module load x
    run: echo \${y:-$$}
    each: [sample, step]
    serial: step
    needs:
      - a
      - { job: a, when: always, all: true }
      - { job: a, at-least: 90%, only: { sample: ["\${tumour}", n] } }
      - { job: a, at-least: 2 }
    only: { sample: a }
    except: [{ step: [1, 2] }, { sample: b, step: 3 }]
    env: { PRICE: $$5 }
    resources: { memory: "\${mem}", gpus: a100:2 }
    inputs: in.txt
    outputs: ["\${sample}.bam"]
    limit: 3
    pack: "\${n}"
    retry: { times: 2, for: [memory, 137], memory: 1.5 }
    pass: ^PASSED$
    fail: [ERROR, '\\$fatal']
    container: tools.sif
    slurm: [--exclusive]
    sge: [-l, h=$HOST]
`);
  const need = { job: "a", always: false, all: false };
  expect(plain(jobs[1])).toEqual({
    name: "b",
    setup: { text: "module load x" },
    run: { text: "echo ${y:-$$}" },
    each: [{ name: "sample" }, { name: "step" }],
    serial: { name: "step" },
    needs: [
      need,
      { job: "a", always: true, all: true },
      { ...need, atLeast: { percent: 90 }, only: [{ name: "sample", values: ["<tumour>", "n"] }] },
      { ...need, atLeast: { count: 2 } },
    ],
    only: [[{ name: "sample", values: ["a"] }]],
    except: [
      [{ name: "step", values: ["1", "2"] }],
      [
        { name: "sample", values: ["b"] },
        { name: "step", values: ["3"] },
      ],
    ],
    env: [["PRICE", "$5"]],
    resources: { memory: ["<mem>"], gpus: ["a100:2"] },
    inputs: ["in.txt"],
    outputs: ["<sample>.bam"],
    limit: "3",
    pack: "<n>",
    retry: { times: 2, for: ["memory", 137], memory: 1.5, time: 2 },
    pass: ["^PASSED$"],
    fail: ["ERROR", "\\$fatal"],
    container: "tools.sif",
    raw: { slurm: ["--exclusive"], sge: ["-l", "h=$HOST"] },
  });
});

test("a job's own key wins over defaults, an empty one turns it off, and resources and env merge", async () => {
  const pipeline = await load(`defaults:
  run: make
  needs: first
  retry: 1
  container: tools.sif
  resources: { cpus: 1, memory: 2G }
  env: { A: 1, B: 2 }
jobs:
  first:
  second: { retry: 0, container: null, resources: { memory: "\${mem}" }, env: { B: 3, C: 4 } }
  third: { needs: [] }
`);
  const [first, second] = plain(pipeline.jobs);
  expect(needsOf(pipeline)).toEqual({ first: [], second: ["first"], third: [] });
  expect(first).toMatchObject({
    run: { text: "make" },
    container: "tools.sif",
    retry: { times: 1 },
  });
  expect([second.retry, second.container]).toEqual([undefined, undefined]);
  expect(second.resources).toEqual({ cpus: ["1"], memory: ["<mem>", "2G"] });
  expect(second.env).toEqual([
    ["A", "1"],
    ["B", "3"],
    ["C", "4"],
  ]);
});

test("anchors and merges work, however often they are used", async () => {
  const many = Array.from({ length: 500 }, (_, i) => `  j${i}: { <<: *big, run: own }\n`).join("");
  const { jobs } = await load(`jobs:\n  a: &big { run: x, resources: { memory: 64G } }\n${many}`);
  expect(plain(jobs[500])).toMatchObject({ run: { text: "own" }, resources: { memory: ["64G"] } });
});

test("jobs keep the file's order and their names, even those that mean something to JavaScript", async () => {
  const pipeline = await load(`jobs:
  __proto__: { run: x, needs: [constructor, 010] }
  2: { run: x }
  010: { run: x }
  constructor: { run: x, needs: 1 }
  1: { run: x }
`);
  expect(pipeline.jobs.map(({ name }) => name)).toEqual([
    "__proto__",
    "2",
    "010",
    "constructor",
    "1",
  ]);
  expect(new JobGraph(pipeline.jobs).order.map(({ name }) => name)).toEqual([
    "010",
    "1",
    "constructor",
    "__proto__",
    "2",
  ]);
});

test.each([
  ["runs/variants.v2.yaml", "variants.v2"],
  ["Mes données (1).yml", "Mes-donnees-1"],
  ["...yaml", "pipeline"],
  ["-x.yaml", "x"],
])("%s is named %s", async (file, name) => {
  expect((await loadPipeline(file, "jobs: { a: { run: x } }")).pipeline.name).toBe(name);
});

describe("a file saved on Windows", () => {
  const text = "jobs:\r\n  a:\r\n    run: |\r\n      echo é\r\n      echo b\r\n";
  const read = (content) => loadPipeline(join(folderWith({ "p.yaml": content }), "p.yaml"));

  test.each([
    ["CRLF", text],
    ["a byte-order mark", `\ufeff${text}`],
    ["UTF-16", utf16(text)],
  ])("with %s gives a clean script", async (_, content) => {
    expect((await read(content)).pipeline.jobs[0].run.text).toBe("echo é\necho b\n");
  });

  test("in a legacy encoding is refused at the byte", async () => {
    expect((await read(Buffer.from(text, "latin1"))).problems).toMatchObject([
      { message: "bytes that are not UTF-8 text", place: { line: 4, column: 12 } },
    ]);
  });
});

describe("a source with after", () => {
  const vars = `vars:
  part: { glob: "parts/*", after: split }
  block: { total: "\${all_part}", size: 2 }
jobs:
`;

  test("makes each job that names it, or what comes from it, need that job", async () => {
    const pipeline = await load(`${vars}
  by-each: { run: x, each: part }
  by-script: { run: 'echo \${#all_part[@]}' }
  by-key: { run: x, inputs: "\${all_part_stem}" }
  derived: { run: echo $block_size }
  explicit: { run: echo $part, needs: { job: split, when: always } }
  unrelated: { run: echo $partial }
  fetch: { run: echo $part }
  split: { run: "for part in a b; do touch $part; done", needs: fetch }
`);
    expect(needsOf(pipeline)).toEqual({
      "by-each": ["split"],
      "by-script": ["split"],
      "by-key": ["split"],
      derived: ["split"],
      explicit: ["split"],
      unrelated: [],
      fetch: [],
      split: ["fetch"],
    });
  });

  test("cannot be used by that job or one before it", async () => {
    expect(
      await problemsOf(
        `${vars}  fetch: { run: x, each: block }\n  split: { run: x, needs: fetch, outputs: "\${part}" }`,
      ),
    ).toEqual([
      '5:26 job "fetch" cannot use block: its values are found after "split", which needs this job',
      '6:43 job "split" cannot use part: its values are found after this job has run',
    ]);
  });
});

describe("limits", () => {
  test("a billion laughs are refused unexpanded", async () => {
    const levels = Array.from(
      { length: 9 },
      (_, i) => `a${i + 1}: &a${i + 1} [${Array(10).fill(`*a${i}`)}]\n`,
    );
    expect(await problemsOf(`a0: &a0 [lol]\n${levels.join("")}`)).toEqual([
      "7:38 with *a5, aliases repeat more than the limit of 2,000,000 values",
    ]);
  });

  test.each([
    ["#".repeat(10 * 2 ** 20 + 1), "cannot read p.yaml: a pipeline may be at most 10 MB"],
    [
      `vars: [${"a,".repeat(1_500_000)}]`,
      "1:1 the file has more than the limit of 1,500,000 values",
    ],
    [
      `jobs: ${"[".repeat(100_000)}`,
      "1:105 lists and mappings are nested deeper than the limit of 100",
    ],
    [
      `defaults: { run: ${"x".repeat(2 ** 20)} }\njobs: { ${Array.from({ length: 200 }, (_, i) => i)} }`,
      "1:1 defaults, repeated for 200 jobs, comes to more than the limit of 200 MB",
    ],
  ])("input past limit %# is refused", async (text, message) => {
    expect(await problemsOf(text)).toEqual([message]);
  });

  test("a chain deeper than the stack is sorted", () => {
    const jobs = Array.from({ length: 50_000 }, (_, i) => ({
      name: `j${i}`,
      needs: i ? [{ job: `j${i - 1}` }] : [],
    }));
    expect(new JobGraph(jobs.toReversed()).order.every((job, i) => job === jobs[i])).toBe(true);
  });

  test("a flood of problems is cut short", async () => {
    const problems = await problemsOf(
      `jobs: { a: { run: x, needs: [${Array.from({ length: 1200 }, (_, i) => i)}] } }`,
    );
    expect([problems.length, problems.at(-1)]).toEqual([1001, "p.yaml and 200 more problems"]);
  });
});

describe("a large file that has been submitted", () => {
  const text = `jobs: { a: { run: x } }\n#${"-".repeat(50_000)}\n`;

  /** The earlier pipeline has no jobs, which shows whether it was taken. */
  async function isReadAgain(changes, { now = text, vars = undefined } = {}) {
    const earlier = { ...(await load(text)), jobs: [], ...changes };
    const { pipeline } = await loadPipeline("p.yaml", now, { submitted: () => earlier, vars });
    return pipeline.jobs.length > 0;
  }

  test("is not read again", async () => {
    expect(await isReadAgain({})).toBe(false);
  });

  test.each([
    ["its text has changed", {}, { now: `${text}#` }],
    ["another release read it", { readBy: "0.0.1" }, {}],
    ["it had another name", { file: "q.yaml" }, {}],
    ["it was in another folder", { folder: "../lab" }, {}],
    ["a vars file is given", {}, { vars: "none.yaml" }],
  ])("is read again if %s", async (_, changes, options) => {
    expect(await isReadAgain(changes, options)).toBe(true);
  });

  test("is read again if it includes a file, which may have changed", async () => {
    const folder = folderWith({ "p.yaml": `include: b.yaml\n${text}`, "b.yaml": "vars: { x: 1 }" });
    const { pipeline } = await loadPipeline(join(folder, "p.yaml"));
    expect(pipeline).toMatchObject({ jobs: [{ name: "a" }] });
    expect(pipeline.readBy).toBeUndefined();
  });
});
