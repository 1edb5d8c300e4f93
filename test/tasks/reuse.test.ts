// Includes, templates, the vars file and ${pipeline_dir}, from the files on disk to the tasks.
import { cpSync, realpathSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadPipeline } from "../../src/pipeline/load.js";
import { headline, InputError } from "../../src/system/errors.js";
import { expand } from "../../src/tasks/expand.js";
import { SourceReader } from "../../src/tasks/file-cache.js";
import { applySet } from "../../src/tasks/sources.js";
import { folderWith, plain } from "../pipeline/helpers.js";
import { byId } from "./expanding.js";

async function expandIn(folder, { file = "p.yaml", workdir = ".", vars = "", set = {} } = {}) {
  const options = { workdir: join(folder, workdir), vars: vars ? join(folder, vars) : undefined };
  const earlier = await loadPipeline(join(folder, file), undefined, options);
  if (!earlier.pipeline) throw new InputError(earlier.problems);
  const reader = new SourceReader(options.workdir, () => ({}), false);
  const context = { reader, salt: "salt", ended: new Map(), defaults: {} };
  const tasks = await expand(await applySet(earlier.pipeline, set), {
    ...context,
    earlier,
    checkOutputsIn: options.workdir,
  });
  return { ...tasks, reader };
}

const expandFiles = (files, options) => expandIn(folderWith(files), options);

async function errorsOf(files, options) {
  const folder = folderWith(files);
  const error = await expandIn(folder, options).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(InputError);
  return error.problems.map((problem) => headline(problem).replaceAll(`${folder}/`, ""));
}

const fingerprints = (tasks) =>
  Object.assign(
    {},
    ...tasks.jobs.map(({ name }) =>
      byId(tasks, name, ({ fingerprint }, task) => [fingerprint.recipe, fingerprint.values(task)]),
    ),
  );
const variable = (tasks, name) => tasks.jobs[0].scope.value(name)(0);

