// A task whose parents come out the same is spared, and no other is.
import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { clean, submit } from "../model/api.js";
import { finished } from "./project.js";

/** A finished project, whose scripts note that they ran. */
async function noting(text, files = {}) {
  const p = await finished(`defaults: { setup: echo $FLOW_TASK >> ran }\n${text}`, files);
  p.write("ran", "");
  return {
    ...p,
    /** Submits, and gives the tasks whose scripts ran. All must then be up to date. */
    async ran(options = {}) {
      await p.finish(options);
      const ids = p.read("ran").split("\n").filter(Boolean).sort();
      p.write("ran", "");
      if (!options.until) expect(await p.wouldRun()).toEqual([]);
      return ids;
    },
  };
}

/** The file is too large for a stamp to have its hash. `salt` is a cause that flow cannot see. */
const TEMP = `
jobs:
  make:
    outputs: { o: big }
    temp: ["\${o}"]
    run: head -c 1100000 /dev/zero > "$o"; cat "$(echo sa)lt" >> "$o"
  read:
    inputs: { i: "\${make.o}" }
    outputs: { o: middle }
    temp: ["\${o}"]
    run: tail -c 1 "$i" > "$o"
  other: { outputs: { o: side }, temp: ["\${o}"], run: echo s > "$o" }
  last:
    inputs: { i: "\${read.o}", s: "\${other.o}" }
    outputs: { o: end }
    run: cat "$i" "$s" > "$o"
  # more
`;
const READER = `new: { inputs: { i: "\${make.o}" }, outputs: [n], run: 'tail -c 1 "$i" > n' }`;

test("a new reader of a deleted temp file reruns its maker, and no other task", async () => {
  const p = await noting(TEMP, { salt: "1" });
  const before = await p.task("read");
  p.edit("# more", READER);
  expect(await p.wouldRun()).toEqual([
    "make: temp file big is needed again",
    "read: if big changes",
    "last: if middle changes",
    "new: new",
  ]);
  expect(await p.ran()).toEqual(["make", "new"]);
  expect(await p.task("read")).toMatchObject({ state: "done", log: before.log });
  expect([p.read("n"), p.read("end"), p.has("big")]).toEqual(["1", "1s\n", false]);
  await clean(p.target);
  expect(await p.task("read")).toMatchObject({ state: "done", log: before.log });
  expect(existsSync(before.log)).toBe(true);
});

test("if the file comes out otherwise its readers run, with the other files that they need", async () => {
  const p = await noting(TEMP, { salt: "1" });
  p.write("salt", "2");
  p.edit("# more", READER);
  expect(await p.ran()).toEqual(["last", "make", "new", "other", "read"]);
  expect(p.read("end")).toBe("2s\n");
});

test("a queued task that might be spared runs if a later submit needs its file", async () => {
  const p = await noting(TEMP, { salt: "1" });
  p.edit("# more", `${READER}\n  # more`);
  await submit(p.target);
  p.edit("# more", READER.replace("new", "newer").replace("make", "read").replace(/\bn\b/g, "m"));
  expect(await p.ran()).toEqual(["make", "new", "newer", "read"]);
});

const MARKER = `
jobs:
  load:
    inputs: [data]
    outputs: [loaded]
    run: cp data "$(echo d)b"; touch loaded
  query: { needs: load, outputs: [answer], run: cp "$(echo d)b" answer }
`;

test("a marker file that is always the same spares nobody after a change", async () => {
  const p = await noting(MARKER, { data: "1" });
  p.write("data", "2");
  expect(await p.ran()).toEqual(["load", "query"]);
  expect(await p.ran({ from: ["load"] })).toEqual(["load", "query"]);
});

test("nor does a remake, if an input changes between its submit and its start", async () => {
  const p = await noting(MARKER, { data: "1" });
  p.remove("loaded");
  await submit(p.target, { until: ["load"] });
  p.write("data", "2");
  await p.drain();
  expect(await p.ran()).toEqual(["load", "query"]);
  expect(p.read("answer")).toBe("2");
});

test("a remake that leaves its children out does not outdate them", async () => {
  const p = await noting(MARKER, { data: "1" });
  p.remove("loaded");
  expect(await p.ran({ until: ["load"] })).toEqual(["load"]);
  expect(await p.wouldRun()).toEqual([]);
  await clean(p.target);
  expect(await p.wouldRun()).toEqual([]);
});

