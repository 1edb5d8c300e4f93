import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseRecord, readLines, readSheet } from "../../../src/tasks/sheets/sheet.js";
import { folderWith, refusalOf, utf16 } from "../../pipeline/helpers.js";

const saved = (content) => join(folderWith({ "s.csv": content }), "s.csv");
const read = (content, options) => readSheet(saved(content), "s.csv", options);
const CLEAN = "sample_id,lane,note\n007,1.10,é\nB,0,\n";

test.each([
  ["nothing odd", CLEAN],
  ["tabs", CLEAN.replaceAll(",", "\t")],
  ["semicolons", CLEAN.replaceAll(",", ";")],
  ["a sep= line", `sep=;\n${CLEAN.replaceAll(",", ";")}`],
  ["a byte-order mark", `\ufeff${CLEAN}`],
  ["Excel's Unicode text", utf16(CLEAN.replaceAll(",", "\t").replaceAll("\n", "\r\n"))],
  ["big-endian UTF-16", utf16(CLEAN).swap16()],
  ["mixed line ends", "sample_id,lane,note\r\n007,1.10,é\nB,0,"],
  ["an old Mac's line ends", CLEAN.replaceAll("\n", "\r")],
  ["blank and # lines", '# by "A", "B\n\nsample_id,lane,note\n007,1.10,é\n  \n# C,1,x\nB,0,\n\n'],
  ["an old header in a comment", `#sample_id,lane,remark\n${CLEAN}`],
  ["a title", `Run 5\n${CLEAN}`],
  ["a title with commas above tabs", `Samples, run 5, May\n${CLEAN.replaceAll(",", "\t")}`],
  ["facts above the header", `Exported,2026-01-05\nBy,Ann\n${CLEAN}`],
  ["a title and a blank line", `Project,Apollo\n\n${CLEAN}`],
  [
    "padding",
    'Run 5,,,,\n"# one, two",,,,\n,,,,\nsample_id,lane,note,,\n007,1.10,é,,\nB,0,,,\n,,,,\n',
  ],
  ["spaces around cells", 'sample_id , lane , note\n 007, "1.10" ,\u00a0é\nB , 0 , \n'],
  ["quotes everywhere", '"sample_id","lane","note"\n"007","1.10","é"\n"B","0",""\n'],
  ["quotes and tabs", '"sample_id"\t"lane"\t"note"\n"007"\t"1.10"\t"é"\n"B"\t"0"\t""\n'],
  ["empty columns", ",sample_id,,lane,note\n,007,,1.10,é\n,B,,0,\n"],
  ["headers in any case", CLEAN.replace("sample_id,lane,note", "Sample ID,LANE,Noté:")],
  ["a # before the header", "#Sample-ID,lane,note\n#q2:types,a,b\n007,1.10,é\nB,0,\n"],
  [
    "Illumina's sections",
    `[Header],,\nDate,1/2/2026,\n[Reads]\n151\n151\n[Data],,\n${CLEAN}[Other]\nx\n`,
  ],
])("a sheet with %s gives the same table", async (_, content) => {
  expect(await read(content)).toMatchObject({
    columns: ["sample_id", "lane", "note"],
    rows: [
      ["007", "1.10", "é"],
      ["B", "0", ""],
    ],
  });
});

test.each([
  [
    "a;b\n1,5;2,5\n3,5;4,5\n",
    ["a", "b"],
    [
      ["1,5", "2,5"],
      ["3,5", "4,5"],
    ],
  ],
  ['a\tb\tc\nx,y\t\t"p\tq"\n', ["a", "b", "c"], [["x,y", "", "p\tq"]]],
  [
    'a,b\n5" disk,"x,y"\n"#1"," z "\n#N/A,x#y\n',
    ["a", "b"],
    [
      ['5" disk', "x,y"],
      ["#1", " z "],
      ["#N/A", "x#y"],
    ],
  ],
  ["Sample ID\nA\n\nB;C\n[D]\n", ["sample_id"], [["A"], ["B;C"], ["[D]"]]],
  ["My samples\n\nsample\nA\n", ["sample"], [["A"]]],
  [
    ",16S,Größe (µl),all reads\n0,a,b,c\n",
    ["column_1", "column_16s", "grosse_ul", "column_all_reads"],
    [["0", "a", "b", "c"]],
  ],
  [
    "rna,n\nmrna,1\ntotal,2\n",
    ["rna", "n"],
    [
      ["mrna", "1"],
      ["total", "2"],
    ],
  ],
  ["a,b\n", ["a", "b"], []],
  ['a,b\n\t# indented\n"1"\u00a0,x\n', ["a", "b"], [["1", "x"]]],
  ["a,b,a\n1,2,3\n", ["a_1", "b", "a_2"], [["1", "2", "3"]]],
  ["Sample ID,sample_id\n1,2\n", ["sample_id_1", "sample_id_2"], [["1", "2"]]],
  ["a,a,a_2\n1,2,3\n", ["a__1", "a__2", "a_2"], [["1", "2", "3"]]],
  ["all,all\n1,2\n", ["column_all_1", "column_all_2"], [["1", "2"]]],
])("%j has the columns %j", async (content, columns, rows) => {
  expect(await read(content)).toMatchObject({ columns, rows });
});