describe("include", () => {
  test("each file's defaults, variables and jobs win in the stated order", async () => {
    const tasks = await expandFiles({
      "p.yaml": `include: lib/a.yaml
vars: { ref: mine }
defaults: { env: { A: main, B: main }, resources: { account: lab, cpus: 1 } }
jobs:
  align: { env: { C: main }, resources: { memory: 2G } }
  own: { needs: align, run: own }
`,
      "lib/a.yaml": `name: ignored
vars: { ref: theirs, k: 3 }
defaults: { env: { B: lib }, resources: { cpus: 4 } }
jobs:
  align: { run: align $ref $k, env: { C: lib, D: lib }, resources: { memory: 1G, time: 1m } }
`,
    });
    const [align, own] = tasks.jobs;
    expect(tasks.pipeline.name).toBe("p");
    expect([variable(tasks, "ref"), variable(tasks, "k")]).toEqual(["mine", "3"]);
    expect(plain(align.job.env).join(" ")).toBe("A,main B,lib C,main D,lib");
    expect(align.request(0).resources).toEqual({
      account: "lab",
      cpus: 4,
      memoryMb: 2048,
      seconds: 60,
    });
    expect(plain(own.job.env).join(" ")).toBe("A,main B,main");
    expect([align.folder, own.folder]).toEqual(["lib", "."]);
  });

  test("a file that two others include is taken once", async () => {
    const tasks = await expandFiles({
      "p.yaml": "include: [a/a.yaml, b.yaml]",
      "a/a.yaml": "include: ../common.yaml\nvars: { x: a }\njobs: { j: { run: changed $x } }",
      "b.yaml": "include: ./common.yaml",
      "common.yaml": "vars: { x: common }\njobs: { j: { run: old } }",
    });
    expect([tasks.jobs[0].job.run.text, variable(tasks, "x")]).toEqual(["changed $x", "a"]);
    expect(tasks.pipeline.files.map(({ path }) => path)).toEqual([
      "a/a.yaml",
      "common.yaml",
      "b.yaml",
    ]);
  });

  test("moving jobs into an include or a template changes no fingerprint or seed", async () => {
    const head = `vars: { t: [{ a: 1, b: 2, n: 1 }], seed: { random: "\${n}" } }
defaults: { env: { E: "\${a}" } }
`;
    const one = 'each: [a, seed], outputs: { o: "${seed}" }, run: x $o';
    const two = 'each: [b, seed], inputs: ["${one.o}", "${pipeline_dir}/f"], run: y $a';
    const whole = await expandFiles({ "p.yaml": `${head}jobs: { one: {${one}}, two: {${two}} }` });
    const split = await expandFiles({
      "p.yaml": `${head}include: lib/l.yaml\njobs: { one: { extends: t } }`,
      "lib/l.yaml": `templates: { t: {${one}} }\njobs: { two: {${two}} }`,
    });
    expect(fingerprints(split)).toEqual(fingerprints(whole));
  });

  test("the stored pipeline needs none of its files, and still points into them", async () => {
    const folder = folderWith({
      "p.yaml": "include: l.yaml\njobs: { make: { run: x } }",
      "l.yaml": 'vars: { n: { required: n } }\njobs:\n  j: { each: n, limit: "${n}", run: x }',
      "v.yaml": "n: { lines: n.txt }",
      "n.txt": "1\n2\n",
    });
    const { pipeline, reader } = await expandIn(folder, { vars: "v.yaml" });
    const [stored, readings] = JSON.parse(JSON.stringify([pipeline, reader.used]));
    for (const file of ["p.yaml", "l.yaml", "v.yaml", "n.txt"]) rmSync(join(folder, file));
    const again = () => {
      const reader = new SourceReader(folder, () => readings, true);
      return expand(stored, { reader, salt: "", ended: new Map(), defaults: {} });
    };
    expect((await again()).byName.get("j").count).toBe(2);
    Object.values(readings)[0][0][1][0] = "many";
    await expect(again()).rejects.toThrow("l.yaml:3:24 limit must be a whole number");
  });

  const JOB = "jobs: { j: { run: x } }";
  test.each([
    [
      { "p.yaml": "include: [gone.yaml]\njobs: { j: { needs: k, extends: t, each: v }, k2: {} }" },
      ["p.yaml:1:11 cannot read gone.yaml: there is no such file"],
    ],
    [
      { "p.yaml": "include: a.yaml", "a.yaml": `${JOB}\ninclude: d/../p.yaml`, "d/x": "" },
      ["a.yaml:2:10 a cycle of includes: p.yaml -> a.yaml -> p.yaml"],
    ],
    [
      { "p.yaml": "include: [a.yaml, b.yaml]", "a.yaml": JOB, "b.yaml": JOB },
      ['p.yaml:1:19 b.yaml and a.yaml:1 both define the job "j"'],
    ],
    [
      {
        "p.yaml": `include: [a.yaml, b.yaml]\nvars: { settled: 0 }\n${JOB}`,
        "a.yaml": "vars: { settled: 1, x: 1 }",
        "b.yaml": "vars: { settled: 2, x: 2 }",
      },
      ['p.yaml:1:19 b.yaml and a.yaml:1 both define the variable "x"'],
    ],
    [
      {
        "p.yaml": "include: a.yaml\njobs: { own: { run: x, each: nope } }",
        "a.yaml": "jobs:\n  j: { run: x, needs: onw }\n  k: { rnu: x }\n  l: { run: x, each: no }",
      },
      [
        'p.yaml:2:30 no variable named "nope"',
        'a.yaml:2:23 no job named "onw"; did you mean "own"?',
        'a.yaml:3:8 unknown key "rnu" in job "k"; did you mean "run"?',
        'a.yaml:4:22 no variable named "no"',
      ],
    ],
    [
      { "p.yaml": "include: a.yaml", "a.yaml": Buffer.from("# caf\xe9", "latin1") },
      ["a.yaml:1:6 bytes that are not UTF-8 text"],
    ],
    [{ "p.yaml": 'include: "${x}.yaml"' }, ["p.yaml:1:10 include takes no variables and no ~"]],
    [
      { "p.yaml": "include: a.yaml", "a.yaml": "vars: { x: 1 }" },
      ['p.yaml:1:1 neither this file nor those that it includes have any "jobs"'],
    ],
    [
      {
        "p.yaml": "include: d/a.yaml\njobs: { j: { run: x, fresh: true, outputs: d } }",
        "d/a.yaml": "x-a: 1",
      },
      ["p.yaml:2:44 the output d of j holds the included file d/a.yaml"],
    ],
  ])("a mistake is reported once, in its own file: %#", async (files, errors) => {
    expect(await errorsOf(files)).toEqual(errors);
  });

  test("includes have limits", async () => {
    const chain = (length) => ({
      "p.yaml": `include: 1.yaml\n${JOB}`,
      ...Object.fromEntries(
        Array.from({ length }, (_, n) => [
          `${n + 1}.yaml`,
          n + 1 < length ? `include: ${n + 2}.yaml` : "x-end: 1",
        ]),
      ),
    });
    expect((await expandFiles(chain(10))).pipeline.files).toHaveLength(10);
    expect(await errorsOf(chain(11))).toEqual([
      "10.yaml:1:10 includes are nested deeper than the limit of 10",
    ]);
    const names = Array.from({ length: 101 }, (_, n) => `${n}.yaml`);
    const many = Object.fromEntries(names.map((name) => [name, "x-a: 1"]));
    expect(await errorsOf({ ...many, "p.yaml": `include: [${names}]\n${JOB}` })).toEqual([
      expect.stringContaining("more files are included than the limit of 100"),
    ]);
  });
});

