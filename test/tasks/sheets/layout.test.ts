// Tables as other programs write them, and the keys that say how to read them.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { SourceReader } from "../../../src/tasks/file-cache.js";
import { readSheet } from "../../../src/tasks/sheets/sheet.js";
import { folderWith, load, problemsOf, refusalOf } from "../../pipeline/helpers.js";
import { outcome, outcomeOf } from "./outcome.js";

const read = (content, options) => readSheet(join(folderWith({ s: content }), "s"), "s", options);
const run = (content, keys, job, script?) =>
  outcome({ s: content }, `sheet: s, ${keys}`, job, script);
const SET_KEYS = "if that is wrong, set header, delimiter or range beside the file";

test.each([
  ['id|n\nA|1\n"B c"|2\n', { delimiter: "|" }],
  ["sep=,\nid:n\nA:1\nB c:2\n", { delimiter: ":" }],
  ['id n\nA 1\n"B c" 2\n', { delimiter: " " }],
  ['  id \t n\n   A   1 \n\n"B c"\t2', { delimiter: "whitespace" }],
  ['# made "today\n# by us\nid n\nA 1\n"B c" 2\n', { delimiter: "whitespace" }],
  ['#id n\nA 1\n"B c" 2\n', { delimiter: "whitespace" }],
  ['# id n\nA 1\n"B c" 2\n', { delimiter: "whitespace", header: 1 }],
  ['a,b,c\n"open,e,f\ng,h,i\nj,k,l\nid;n\nA;1\nB c;2\n', { header: 5 }],
  [`${"##meta\n".repeat(60)}#id\tn\nA\t1\nB c\t2\n`, { header: 61 }],
  ["[Data]\nfirst,note\nid,n\nA,1\nB c,2\n[Other]\nx,y\n", { header: 3 }],
  ["x,y,z\n,id,n,note\nq,A,1\n# r,Z,9\n,B c,2,s\nTotal,,3\n", { range: "B2:C5" }],
  ["x,y,z\nid,n,note\nA,1,p\nB c,2,q\n", { range: "$a$2:$b" }],
  ["x,y,z\nid,n,note\nA,1,p\nB c,2,q\n", { range: "A:B", header: 2 }],
])("%j is read with %j", async (content, options) => {
  expect(await read(content, options)).toMatchObject({
    columns: ["id", "n"],
    rows: [
      ["A", "1"],
      ["B c", "2"],
    ],
  });
});

test("whitespace keeps what is in quotes", async () => {
  const { rows } = await read('a b c\n"x\t ""y""" "" #z\n', { delimiter: "whitespace" });
  expect(rows).toEqual([['x\t "y"', "", "#z"]]);
});

test("header: false numbers every column, empty ones too, and keeps the first row", async () => {
  expect(await read("# note\n1,,x\n2,,y\n", { header: false })).toMatchObject({
    columns: ["column_1", "column_2", "column_3"],
    lines: [2, 3],
  });
});

test("a header that is named may be all numbers", async () => {
  expect((await read("2020,2021\n1,2\n", { header: 1 })).columns).toEqual([
    "column_2020",
    "column_2021",
  ]);
});

test.each([
  ["a\n\nb\n", { header: 2 }, "s has no cells in row 2, which header names"],
  ["a\nb\n", { header: 9 }, "s has no cells in row 9, which header names"],
  ["a\nb\n", { range: "C1:D2" }, "s has no cells in the range C1:D2"],
  ["a\nb\n", { range: "Tubes" }, "s is not a workbook, so it has no Excel table named Tubes"],
  ["1,2\n3\n", { header: false }, "s:2 this row has 1 cell, but line 1 has 2"],
])("%j is refused with %j", async (content, options, problem) => {
  expect(await refusalOf(read(content, options))).toEqual([problem]);
});

test.each([
  ["delimiter: comma", 'delimiter must be one character, tab or whitespace, not "comma"'],
  ["header: true", 'header must be a row number or false, not "true"'],
  ["header: 0", 'header must be a row number or false, not "0"'],
  ["range: F9:A1", 'range must be cells or the name of an Excel table, not "F9:A1"'],
  ["range: A5:B9, header: 10", "row 10 is below the range A5:B9"],
  ["sep: x", 'unknown key "sep" in s; did you mean "delimiter"?'],
])("%s is an error", async (keys, message) => {
  const problems = await problemsOf(`vars:\n  s: { sheet: s, ${keys} }\njobs: { a: { run: x } }`);
  expect(problems.map((problem) => problem.replace(/^2:\d+ /, ""))).toEqual([message]);
});

