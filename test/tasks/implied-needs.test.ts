// The paths that a task names, and the needs that they and its inputs imply.
import { describe, expect, test } from "vitest";
import { queued } from "../model/queued.js";
import { expandText, waitsIn } from "./expanding.js";

describe("the paths that a task names", () => {
  async function named(run, kind = "namedPaths") {
    const tasks = await expandText(`vars: { rows: [{ s: A, fq: raw/a.fq }, { s: B, fq: "b*" }] }
jobs:
  j:
    each: s
    inputs: { bam: "bam/\${s}.bam" }
    env: { DIR: "d/\${s}" }
    run: ${JSON.stringify(run)}`);
    const paths = tasks.byName.get("j")[kind];
    return [...paths.shared, ...paths.of(1)];
  }
  const inScript = async (run, kind) =>
    (await named(run, kind))
      .filter(({ via }) => via === "run")
      .map(({ path }) => path)
      .sort();

  test.each([
    ['cat ref.fa ./x/../y "$fq" < in.txt > out.txt', ["b*", "in.txt", "ref.fa", "y"]],
    ["./tool.sh --config=cfg.yaml -v I=in.bam", ["I=in.bam", "cfg.yaml", "in.bam", "tool.sh"]],
    ['x "$bam" "$bam.bai" "$DIR/f" "out/${s}.txt"', ["bam/B.bam.bai", "d/B/f", "out/B.txt"]],
    [
      'x "${bam%.bam}.bai" "${bam##*/}" "${bam%%.*}" "$(pwd)/q"',
      ["B.bam", "bam/B", "bam/B.bai", "q"],
    ],
    ['for n in "${all_s[@]}"; do x "t/$n"; done; for m in $(y); do x "u/$m"; done', ["t/B"]],
    ["x a.fq,b.fq", ["a.fq", "a.fq,b.fq", "b.fq"]],
    ["x r{1,2}.fq", ["r1.fq", "r2.fq"]],
    ['cd "w/$s" && x f ../g /h', ["/h", "w/B", "w/B/f", "w/g"]],
    ['cd "$TMPDIR"; x f /h "$FLOW_PIPELINE_DIR/p.py"', ["/h", "p.py"]],
    ["(cd sub; x a); x b", ["b", "sub", "sub/a"]],
    ['top=res; x "$top/f"', ["res", "res/f"]],
    ['s=$(date); a=$a/x; x "$s.txt" "$a" "${fq/a/b}" ~/f https://h/f', []],
    ['echo "see plot.R" # old.sh\nx <<END\nnotes.txt\nEND', []],
  ])("%j", async (run, paths) => {
    expect(await inScript(run, "namedPaths")).toEqual(paths);
  });

  test("say how flow knew of them", async () => {
    expect(await named('bash run.sh --log "$fq"')).toEqual([
      { path: "run.sh", via: "run", command: "bash" },
      { path: "B", via: "$s" },
      { path: "b*", via: "$fq" },
      { path: "d/B", via: "$DIR" },
      { path: "b*", via: "run", command: "bash", option: "--log" },
    ]);
  });

  test("leave apart what the script writes, and its globs", async () => {
    const run = 'cd w; cat "$fq"/*.{a,b} "q*" >> "logs/$s"';
    expect(await inScript(run, "writtenPaths")).toEqual(["w/logs/B"]);
    expect(await inScript(run, "scriptGlobs")).toEqual(["w/b\\*/*.a | w/b\\*/*.b"]);
  });
});

const MAKERS = `vars:
  rows: [{ s: A, control: C }, { s: B, control: C }, { s: C, control: C }]
  ref: db/genome.fa
jobs:
`;
const withMakers = (jobs) => `${MAKERS}  ${jobs.join("\n  ")}
  align: { each: s, outputs: { bam: "bam/\${s}.bam" }, run: x }
  index: { outputs: [db], run: x }
`;
const ALL = ["align[A]", "align[B]", "align[C]"];

const problemsOf = (text) =>
  expandText(text).then(
    () => [],
    ({ problems }) => problems.flatMap(({ message, hint }) => [message, ...hint.split("\n")]),
  );