describe("templates", () => {
  test("a job extends a template or a job, and x- keys hold anchors", async () => {
    const tasks = await expandFiles({
      "p.yaml": `x-big: &big { memory: 8G }
defaults: { resources: { cpus: 1, time: 1m }, retry: 1 }
templates:
  base: { setup: load, needs: first, resources: { cpus: 2 } }
  big: { extends: base, resources: *big, retry: null }
jobs:
  first: { extends: big, run: one }
  second: { extends: first, setup: null }
`,
    });
    const [first, second] = tasks.jobs;
    expect(tasks.order.map(({ name }) => name)).toEqual(["first", "second"]);
    expect(second.request(0).resources).toEqual({ cpus: 2, memoryMb: 8192, seconds: 60 });
    expect(plain(first.job)).toMatchObject({ setup: { text: "load" }, needs: [] });
    expect(plain(second.job)).toMatchObject({ run: { text: "one" }, needs: [{ job: "first" }] });
    expect([second.job.setup, second.job.retry]).toEqual([undefined, undefined]);
  });

  const chain = Array.from({ length: 21 }, (_, n) => `t${n + 1}: { extends: t${n} }`);
  test.each([
    ["jobs: { j: { extends: bsae } }\ntemplates: { base: }", 'named "bsae"; did you mean "base"?'],
    ["jobs: { a: { extends: b }, b: { extends: a } }", "a cycle of extends: a -> b -> a"],
    ["jobs: { a: { run: x } }\ntemplates: { a: }", '"a" is both a template and a job'],
    ["jobs: { a: { run: x } }\ndefaults: { extends: a }", "defaults cannot have extends"],
    ["jobs: { a: { extends: [t] } }", "extends must be the name of one template or job"],
    ["jobs: { a: { run: x, needs: t } }\ntemplates: { t: }", 'no job named "t"'],
    ["jobs: { a: { extends: t } }\ntemplates: { t: { rn: x } }", '"rn" in template "t"'],
    [`jobs: { t0: { run: x }, ${chain} }`, "nested deeper than the limit of 20"],
    [`jobs: { ${chain.toReversed()}, t0: { run: x } }`, "nested deeper than the limit of 20"],
  ])("a mistake is refused: %#", async (text, message) => {
    expect(await errorsOf({ "p.yaml": text })).toEqual([expect.stringContaining(message)]);
  });
});

