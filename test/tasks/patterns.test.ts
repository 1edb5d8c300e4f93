// One table of patterns, which the submit's TypeScript and the wrapper's bash must both give.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import {
  compilePattern,
  matcher,
  NameIndex,
  Part,
  PatternLister,
} from "../../src/tasks/patterns.js";
import { byId, expandText } from "./expanding.js";

const FILES = [
  ...["1", "2", "10", "22", "X"].map((name) => `chr/chr${name}.vcf`),
  ...["s1.fq", "s01.fq", "s02.fq", "s10.fq", "s1.fastq"].map((name) => `fq/${name}`),
  ...["top.py", "x/mid.py", "x/y/deep.py", "x-z/a.py", ".git/no.py", "x/.no.py"].map(
    (p) => `lib/${p}`,
  ),
  ...[
    "data (1)/a.fq",
    "data[1].txt",
    "a|b",
    "a | b",
    "a+b/c",
    "é.txt",
    "b\\c",
    "{x}",
    "two\nlines",
  ].map((path) => `odd/${path}`),
  "store/a/r.fq",
  "runs/S3/r.fq",
  "hidden/.rc",
  "hidden/.flow/x",
  "hidden/.flow-set-aside/x",
];
const LINKS = { "runs/S1": "../store/a", "runs/gone": "nowhere", "store/a/up": "../.." };

const CASES: [pattern: string, matches: string[]][] = [
  ["fq/*.fq", ["fq/s01.fq", "fq/s02.fq", "fq/s1.fq", "fq/s10.fq"]],
  ["fq/s?.fq", ["fq/s1.fq"]],
  ["fq/s[0-1][!1].fq", ["fq/s02.fq", "fq/s10.fq"]],
  ["chr/chr[[:upper:]].vcf", ["chr/chrX.vcf"]],
  ["fq/s[]1].fq", ["fq/s1.fq"]],
  ["fq/*.bam", []],
  ["none/*", []],
  ["fq/s1.fq/*", []],
  ["./fq/*.fastq", ["./fq/s1.fastq"]],
  ["chr/../fq/*.fastq", ["chr/../fq/s1.fastq"]],
  ["chr/chr{1..22}.vcf", ["chr/chr1.vcf", "chr/chr2.vcf", "chr/chr10.vcf", "chr/chr22.vcf"]],
  ["chr/chr{X,{2..10..8}}.vcf", ["chr/chrX.vcf", "chr/chr2.vcf", "chr/chr10.vcf"]],
  ["fq/s{01..10}.fq", ["fq/s01.fq", "fq/s02.fq", "fq/s10.fq"]],
  ["fq/{s1.*,*.fastq}", ["fq/s1.fastq", "fq/s1.fq"]],
  ["lib/**/*.py", ["lib/top.py", "lib/x-z/a.py", "lib/x/mid.py", "lib/x/y/deep.py"]],
  ["lib/*/*.py", ["lib/x-z/a.py", "lib/x/mid.py"]],
  ["lib/x/**", ["lib/x/mid.py", "lib/x/y", "lib/x/y/deep.py"]],
  ["lib/**/y/**/*.py", ["lib/x/y/deep.py"]],
  ["lib/**.py", ["lib/top.py"]],
  ["**/r.fq", ["runs/S1/r.fq", "runs/S3/r.fq", "store/a/r.fq"]],
  ["runs/*", ["runs/S1", "runs/S3", "runs/gone"]],
  ["runs/*/", ["runs/S1/", "runs/S3/"]],
  ["runs/*/r.fq", ["runs/S1/r.fq", "runs/S3/r.fq"]],
  ["hidden/*", []],
  ["hidden/.*", ["hidden/.rc"]],
  ["hidden/.*/x", []],
  ["odd/data (1)/*.fq", ["odd/data (1)/a.fq"]],
  ["odd/data[1].txt", ["odd/data[1].txt"]],
  ["odd/data\\[?\\].txt", ["odd/data[1].txt"]],
  ["odd/a*|*b", ["odd/a | b", "odd/a|b"]],
  ["odd/{a | b,a+b/c}", ["odd/a | b", "odd/a+b/c"]],
  ["odd/?.txt", ["odd/é.txt"]],
  ["odd/b\\\\*", ["odd/b\\c"]],
  ["odd/{x}*", ["odd/{x}"]],
  ["odd/**/two*", ["odd/two\nlines"]],
  ["odd/$(touch ran)*", []],
];

let folder: string;
let inBash: string[][];

beforeAll(() => {
  folder = mkdtempSync(join(tmpdir(), "flow-patterns-"));
  for (const path of FILES) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), "");
  }
  for (const [path, target] of Object.entries(LINKS)) symlinkSync(target, join(folder, path));
  const script = `for part in options files matches; do . "$0/$part.sh"; done
    for pattern; do match_pattern "$pattern"; printf '%s\\0' "\${run_matches[@]}" //; done`;
  const wrapper = join(import.meta.dirname, "../../src/wrapper");
  const patterns = CASES.map(([pattern]) => compilePattern(pattern));
  const bash = process.env.FLOW_TEST_BASH ?? "bash";
  const printed = execFileSync(bash, ["-c", script, wrapper, ...patterns], { cwd: folder });
  inBash = String(printed)
    .split("//\0")
    .map((list) => list.split("\0").slice(0, -1));
});
afterAll(() => rmSync(folder, { recursive: true }));

