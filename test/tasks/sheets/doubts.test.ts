// Rows that may be no data are refused, and the nearest sound sheet passes in silence.
import { describe, expect, test } from "vitest";
import { outcome } from "./outcome.js";

const run = (text, keys = "", job = "each: id", script = "true") =>
  outcome({ s: text }, `sheet: s, ${keys}`, job, script);

describe("a failed formula", () => {
  const sheet = (cell) => `id,arm\nA,control\nB,${cell}\n`;

  test.each(["#REF!", "#N/A", "#DIV/0!", "#CALC!", "#NV", "#¿NOMBRE?", "#ЗНАЧ!", "Err:502"])(
    "%s is refused in a column that is used",
    async (cell) => {
      expect(await run(sheet(cell), "", "each: id", "echo $arm")).toEqual([
        `error s:3 arm is ${cell}, a formula that failed, and job "a" uses that column`,
        `mend or empty the cell; to leave such rows out, give the job except: { arm: "${cell}" }`,
      ]);
    },
  );

  test.each([
    ["in a list", sheet("#REF!"), "each: []", "echo ${all_arm[@]}"],
    ["in a filter", sheet("#REF!"), "each: id, only: { arm: control }", "true"],
    ["in the first column", "id,arm\nA,x\n#NV,y\n", "each: id", "true"],
  ])("is refused %s", async (_, text, job, script) => {
    expect((await run(text, "", job, script))[0]).toMatch(/^error s:3 \w+ is #\w+!?, a formula/);
  });

  test.each([
    ["in a column that no job uses", "#REF!", "each: id", "true", "a[A] a[B]"],
    ["in a row that is left out", "#REF!", "each: id, except: { id: B }", "echo $arm", "a[A]"],
    ["where except names it", "#N/A", 'each: id, except: { arm: "#N/A" }', "echo $arm", "a[A]"],
    ["if it is a colour", "#FF0000", "each: id", "echo $arm", "a[A] a[B]"],
  ])("passes %s", async (_, cell, job, script, tasks) => {
    expect(await run(sheet(cell), "", job, script)).toEqual([tasks]);
  });
});

describe("a row that starts with #", () => {
  test.each([
    ["batch,id\n1,A\n#2,B\n", "", 3],
    ["id\nA\n#2\n", "", 3],
    ['batch,id\n"1,5",A\n#2,B\n', "", 3],
    ["[Data]\nbatch,id\n1,A\n#2,B\n", "", 4],
    ["batch,id,n\n1,A,1\n#2,B,2\n", "range: B1:C", 3],
    ["#2,B\n1,A\n", "header: false", 1],
  ])("is refused in %j", async (text, keys, line) => {
    expect(await run(text, keys, "each: []")).toEqual([
      `error s:${line} this row starts with "#2", and may be data or a comment`,
      'to leave it out, put a space after the #; if it is data, write "#2", in quotes',
    ]);
  });

  test.each([
    ["batch,id\n1,A\n# 2,B\n", "a[A]"],
    ['batch,id\n1,A\n"#2",B\n', "a[A] a[B]"],
    ["batch,id\n1,A\n#later\n#to do,\n", "a[A]"],
    ["id\nA\n#more to come\n#----\n", "a[A]"],
    ["#id\tsite\n#q2:types\tcategorical\nA\tgut\n", "a[A]"],
  ])("passes in %j", async (text, tasks) => {
    expect(await run(text)).toEqual([tasks]);
  });

  test("names the columns of a file that is read with no header", async () => {
    expect(await run("#chrom\tend\nchr1\t9\n", "header: false", "each: column_1")).toEqual([
      "a[chr1]",
    ]);
  });
});

describe("a row of help", () => {
  const sheet = (help) => `id,file\n${help}\nr1,one.fq\nr2,two.fq\n`;

  test.each([
    "(Required) A name.,(Optional) The reads.",
    "mandatory,optional",
    "A name of your choice,The file that holds the reads",
  ])("%j is refused until range says where the data starts", async (help) => {
    expect(await run(sheet(help))).toEqual([
      "error s:2 this row looks like help for filling in the sheet",
      "to start the data below it, add header: 1, range: A3:B beside the file; if it is data, add range: A1:B",
    ]);
    expect(await run(sheet(help), "header: 1, range: A3:B")).toEqual(["a[r1] a[r2]"]);
    expect((await run(sheet(help), "range: A1:B"))[0]).toMatch(/^a\[.*\] a\[r1\] a\[r2\]$/);
  });

  test.each(["r0,the first run of the day", "r0,optional"])("%j is data", async (row) => {
    expect(await run(sheet(row))).toEqual([`a[${row.split(",")[0]}] a[r1] a[r2]`]);
  });
});

test.each([
  ['"id" "soil"\n"A" "dark clay"\n"B" "sand, fine"\n', "a[A] a[B]"],
  ['"id" "ph"\n"1" "A" 6.5\n"2" "B" NA\n', "a[A] a[B]"],
  ['"id"\n"1" "A"\n"2" "B"\n', "a[A] a[B]"],
  ['"id"\n"A B"\n', "a[A B]"],
])("quoted cells between spaces are read with no key: %j", async (text, tasks) => {
  expect(await run(text)).toEqual([tasks]);
});
