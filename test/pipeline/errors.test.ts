import fc from "fast-check";
import { expect, test } from "vitest";
import { JobGraph } from "../../src/pipeline/job-graph.js";
import { loadPipeline } from "../../src/pipeline/load.js";
import { problemsOf } from "./helpers.js";

const MISTAKES = `nmae: x
vars:
  ref: genome.fa
  reads: { shet: a.csv }
jobs:
  align:
    run: echo a: b
    resources: { mem: 4G, time: 90 }
  merge:
    needs: [algin, call]
    outputs: [\${sample}.bam]
    run: x
  call:
    needs: merge
    run: x
`;

test("all mistakes are reported in one pass, in the file's order", async () => {
  expect(await problemsOf(MISTAKES)).toEqual([
    '1:1 unknown key "nmae" in the file; did you mean "name"?',
    '4:12 unknown key "shet" in reads; did you mean "sheet"?',
    '7:16 YAML reads ": " in a value as the start of a mapping',
    '8:18 unknown key "mem" in resources; did you mean "memory"?',
    '8:33 time "90" needs a unit, such as 90s, 90m or 90h',
    '10:13 no job named "algin"; did you mean "align"?',
    "11:15 inside [ ] or { }, a value with ${…} needs quotes",
    "14:12 a cycle of needs: call -> merge -> call",
  ]);
});

test("what is sound is kept for later checks", async () => {
  const { pipeline, hasErrors } = await loadPipeline("p.yaml", MISTAKES);
  expect(hasErrors).toBe(true);
  expect(pipeline.sources.map(({ name }) => name)).toEqual(["ref"]);
  expect(new JobGraph(pipeline.jobs).order.map(({ name }) => name)).toEqual([
    "align",
    "call",
    "merge",
  ]);
});

test.each([
  ["\trun: x", 1, "indent with spaces"],
  [
    "    run: echo a: b",
    16,
    "write the script below a |, where nothing needs quoting:\nrun: |\n  echo a: b",
  ],
  [
    "    run: [ -f x ] && y",
    10,
    "write the script below a |, where nothing needs quoting:\nrun: |\n  [ -f x ] && y",
  ],
  ["    outputs: [a, ${x}.txt]", 18, 'write "${x}.txt"'],
  ["    fail: Error: it's bad", 16, "put the value in quotes: fail: 'Error: it''s bad'"],
  ['    pass: "a\\.b"', 13, "put the value in single quotes, where a backslash is itself"],
  ["    inputs: *.txt", 13, 'put a value that starts with * in quotes: "*.txt"'],
  ["    run: ! grep x log", 10, "put the value in quotes"],
  ["    run: &> log make", 10, "put the value in quotes"],
  ['    run: echo "a #b"', 18, 'write the script below "run: |", which keeps it as it is'],
  ['    run: "echo', 10, 'end it with ", and indent any further lines that it takes'],
  ["    each: [a, b", 11, "end it with ], and indent any further lines that it takes"],
  ["    each: Sample ID", 11, "write sample_id"],
  ["    each: a, b", 11, "write [a, b]"],
  [
    "    run:\u00a0x",
    5,
    "column 9 holds a no-break or wide space, as pasted text may; type ordinary spaces",
  ],
  ["    needs: b c", 12, "write several as a list: [b, c]"],
  ["    threads: 4", 5, "it belongs under resources: resources: { cpus: 4 }"],
  ["    resources: {cpus:4}", 17, "put a space after the colon: cpus: 4"],
])("%j gets a hint that says how to write it", async (source, column, hint) => {
  const { problems } = await loadPipeline(
    "p.yaml",
    `defaults: { run: x }\njobs:\n  a:\n${source}\n  b:\n`,
  );
  expect(problems).toMatchObject([
    { severity: "error", place: { file: "p.yaml", line: 4, column, source }, hint },
  ]);
});

test.each([
  ["Ref: a", '2:3 "Ref" cannot be a name here'],
  ["all_x: a", '2:3 "all_x" cannot be a name here'],
  ["x: [{ Cfg: a }]", '2:9 "Cfg" cannot be a name here'],
  ["x: [a, { b: 1 }]", "2:10 x mixes single values and rows of a table"],
  [
    "x: {}",
    "2:6 x must be a mapping with one of sheet, glob, lines, from, total, random and required",
  ],
  ["x: { sheet: a, glob: b }", '2:18 "glob" does not go with "sheet"'],
  ["x: { random: 3, after: a }", '2:19 "after" does not go with "random"'],
  ["x: { from: 1 }", '2:3 x has no "to"'],
  ["x: { from: 1, to: ten }", '2:21 to must be a number, not "ten"'],
  ["x: { from: 0, to: 0.5, step: 0.0 }", '2:32 step must be a number other than 0, not "0.0"'],
  ["x: { total: 9, size: 0 }", '2:24 size must be a whole number above 0, not "0"'],
  ["x: { glob: p, after: splt }", '2:24 no job named "splt"; did you mean "split"?'],
  ["x: { lines: f, encoding: ansi }", '2:28 unknown encoding "ansi"'],
  ['x: "a\\0"', "2:6 a value cannot hold a NUL character"],
  ["x: ${a", '2:6 "${a" has no closing }; write $$ for a dollar sign'],
  ["x: ${{ a }}", '2:6 "${{ a }" must be written "${a}"'],
  ["x: “a”", "2:6 U+201C is a curly quote, and is part of the value"],
  ["x: 1..9", "2:6 1..9 is one value here, not a range"],
])("the variable %j is pointed out", async (line, problem) => {
  expect(await problemsOf(`vars:\n  ${line}\njobs:\n  split: { run: x }`)).toEqual([problem]);
});