describe("a name that is no column shows the header and the key to try", () => {
  test.each([
    ["plot soil\nP1 clay\nP2 sand\n", "plot", 1, "plot soil", "delimiter: whitespace"],
    ["plot:soil\nP1:clay\nP2:sand\n", "plot", 1, "plot:soil", 'delimiter: ":"'],
    ["from,Ann\nplot,soil\nP1,clay\nP2,sand\n", "plot", 1, "from,Ann", "header: 2"],
    ["\nfam,P1\nfam,P2\n", "column_2", 2, "fam,P1", "header: false"],
    ["f P1 0 0\nf P2 0 0\n", "column_2", 1, "f P1 0 0", "delimiter: whitespace, header: false"],
  ])("in %j", async (content, name, line, header, keys) => {
    expect((await run(content, "", `each: ${name}`)).slice(1)).toEqual([
      `line ${line} of s was taken as the header: "${header}"`,
      `${SET_KEYS}: try ${keys}`,
    ]);
    expect(await run(content, keys, `each: ${name}`)).toEqual(["a[P1] a[P2]"]);
  });

  test("unless it is a slip of a name that exists", async () => {
    expect(await run("plot\nP1\n", "", "each: polt")).toEqual([
      'error p.yaml:4:14 no variable named "polt"; did you mean "plot"?',
    ]);
  });
});

test("the first ragged row shows the header", async () => {
  expect((await run("a;b\n1;2\n3\n4\n", "", "each: a")).filter((l) => !/^it ends/.test(l))).toEqual(
    [
      "error s:3 this row has 1 cell, but the header on line 1 has 2",
      'line 1 of s was taken as the header: "a;b"',
      SET_KEYS,
      "error s:4 this row has 1 cell, but the header on line 1 has 2",
    ],
  );
});

test("a first row of data that happens to give column_2 is refused", async () => {
  expect(await run("A,2\nB,3\n", "", "each: column_2")).toEqual([
    'error p.yaml:4:14 column_2 is the column whose header is "2", and that row would get no task',
    'line 1 of s was taken as the header: "A,2"',
    `${SET_KEYS}: try header: false`,
    "if it is right, add header: 1",
  ]);
  expect(await run("A,2\nB,3\n", "header: 1", "each: column_2")).toEqual(["a[3]"]);
});

describe("row names, as R writes them", () => {
  const each = "each: [column_1, dose]";

  test("are read when they count from 1", async () => {
    const text = '"dose" "arm"\n"1" 5 "low dose"\n"2" 9 "high"\n';
    expect(await run(text, "delimiter: whitespace", each)).toEqual(["a[1,5] a[2,9]"]);
  });

  test.each(["dose\tn\nx\t5\t1\ny\t9\t1\n", "dose,n\n1,5,1\n2,9,1\n"])(
    "need header otherwise, since %j may lack a name or have decimal commas",
    async (text) => {
      expect((await run(text, "", each)).slice(0, 2)).toEqual([
        'error s:1 every row has 3 cells, but this header has 2: "dose", "n"',
        "if each row starts with its name, as R writes it, add header: 1 beside the file: the names are then column_1",
      ]);
      expect(await run(text, "header: 1", "each: dose")).toEqual(["a[5] a[9]"]);
    },
  );
});

describe("a repeated column name", () => {
  const text = "assay\tcomment[label]\tcomment[label]\nr1\tp\tq\nr2\tp\ts\n";
  const error = (place) => [
    `error p.yaml:${place} "comment_label" is the name of 2 columns in s, line 1`,
    "write comment_label_1 or comment_label_2; they are numbered from the left",
  ];

  test("does no harm while it is not used, and its columns are numbered", async () => {
    expect(await run(text, "", "each: assay")).toEqual(["a[r1] a[r2]"]);
    expect(await run(text, "", "each: comment_label_2")).toEqual(["a[q] a[s]"]);
  });

  test("is an error in a key, in a script and in a join", async () => {
    expect(await run(text, "", "each: comment_label")).toEqual(error("4:14"));
    expect(await run(text, "", "each: assay", "echo $comment_label")).toEqual(error("4:26"));
    expect(await run(text, "", "each: assay", "echo $all_comment_label")).toEqual(error("4:26"));
    const joined = "vars:\n  comment_label: [p]\n  t: { sheet: s, join: comment_label }\n";
    expect(await outcomeOf(`${joined}jobs: { a: { run: x } }`, { s: text })).toEqual(error("3:3"));
  });

  test("may be a script's own variable", async () => {
    const script = "comment_label=1; echo $comment_label";
    expect(await run(text, "", "each: assay", script)).toEqual(["a[r1] a[r2]"]);
  });
});

test("the file cache keeps the key that 0.1.0 stored, and tells layouts apart", async () => {
  const stored = { '["sheet","s","s",null,null,null]': [["old", ["1"]]] };
  const reader = new SourceReader(folderWith({ s: "a\nb\n" }), () => stored, true);
  const columns = async (keys) => {
    const { sources } = await load(`vars: { s: { sheet: s, ${keys} } }\njobs: { a: { run: x } }`);
    return reader.read(sources[0], "s", undefined);
  };
  expect(await columns("")).toEqual([["old", ["1"]]]);
  expect(await columns("header: false")).toEqual([["column_1", ["a", "b"]]]);
  expect(await columns("header: 1, delimiter: tab")).toEqual([["a", ["b"]]]);
});