test("a row knows its line, after comments and cells of several lines", async () => {
  expect(await read('a,b\r\n# "x\r\n1,"p\r\n# q"\r\n\r\n2,r\r\n')).toMatchObject({
    columns: ["a", "b"],
    rows: [
      ["1", "p\n# q"],
      ["2", "r"],
    ],
    lines: [3, 6],
  });
});

test("any cells come back from a file that quotes them", async () => {
  const cell = fc.string({ unit: fc.constantFrom(...'a1é ,;\t"\n#\\$'), maxLength: 5 });
  const rows = fc.array(fc.tuple(cell, cell), { minLength: 1, maxLength: 5 });
  const property = fc.asyncProperty(
    rows,
    fc.constantFrom(",", "\t", ";"),
    async (cells, delimiter) => {
      const table = cells.map(([a, b], i) => [a, String(i), b]);
      const lines = table.map((row) =>
        row.map((text) => `"${text.replaceAll('"', '""')}"`).join(delimiter),
      );
      expect((await read([["a", "n", "b"].join(delimiter), ...lines].join("\n"))).rows).toEqual(
        table,
      );
    },
  );
  await fc.assert(property, { seed: 1, numRuns: 200 });
});

test("every ragged and repeated row is reported with its line", async () => {
  expect(await refusalOf(read("a,b\n1,x\n2\n3,x,y\n\n 1,x,\na,b\n"))).toEqual([
    "s.csv:3 this row has 1 cell, but the header on line 1 has 2",
    "s.csv:4 this row has 3 cells, but the header on line 1 has 2",
    "s.csv:6 this row repeats line 2",
    "s.csv:7 this row repeats the header on line 1",
  ]);
});

test.each([
  ["\n# only this\n", "s.csv is empty"],
  ["1,2\n3,4\n", "s.csv:1 this row is data, not a header"],
  ["a,b\n,(ng)\nx,1\n", "s.csv:2 this row looks like units, not data"],
  ["a,b,c\nx,p,1\nTotal,,1\n", "s.csv:3 this row looks like totals, not data"],
  ["```csv\na,b\n1,2\n3,4\n```\n", "s.csv:1 a Markdown fence is not a part of the sheet"],
  ["a|b\n1|2\n", 's.csv:1 cells are separated by "|"'],
  ["sample\nA\nB,x\nC\n", "s.csv:3 this row has 2 cells, but the header on line 1 has 1"],
  ['a,b\n1,x\n2,"y\n3,z\n', "s.csv:3 a cell starts with a quote and does not end with one"],
  ['a,b\n1,"y\n2,"z\n3,w\n', "s.csv:2 a cell starts with a quote and does not end with one"],
  [Buffer.from("a,b\n1,é\n", "latin1"), "s.csv:2:3 bytes that are not UTF-8 text"],
  [Buffer.from("a,b\n", "utf16le"), "s.csv:1:2 a NUL byte: this is not UTF-8 text"],
  [Buffer.from("d0cf11e0a1b11ae1", "hex"), "s.csv is an old .xls workbook, or has a password"],
  [`a\n${"\n".repeat(5_000_001)}`, "s.csv has more than the limit of 5,000,000 rows"],
])("bad sheet %# is refused", async (content, problem) => {
  expect(await refusalOf(read(content))).toEqual([problem]);
});

test("encoding: names a legacy encoding", async () => {
  expect(
    (await read(Buffer.from("a\n\x80é", "latin1"), { encoding: "windows-1252" })).rows,
  ).toEqual([["€é"]]);
  expect(
    (await read(Buffer.from("a\n\x93\xfa", "latin1"), { encoding: "shift_jis" })).rows,
  ).toEqual([["日"]]);
});

describe("a sheet with several data sections", () => {
  const text =
    "[Header]\nVersion,2\n[BCLConvert_Data]\nSample_ID,Index\nA,ACGT\n[Cloud_Data]\nSample_ID,Project\nA,p\n";

  test("gives the one that section: names", async () => {
    expect(await read(text, { section: "cloud_data" })).toMatchObject({
      columns: ["sample_id", "project"],
      rows: [["A", "p"]],
      lines: [8],
    });
  });

  test.each([
    [undefined, 's.csv has several sections with data: "BCLConvert_Data", "Cloud_Data"'],
    ["Clod_Data", 's.csv has no section named "Clod_Data"; did you mean "Cloud_Data"?'],
  ])("is refused with section: %s", async (section, problem) => {
    expect(await refusalOf(read(text, { section }))).toEqual([problem]);
  });
});

test("a file that cannot be read is named", async () => {
  const folder = folderWith({});
  expect(await refusalOf(readSheet(join(folder, "x"), "x"))).toEqual([
    "cannot read x: there is no such file",
  ]);
  expect(await refusalOf(readSheet(folder, "x"))).toEqual([
    "cannot read x: it is a folder, not a sheet",
  ]);
});

test("lines are kept as they are, less the empty ones and spaces at their ends", async () => {
  expect(await readLines(saved(utf16('a,"b\r\n\r\n \r\n # c d \r\n')), "f")).toEqual([
    'a,"b',
    " # c d",
  ]);
});

test("a --set list is one CSV record", async () => {
  expect(await parseRecord("a, b,010")).toEqual(["a", " b", "010"]);
  expect(await parseRecord('"a,b","c""d",e\nf')).toEqual(["a,b", 'c"d', "e\nf"]);
  expect(await refusalOf(parseRecord('a,"b'))).toEqual(['a quote is not closed in a,"b']);
});