test.each([
  ["run: y", '5:5 "run" is given twice'],
  ["depends_on: b", '5:5 unknown key "depends_on" in job "a"; did you mean "needs"?'],
  ["needs: a", "5:12 a cycle of needs: a -> a"],
  ["needs: { when: always }", '5:5 needs has no "job"'],
  ["needs: { job: b, when: done }", '5:28 when must be "always", not "done"'],
  [
    "needs: { job: b, at-least: 101% }",
    '5:32 at-least must be a count above 0 or a share such as 90%, not "101%"',
  ],
  ["needs: { job: b, at-least: 1, when: always }", "5:32 at-least does not go with when: always"],
  ["each: [x, x]", '5:15 each names "x" twice'],
  ["each: all_x", "5:11 each cannot take all_x, which is an array"],
  ["serial: x", '5:13 serial must be a variable of each, and job "a" has no "x" there'],
  ["env: { A-B: 1 }", '5:12 "A-B" cannot be a name here'],
  ["limit: 0", '5:12 limit must be a whole number above 0, not "0"'],
  [
    "pack: many",
    '5:11 pack must be a whole number above 0, or a mapping such as { tasks: 512, parallel: 64 }, not "many"',
  ],
  [
    "retry: { times: 1, time: 2h }",
    '5:30 time must be a factor from 1 to 999, such as 1.5, not "2h"',
  ],
  ["fail: [ok, (a]", '5:16 "(a" is not a POSIX extended pattern'],
  ["pass: a\\d+", "5:11 POSIX extended patterns have no \\d"],
  ['fail: ""', "5:11 an empty pattern matches every line"],
  ["sge: [-l h=a]", '5:11 "-l h=a" is passed as one argument, space and all'],
  ["setup:\n      a\n      b", '7:7 YAML joins this line to the one above: "a b"'],
])("the job key %j is pointed out", async (line, problem) => {
  expect(await problemsOf(`jobs:\n  b: { run: x }\n  a:\n    run: x\n    ${line}\n`)).toEqual([
    problem,
  ]);
});

test.each([
  ["# nothing\n", "1:1 the file is empty"],
  ["sample,lane\n", '1:1 this is not a pipeline: it has no "jobs"'],
  ["```yaml\njobs:\n```", "1:1 a Markdown fence is not YAML"],
  ["name: x\n", '1:1 the file has no "jobs"'],
  ["jobs: { a: }", '1:9 job "a" has no "run"'],
  ["jobs: { a/b: { run: x } }", '1:9 "a/b" cannot be a name here'],
  ["jobs: { a: { run: x } }\n---\njobs: {}", "2:1 a second YAML document starts here"],
  [
    "defualts: { run: x }\njobs: { a: }",
    '1:1 unknown key "defualts" in the file; did you mean "defaults"?',
  ],
  ["defaults: { run: x, needs: c }\njobs: { a: , b: }", '1:28 no job named "c"'],
  [
    "name: ../x\njobs: { a: { run: x } }",
    '1:7 name must be up to 100 letters, digits, _, . and -, starting with a letter, a digit or _, not "../x"',
  ],
])("the file %j has one problem", async (text, problem) => {
  expect(await problemsOf(text)).toEqual([problem]);
});

test("a pattern is checked without being run", async () => {
  expect(await problemsOf("jobs: { a: { run: x, pass: ['$(exit 2)', '`exit`', '(b'] } }")).toEqual([
    '1:52 "(b" is not a POSIX extended pattern',
  ]);
});

test("however a file is mangled, its problems have places in it and its jobs can be sorted", async () => {
  const pieces = [
    ..."\n\t :-[]{}\"'#&*!|>,?",
    "",
    "${",
    "<<: ",
    "null",
    "&a ",
    "*a",
    "\n    ",
    "after: ",
    "only: ",
  ];
  const edit = fc.tuple(fc.nat(MISTAKES.length), fc.nat(6), fc.constantFrom(...pieces));
  const property = fc.asyncProperty(fc.array(edit, { maxLength: 4 }), async (edits) => {
    const text = edits.reduce(
      (old, [at, cut, piece]) => old.slice(0, at) + piece + old.slice(at + cut),
      MISTAKES,
    );
    const { pipeline, problems } = await loadPipeline("p.yaml", text);
    for (const { place } of problems) expect(place.source).toBe(text.split("\n")[place.line - 1]);
    if (pipeline) expect(new JobGraph(pipeline.jobs).order).toHaveLength(pipeline.jobs.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