const COMPLETE = `
vars: { part: [x, y] }
jobs:
  split:
    inputs: [list]
    outputs: { parts: parts, big: big }
    complete-outputs: true
    run: |
      mkdir parts; head -c 1100000 /dev/zero > big
      while read -r name value; do echo "$value" > "parts/$name"; done < list
  one: { each: part, needs: split, inputs: ["parts/\${part}"], run: "true" }
  folder: { inputs: ["\${split.parts}"], run: "true" }
  large: { inputs: ["\${split.big}"], run: "true" }
  unnamed: { needs: split, run: "true" }
`;

test.each([
  ["only the order", "y 2\nx 1\n", []],
  ["one file", "x 1\ny 3\n", ["folder", "one[y]", "unnamed"]],
  ["a new file", "x 1\ny 2\nz 3\n", ["folder", "unnamed"]],
])("with complete-outputs only the files that a task names count: %s", async (_, list, others) => {
  for (const isInTwoSubmits of [false, true]) {
    const p = await noting(COMPLETE, { list: "x 1\ny 2\n" });
    const timeOfBig = () => statSync(join(p.workdir, "big"), { bigint: true }).mtimeNs;
    const before = timeOfBig();
    p.write("list", list);
    const first = isInTwoSubmits ? await p.ran({ until: ["split"] }) : [];
    expect([...first, ...(await p.ran())].sort()).toEqual([...others, "split"].sort());
    expect(timeOfBig()).toBe(before);
  }
});

test("a parent that fails first still spares its children once it is mended", async () => {
  const p = await noting(COMPLETE, { list: "x 1\ny 2\n" });
  p.edit("mkdir parts;", "exit 1; mkdir parts;");
  await p.finish();
  p.edit("exit 1;", ":;");
  expect(await p.ran()).toEqual(["split", "split"]);
});

test("what a link leads to may have changed, although the link has not", async () => {
  const p = await noting(
    `jobs:
      link: { inputs: [raw], outputs: [l], complete-outputs: true, run: ln -s raw l }
      read: { needs: link, run: "true" }`,
    { raw: "1" },
  );
  p.write("raw", "2");
  expect(await p.ran()).toEqual(["link", "read"]);
});

test("of a sheet that a parent writes, only a task's own rows count", async () => {
  const p = await noting(
    `vars: { found: { sheet: "\${list.table}" } }
jobs:
  list: { inputs: [rows], outputs: { table: t.csv }, complete-outputs: true, run: cp rows t.csv }
  work: { each: sample, run: echo $dose }
  sum: { needs: work, run: "true" }`,
    { rows: "sample,dose\nA,1\nB,1\n" },
  );
  p.write("rows", "sample,dose\nA,1\nB,2\nC,1\n");
  expect(await p.ran()).toEqual(["list", "sum", "work[B]", "work[C]"]);
  p.write("rows", "sample,dose\nC,1\nA,1\nB,2\n");
  expect(await p.ran()).toEqual(["list"]);
  // The attempt of `list` that the other rows saw is no longer kept.
  await clean(p.target);
  p.write("rows", "sample,dose\nC,1\nA,3\nB,2\n");
  expect(await p.ran()).toEqual(["list", "sum", "work[A]"]);
});

test("with complete-outputs, a file that only the script names counts too", async () => {
  const p = await noting(COMPLETE.replace('big}"], run: "true"', 'big}"], run: cat parts/y'), {
    list: "x 1\ny 2\n",
  });
  p.write("list", "x 1\ny 3\n");
  expect(await p.ran()).toContain("large");
});

test.each([
  ["a pattern", `inputs: ["t/*.fq"], run: 'cat "$(echo t)"/?.fq > qc'`, ""],
  ["a glob in the script", "run: cat t/*.fq > qc", ""],
  ["a folder in the script", "run: ls t | cut -c 1 > qc", ""],
  ["a glob variable", `run: 'cat "\${all_fq[@]}" > qc'`, 'fq: { glob: "t/*.fq", after: align },'],
])("a grandparent's temp files are made again for %s", async (_, keys, variable) => {
  const p = await noting(`
vars: { ${variable} sample: [a, b] }
jobs:
  trim: { each: sample, outputs: { o: "t/\${sample}.fq" }, temp: ["\${o}"], run: echo $sample > $o }
  align: { each: sample, inputs: ["\${trim.o}"], run: "true" }
  qc: { needs: align, outputs: [qc], ${keys} }
`);
  p.edit("[a, b]", "[a, b, c]");
  expect(await p.ran()).toEqual(["align[c]", "qc", "trim[a]", "trim[b]", "trim[c]"]);
  expect(p.read("qc")).toBe("a\nb\nc\n");
});