test.each([
  ['inputs: ["bam/${s}.bam"]', ["align[A]"]],
  ['inputs: ["./bam//${control}.bam", db/sa]', ["align[C]", "index"]],
  ['inputs: { optional: "bam/${s}.bam" }', ["align[A]"]],
  ['inputs: ["bam/*.bam"]', ALL],
  ['inputs: ["**/{A,B}.bam"]', ["align[A]", "align[B]", "index"]],
  ['inputs: ["*/${s}.*"]', ["align[A]", "index"]],
  ['inputs: ["db/*.bwt", "bam/*/x"]', ["index"]],
  ['inputs: [bam, "bam/*.bai"]', []],
  ['inputs: ["${align.bam}", "bam/${control}.bam"]', ["align[A]", "align[C]"]],
  ['needs: align, inputs: ["bam/${s}.bam"]', ["align[A]"]],
  ['setup: x "$ref"', ["index"]],
  ['setup: cd bam; x "$s.bam"', ["align[A]"]],
  ["setup: cat bam/*", ALL],
  ['setup: x "$ref", ignore: [db]', []],
  ["setup: echo made bam/A.bam", []],
  [
    'needs: { job: align, when: always }, inputs: ["bam/${control}.bam"]',
    ["align[A]?", "align[C]?"],
  ],
])("a task with %s waits for %j", async (keys, waits) => {
  const tasks = await expandText(withMakers([`j: { each: s, run: x, ${keys} }`]));
  expect(waitsIn(tasks)["j[A]"]).toEqual(waits);
  expect(tasks.warnings).toEqual([]);
  for (const job of tasks.jobs) {
    expect(job.parents.filter((parent) => parent.offset >= job.offset)).toEqual([]);
  }
});

test("a loop over an all_ list names a file for each value", async () => {
  const run = 'for s in "${all_s[@]}"; do cat "bam/$s.bam"; done';
  expect(waitsIn(await expandText(withMakers([`j: { run: '${run}' }`]))).j).toEqual(ALL);
});

test("an output beside another job's output is found through the reference", async () => {
  const tasks = await expandText(
    withMakers([
      'j: { each: s, inputs: ["${align.bam}.bai"], run: x }',
      'bai: { each: s, needs: align, outputs: ["bam/${s}.bam.bai"], run: x }',
    ]),
  );
  expect(waitsIn(tasks)["j[B]"]).toEqual(["align[B]", "bai[B]"]);
});

test("a failure that a written need tolerates further up stays tolerated", async () => {
  const tasks = await expandText(
    withMakers([
      "qc: { needs: { job: align, when: always }, run: x }",
      'j: { needs: qc, inputs: ["bam/*", db], run: x }',
    ]),
  );
  expect(waitsIn(tasks).j).toEqual([...ALL.map((id) => `${id}?`), "index", "qc"]);
});

test("tasks with one pattern share one dependency, and a written need hides it", async () => {
  const tasks = await expandText(`vars: { i: { from: 1, to: 100 } }
jobs:
  a: { each: i, outputs: ["a/\${i}"], run: x }
  b: { each: i, inputs: ["a/*"], run: x }
  c: { each: i, needs: { job: a, all: true }, inputs: ["a/*"], run: x }`);
  const [b, c] = [tasks.byName.get("b"), tasks.byName.get("c")];
  expect(b.dependencies(7)[0]).toBe(b.dependencies(8)[0]);
  expect(b.dependencies(7)).toMatchObject([{ implied: true, shared: true, minDone: 100 }]);
  expect(c.dependencies(7).map(({ implied }) => implied)).toEqual([undefined]);
});