test.each(CASES.map((each, n) => [...each, n] as const))("%j", (pattern, matches, n) => {
  const compiled = compilePattern(pattern);
  expect(new PatternLister(folder).expand(compiled)).toEqual(matches);
  expect(inBash[n]).toEqual(matches);
  const known = [...new Set([...FILES, ...matches])];
  const plain = (path) => path.replace(/^\.\//, "");
  expect(new Set(known.filter(matcher(compiled)).map(plain))).toEqual(new Set(matches.map(plain)));
});

test("a matcher can take in what lies inside a match", () => {
  const paths = ["out", "out/a", "out/a/b.txt", "./out//b", "/out/a"];
  expect(paths.filter(matcher("out/*"))).toEqual(["out/a", "./out//b"]);
  expect(paths.filter(matcher("out/*", { inside: true }))).toEqual(paths.slice(1, 4));
});

test("braces past the limit are refused", () => {
  expect(() => compilePattern("{1..1000}{1..1000}{1..1000}")).toThrow("limit of 10,000 patterns");
});

test("the index of a large folder finds what a test of each name finds", () => {
  const names = Array.from({ length: 500 }, (_, n) => `run${n % 7}_S${n}_L${n % 3}.fq`);
  const index = new NameIndex(names);
  for (let n = 0; n < 60; n++) {
    for (const text of [`*_S${n}_*`, `run${n % 7}_S${n}*`, `*${n}_L1.fq`, `*[${n}]*`]) {
      const part = new Part(text);
      expect(index.matching(part).sort()).toEqual(
        names.filter((name) => part.matches(name)).sort(),
      );
    }
  }
});

describe("a glob", () => {
  async function rows(pattern, columns, paths, { vars = "", jobs = "" } = {}) {
    const text = `vars: { ${vars}f: { glob: "${pattern}" } }
jobs:
  look: { each: f, run: x }
${jobs}`;
    const tasks = await expandText(text, { files: Object.fromEntries(paths.map((p) => [p, ""])) });
    const describeRow = ({ scope }, task) =>
      columns.map((name) => scope.value(name)(task)).join(" ");
    return Object.values(byId(tasks, "look", describeRow));
  }

  test("is sorted, but a range keeps its order", async () => {
    const paths = ["c1", "c10", "c2"];
    expect(await rows("./c{2,10,1}", ["f"], paths)).toEqual(["c1", "c10", "c2"]);
    expect(await rows("c{1..22}", ["f"], paths)).toEqual(["c1", "c2", "c10"]);
  });

  test("takes a value as text, also between braces", async () => {
    const vars = 'v: "a,b", w: "{x}", ';
    const paths = ["a", "b", "a,b", "{x}"];
    expect(await rows("{${v},${w}}", ["f"], paths, { vars })).toEqual(["a,b", "{x}"]);
  });

  test.each([
    ["r/{s}_S*_{l}_R1.fq", ["r/WT_1_S1_L1_R1.fq", "r/KO_S2_L2_R1.fq"], ["KO L2", "WT_1 L1"]],
    ["{s}/{s}.{l}.{fq,fastq}", ["a/a.1.fq", "a/b.2.fq", "b/b.3.fastq"], ["a 1", "b 3"]],
    ["**/{s}/L?{l}", ["x/y/a/L01", "b/Lé2"], ["b 2", "a 1"]],
    ["*_*/{s}-{l}", ["a_b_c/x-y", "a_b/-y", "a_b/x/z-y"], ["x y"]],
  ])("%s captures columns", async (pattern, paths, expected) => {
    expect(await rows(pattern, ["s", "l"], paths)).toEqual(expected);
  });

  test.each([
    ["{s}_{l}.fq", "a_b_c.fq", "s=a, l=b_c\n  s=a_b, l=c"],
    ["*_{s}_*", "x_A_B_A_y", "s=A\n  s=A_B"],
    ["{s}{.fq,.R1.fq}", "a.R1.fq", "s=a\n  s=a.R1"],
  ])("%s refuses a path that can be split in two ways", async (pattern, path, both) => {
    const error = await rows(pattern, [], [path]).catch((thrown) => thrown);
    expect(error.problems).toMatchObject([
      { message: `${path} can be split in two ways`, hint: expect.stringContaining(both) },
    ]);
  });

  test.each([
    ["r/*.fq", "each: f_stem", "r/${f_stem}.t.fq", ["r/a.t.fq", "r/a.t.t.fq"]],
    ["r/*.fq", "needs: look", "r/all.fq", ["r/all.fq"]],
    ["**/*.fq", "each: f_stem", "out/${f_stem}", ["out/a/x.fq"]],
    ["r/{s}{.fq,_all.txt}", "each: s", "r/all_all.txt", ["r/all_all.txt"]],
  ])("%s leaves out the outputs of a job that uses it", async (pattern, key, output, old) => {
    const jobs = `  make: { ${key}, outputs: ["${output}"], run: x }`;
    expect(await rows(pattern, ["f"], ["r/a.fq", ...old], { jobs })).toEqual(["r/a.fq"]);
  });

  test("keeps a match that a job changes in place", async () => {
    const jobs = '  edit: { each: f, fresh: false, outputs: ["${f}"], run: x }';
    expect(await rows("r/*.fq", ["f"], ["r/a.fq"], { jobs })).toEqual(["r/a.fq"]);
  });
});