test("a task that lists a folder is not spared when a grandparent changes a file in it", async () => {
  const p = await noting(
    `jobs:
      a: { inputs: [raw], outputs: [d/a], run: cp raw d/a }
      b: { needs: a, outputs: [b], complete-outputs: true, run: touch b }
      c: { needs: b, inputs: [d], run: "true" }`,
    { raw: "1" },
  );
  p.write("raw", "2");
  expect(await p.ran()).toEqual(["a", "b", "c"]);
});

test("a task for one sample that names a folder wants only that sample's files in it", async () => {
  const p = await noting(`
vars: { s: [a, b] }
jobs:
  trim: { each: s, outputs: { o: "t/\${s}" }, temp: ["\${o}"], run: touch $o }
  align: { each: s, inputs: ["\${trim.o}"], run: "true" }
  list: { each: s, needs: align, run: ls t }
  write: { each: s, needs: align, run: mkdir -p t; true -o t }
`);
  expect(await p.ran({ from: ["write"] })).toEqual(["write[a]", "write[b]"]);
  expect(await p.ran({ from: ["list[a]"] })).toEqual(["list[a]", "trim[a]"]);
});

test("a spared task still knows the variable and the file that were gone when it was spared", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("GENOME", "hg19");
  const p = await noting(
    `jobs:
      a: { outputs: [x], complete-outputs: true, run: touch x }
      b: { needs: a, run: 'cat ref.fa; echo "\${GENOME:-}"' }`,
    { "ref.fa": "1" },
  );
  vi.stubEnv("GENOME", undefined);
  p.remove("ref.fa");
  expect(await p.ran({ from: ["a"] })).toEqual(["a"]);
  await clean(p.target);
  vi.stubEnv("GENOME", "hg38");
  expect(await p.wouldRun()).toEqual([expect.stringMatching(/^b: .*GENOME/)]);
  vi.stubEnv("GENOME", "hg19");
  p.write("ref.fa", "2");
  expect(await p.wouldRun()).toEqual([expect.stringMatching(/^b: .*ref.fa/)]);
});

test("a temp file stays while a lasting link reaches it through another temp folder", async () => {
  const p = await finished(`jobs:
    a: { outputs: [a.bam], temp: [a.bam], run: echo data > a.bam }
    b: { needs: a, outputs: [stage], temp: [stage], run: mkdir stage; ln -s ../a.bam stage/l }
    c: { needs: b, outputs: [final], run: ln -s stage final }`);
  expect(p.read("final/l")).toBe("data\n");
});

test.each([
  ["res", "x\nx\n"],
  ["res/a.bam", "x\n"],
])(
  "after deleting %s, a task with no outputs has its file beside its input",
  async (path, runs) => {
    const p = await finished(`jobs:
    align: { outputs: [res/a.bam], run: echo a > res/a.bam }
    index: { inputs: [res/a.bam], run: touch res/a.bam.bai; echo x >> runs }
    use: { needs: index, inputs: [res/a.bam], outputs: [out], run: cat res/a.bam.bai > out }`);
    p.remove(path);
    p.remove("out");
    await p.finish();
    expect([p.read("runs"), p.has("out"), await p.wouldRun()]).toEqual([runs, true, []]);
  },
);

test("a sheet that a job wrote is read again when it is accepted as edited", async () => {
  const p = await finished(`vars: { ok: { sheet: "\${qc.sheet}" } }
jobs:
  qc: { outputs: { sheet: pass.csv }, run: 'printf "sample,n\\nA,1\\nB,1\\n" > "$sheet"' }
  work: { each: sample, run: echo $n > $sample.txt }`);
  p.write("pass.csv", "sample,n\nA,2\n");
  expect(await p.finish({ accept: ["qc"] })).toEqual(["work[A]"]);
  expect([p.read("A.txt"), await p.wouldRun()]).toEqual(["2\n", []]);
});