describe("within one job", () => {
  const chain = (rows) => `vars: { rows: [${rows}] }
jobs:
  j: { each: s, inputs: ["\${from}.out"], outputs: ["\${s}.out"], run: x }`;

  test("a task waits for an earlier row", async () => {
    const tasks = await expandText(
      chain("{ s: a, from: z }, { s: b, from: a }, { s: c, from: b }"),
    );
    expect(waitsIn(tasks)).toEqual({ "j[a]": [], "j[b]": ["j[a]"], "j[c]": ["j[b]"] });
    expect([...tasks.byName.get("j").serialPosition]).toEqual([0, 1, 2]);
  });

  test("a task waits for a later row, and the other jobs keep the order of rows", async () => {
    const p = await queued(`vars:
  rows: [{ s: c, from: b }, { s: a, from: "" }, { s: d, from: c }, { s: b, from: a }]
jobs:
  start: { outputs: [.out], run: touch .out }
  j: { each: s, outputs: { o: "\${s}.out" }, run: '{ cat "$from.out"; printf $s; } > "$o"' }
  own: { each: s, inputs: { o: "\${j.o}" }, run: 'echo "$s=$(< "$o")" >> seen' }
  all: { inputs: { os: "\${j.o}" }, run: 'echo "\${os[@]}" "\${os_s[@]}" > all' }`);
    await p.drain();
    expect(p.read("seen").trim().split("\n").sort()).toEqual(["a=a", "b=ab", "c=abc", "d=abcd"]);
    expect(p.read("all")).toBe("c.out a.out d.out b.out c a d b\n");
  });

  test("a cycle is an error", async () => {
    expect((await problemsOf(chain("{ s: a, from: b }, { s: b, from: a }")))[0]).toBe(
      "a cycle of needs: j[a] -> j[b] -> j[a]",
    );
  });
});

describe("a cycle", () => {
  const pipeline = (a, b) => `jobs:
  a: { outputs: [a.txt], ${a} }
  b: { outputs: [b.txt, results], ${b} }`;

  test("is an error that shows the files", async () => {
    expect(
      await problemsOf(pipeline("inputs: [b.txt], run: x", 'inputs: ["a.*"], run: x')),
    ).toEqual([
      "a cycle of needs: b -> a -> b",
      "  b reads a.txt, an output of a",
      "  a reads b.txt, an output of b",
      'If "b" is not to wait for that file, give it: ignore: ["a.txt"]',
    ]);
  });

  test.each([
    ["inputs: [b.txt], run: x", "needs: a, run: x", "a cycle of needs: a -> b -> a"],
    ["run: cat b.txt", "run: cat a.txt", "a cycle of needs: b -> a -> b"],
  ])("of %s and %s is an error", async (a, b, message) => {
    expect((await problemsOf(pipeline(a, b)))[0]).toBe(message);
  });

  test.each([
    ["run: x --next b.txt", "needs: a, run: x"],
    ["run: rm -f b.txt", "inputs: [a.txt], run: x"],
    ["run: tool results", "run: cat a.txt"],
    ["run: cat *.txt", "run: cat a.txt"],
    ['inputs: ["*/conf"], run: x', "needs: a, run: x"],
    ["inputs: [b.txt], ignore: [b.txt], run: x", "needs: a, run: x"],
    ["inputs: [b.txt], run: x", "needs: a, fresh: false, run: x"],
  ])("is not made of %s before %s", async (a, b) => {
    expect(waitsIn(await expandText(pipeline(a, b)))).toEqual({ a: [], b: ["a"] });
  });
});

test("a job that may read a deferred job's outputs is deferred with it", async () => {
  const text = `vars: { part: { glob: "parts/*", after: split } }
jobs:
  join: { inputs: ["done/*.txt"], outputs: [all.txt], run: x }
  last: { run: cat all.txt }
  other: { inputs: [done/x.log], run: x notes.txt }
  split: { run: x }
  index: { outputs: [db], run: x }
  work: { each: part_name, inputs: [db/sa], outputs: ["done/\${part_name}.txt"], run: x }`;
  const before = await expandText(text);
  expect(before.deferred.map(({ name, after }) => `${name} ${after}`)).toEqual([
    "work split",
    "join split",
    "last split",
  ]);
  expect(before.jobGraph.parents("work").sort()).toEqual(["index", "split"]);
  const files = { "parts/a": "", "parts/b": "" };
  expect(waitsIn(await expandText(text, { files, ended: ["split"] }))).toMatchObject({
    "work[a]": ["index", "split"],
    join: ["work[a]", "work[b]"],
    last: ["join"],
    other: [],
  });
});

test("a run follows implied needs, and $FLOW_UPSTREAM lists only the written ones", async () => {
  const p = await queued(`vars: { s: [a, b] }
jobs:
  table: { needs: first, run: 'cat n/* > all; cut -f1 "$FLOW_UPSTREAM" >> all' }
  count: { each: s, outputs: ["n/\${s}"], run: 'echo "$s" > "n/$s"' }
  first: { run: "true" }`);
  await p.drain();
  expect(p.read("all")).toBe("a\nb\nid\nfirst\n");
});