describe("the vars file", () => {
  const PIPELINE = `vars:
  ref: { required: the reference FASTA }
  index: "\${ref}.fai"
  chrom: [a]
jobs: { j: { each: chrom, run: x $ref $index } }
`;
  const run = (vars, set = {}) =>
    expandFiles({ "p.yaml": PIPELINE, "v.yaml": vars }, { vars: "v.yaml", set });

  test("replaces entries with any kind of source, and --set wins", async () => {
    const tasks = await run("ref: 010\nchrom: { from: 1, to: 3 }");
    expect([variable(tasks, "index"), tasks.jobs[0].count]).toEqual(["010.fai", 3]);
    expect(variable(await run("x-r: &r a\nref: *r", { ref: "b" }), "ref")).toBe("b");
    expect(variable(await run("# nothing yet\n", { ref: "b" }), "ref")).toBe("b");
  });

  test.each([
    ["", 'p.yaml:2:3 "ref" needs a value: the reference FASTA'],
    ["ref:", 'p.yaml:2:3 "ref" needs a value: the reference FASTA'],
    [
      "ref: a\ncrhom: b",
      `v.yaml:2:1 the pipeline's "vars" has no entry "crhom"; did you mean "chrom"?`,
    ],
    ["ref: a\nconstructor: b", `v.yaml:2:1 the pipeline's "vars" has no entry "constructor"`],
    ["vars:\n  ref: a", 'v.yaml:1:1 a vars file has no "vars:" line'],
    ["ref=a", "v.yaml:1:1 a vars file must be a mapping from names to values"],
    ['ref: "${nope}"', 'v.yaml:1:6 no variable named "nope" (known: chrom)'],
    ["ref: { lines: x, after: k }", 'v.yaml:1:25 no job named "k"'],
  ])("%j is refused", async (vars, error) => {
    const files = { "p.yaml": PIPELINE, "v.yaml": vars };
    expect(await errorsOf(files, { vars: "v.yaml" })).toEqual([error]);
  });

  test("must exist, and is safe from fresh", async () => {
    expect(await errorsOf({ "p.yaml": PIPELINE }, { vars: "v.yaml" })).toEqual([
      "cannot read v.yaml: there is no such file",
    ]);
    const files = { "p.yaml": "jobs: { j: { run: x, fresh: true, outputs: c } }", "c/v.yaml": "" };
    expect((await errorsOf(files, { vars: "c/v.yaml" }))[0]).toContain("holds the vars file c/v");
  });
});

describe("${pipeline_dir}", () => {
  const LAB = {
    "lab/p.yaml": `include: "lib [1]/l.yaml"
vars: { ref: "\${pipeline_dir}/ref.fa" }
jobs: { j: { inputs: "\${pipeline_dir}/in", env: { D: "\${pipeline_dir}" }, run: x $ref } }`,
    "lab/lib [1]/l.yaml": `vars: { model: { glob: "\${pipeline_dir}/*.model" } }
jobs: { k: { each: model, run: x } }`,
    "lab/lib [1]/a.model": "",
    "project/x": "",
  };
  const WHERE = { file: "lab/p.yaml", workdir: "project" };

  test("is the folder of the file that it is written in", async () => {
    const folder = realpathSync(folderWith(LAB));
    const tasks = await expandIn(folder, WHERE);
    const [k, j] = tasks.jobs;
    expect([k.taskIndex.value(0, 0), k.folder]).toEqual([
      "../lab/lib [1]/a.model",
      "../lab/lib [1]",
    ]);
    expect([j.scope.value("ref")(0), j.inputs(0), j.exported]).toEqual([
      "../lab/ref.fa",
      ["../lab/in"],
      ["ref"],
    ]);
    expect(j.scope.text(j.job.env[0][1])(0)).toBe(join(folder, "lab"));

    const copy = folderWith({});
    cpSync(folder, copy, { recursive: true });
    expect(fingerprints(await expandIn(copy, WHERE))).toEqual(fingerprints(tasks));
  });

  test("is right when the work directory is reached through a link", async () => {
    const folder = realpathSync(folderWith({ ...LAB, "home/x": "" }));
    symlinkSync("../project", join(folder, "home/link"));
    const tasks = await expandIn(folder, { ...WHERE, workdir: "home/link" });
    expect(tasks.jobs[1].inputs(0)).toEqual([join(folder, "lab/in")]);
    expect(tasks.jobs[0].count).toBe(1);
  });

  test.each(["pipeline_dir: own", "t: { sheet: t.csv }"])("gives way to %s", async (source) => {
    const tasks = await expandFiles({
      "p.yaml": `vars: { v: "\${pipeline_dir}/v", ${source} }
jobs: { j: { inputs: ["\${pipeline_dir}/in", "\${v}"], run: x } }`,
      "t.csv": "a,pipeline_dir\n1,own\n",
    });
    expect(tasks.jobs[0].inputs(0)).toEqual(["own/in", "own/v"]);
  });
});
