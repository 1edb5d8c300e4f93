import { join } from "node:path";
import { unzipSync, zipSync } from "fflate";
import { describe, expect, test } from "vitest";
import { readSheet } from "../../../src/tasks/sheets/sheet.js";
import { folderWith, refusalOf } from "../../pipeline/helpers.js";
import { outcome } from "./outcome.js";

const read = (bytes, options) =>
  readSheet(join(folderWith({ "s.xlsx": bytes }), "s.xlsx"), "s.xlsx", options);
const text = (value, place = "") =>
  `<c ${place && `r="${place}"`} t="inlineStr"><is><t>${value}</t></is></c>`;
const rows = (...cells) =>
  `<sheetData>${cells.map((row) => `<row>${row}</row>`).join("")}</sheetData>`;

/** Styles 1 to 3 are the format 0000, a date and a time, and 4 and 5 are rare. A worksheet named Lists is hidden. */
function workbook(worksheets, properties = "", more = {}) {
  const names = Object.keys(worksheets);
  const link = (id, type) =>
    `<Relationship Id="${id}" Type="http://example.org/${type}" Target="${id}.xml"/>`;
  const sheets = names.map(
    (name) => `<sheet name="${name}" r:id="${name}" ${name === "Lists" ? 'state="hidden"' : ""}/>`,
  );
  const parts = {
    "_rels/workbook.xml.rels": `<Relationships>${names.map((name) => link(name, "worksheet")).join("")}${link("strings", "sharedStrings")}${link("styles", "styles")}</Relationships>`,
    "workbook.xml": `<workbook><workbookPr ${properties}/><sheets>${sheets.join("")}</sheets></workbook>`,
    "strings.xml":
      "<sst><si><r><t>a &amp; </t></r><r><t>b_x005F_x0041_</t></r><rPh><t>reading</t></rPh></si></sst>",
    "styles.xml": `<styleSheet><numFmts><numFmt numFmtId="164" formatCode="0000"/></numFmts>
      <cellStyleXfs><xf numFmtId="9"/></cellStyleXfs>
      <cellXfs><xf numFmtId="0"/><xf numFmtId="164"/><xf numFmtId="14"/><xf numFmtId="21"/><xf numFmtId="55"/><xf numFmtId="37"/></cellXfs></styleSheet>`,
    ...Object.fromEntries(
      names.map((name) => [`${name}.xml`, `<worksheet>${worksheets[name]}</worksheet>`]),
    ),
    ...more,
  };
  return zipSync(
    Object.fromEntries(
      Object.entries(parts).map(([name, xml]) => [`xl/${name}`, Buffer.from(xml)]),
    ),
  );
}

test.each([
  ['<c t="s"><v>0</v></c>', "a & b_x0041_"],
  ['<c s="1"><v>36</v></c>', "0036"],
  ["<c><v>1.1000000000000001</v></c>", "1.1"],
  ["<c><v>123456789012345</v></c>", "123456789012345"],
  ['<c s="2"><v>46027</v></c>', "2026-01-05"],
  ['<c s="3"><v>6.25E-2</v></c>', "1:30:00"],
  ['<c t="b"><v>1</v></c>', "TRUE"],
  ['<c t="b"><v>true</v></c>', "TRUE"],
  ['<c s="4"><v>45000</v></c>', "2023-03-15"],
  ['<c s="4"><v>0.5</v></c>', "12:00:00"],
  ['<c s="5"><v>-1200</v></c>', "(1,200)"],
  ['<c t="d" s="2"><v>2023-03-15T00:00:00</v></c>', "2023-03-15"],
  ['<c t="d"><v>2023-03-15T08:30:00Z</v></c>', "2023-03-15 08:30:00"],
  ['<c t="str"><v>a_x002d_b</v></c>', "a-b"],
  ['<c t="str"><f>A1&amp;"x"</f><v>ax</v></c>', "ax"],
  ['<c t="e"><f>NA()</f><v>#N/A</v></c>', "#N/A"],
])("the cell %s is the text that Excel shows, %s", async (cell, shown) => {
  expect((await read(workbook({ One: rows(text("a"), cell) }))).rows).toEqual([[shown]]);
});

test("an old Mac's workbook counts days from 1904", async () => {
  const bytes = workbook({ One: rows(text("a"), '<c s="2"><v>1</v></c>') }, 'date1904="1"');
  expect((await read(bytes)).rows).toEqual([["1904-01-02"]]);
});

test("a title is passed over, a missing cell is empty, and a merged cell belongs to each of its rows", async () => {
  const cells = rows(
    text("Run 5"),
    "",
    text("Sample") + text("Lane") + text("Note"),
    text("A") + text("1") + text("x"),
    text("2", "B5"),
  );
  const merges = '<mergeCells><mergeCell ref="A1:C1"/><mergeCell ref="A4:A5"/></mergeCells>';
  expect(await read(workbook({ One: cells + merges }))).toMatchObject({
    columns: ["sample", "lane", "note"],
    rows: [
      ["A", "1", "x"],
      ["A", "2", ""],
    ],
    lines: [4, 5],
  });
});

test("section: picks a worksheet, and is needed when several visible ones have cells", async () => {
  const [One, Two] = [rows(text("a"), text("1")), rows(text("b"), text("2"))];
  expect((await read(workbook({ Empty: rows(), Lists: One, Two }))).columns).toEqual(["b"]);
  expect((await read(workbook({ One, Two }), { section: "two" })).columns).toEqual(["b"]);
  expect(await refusalOf(read(workbook({ One, Two })))).toEqual([
    's.xlsx has several worksheets with data: "One", "Two"',
  ]);
});

test.each([
  [
    workbook({ One: rows(text("a"), "<c><f>1+1</f><v/></c>") }),
    "s.xlsx:2 the formula in column 1 has never been calculated",
  ],
  [
    workbook({ One: rows(...Array(2000).fill(text("a", "XFD1"))) }),
    "s.xlsx has more than the limit of 30,000,000 cells",
  ],
  [workbook({ One: rows() }).subarray(0, 200), "s.xlsx is a damaged .xlsx file: invalid zip data"],
  [
    zipSync({ "content.xml": Buffer.from("<a/>") }),
    "s.xlsx is a zip file, but not an .xlsx workbook",
  ],
])("bad workbook %# is refused", async (bytes, problem) => {
  expect(await refusalOf(read(bytes))).toEqual([problem]);
});

describe("a worksheet with notes around an Excel table", () => {
  const line = (...values) => values.map((value) => text(value)).join("");
  const cells = [
    line("Sent by the clinic", "", "in May"),
    line("Tube", "Organ", "Mass"),
    line("T1", "heart", "3"),
    line("T2", "skin", "4"),
  ];
  const withTable = (One, attributes) =>
    workbook({ One, Lists: rows(text("x")) }, "", {
      "_rels/One.xml.rels":
        '<Relationships><Relationship Id="t" Type="http://example.org/table" Target="../xl/t.xml"/></Relationships>',
      "t.xml": `<table name="Table1" displayName="Tubes" ${attributes}/>`,
    });
  const order = withTable(rows(...cells), 'ref="A2:C4"');
  const run = (bytes, keys) => outcome({ "s.xlsx": bytes }, `sheet: s.xlsx, ${keys}`, "each: tube");

  test("shows the row that was taken as the header, and names the table", async () => {
    expect(await run(order, "")).toEqual([
      'error p.yaml:4:14 no variable named "tube" (known: sent_by_the_clinic, column_2, in_may)',
      'row 1 of s.xlsx was taken as the header: "Sent by the clinic |  | in May"',
      "if that is wrong, set header or range beside the file: try range: Tubes",
    ]);
  });

  test.each(["range: tubes", "range: Tubes, section: One", "range: A2:C4", "header: 2"])(
    "is read with %s",
    async (keys) => expect(await run(order, keys)).toEqual(["a[T1] a[T2]"]),
  );

  test("refuses a row below the table, until range takes it or leaves it out", async () => {
    const bytes = withTable(
      rows(...cells.slice(1), line("Sum", "", "7")),
      'ref="A1:C4" totalsRowCount="1"',
    );
    expect(await run(bytes, "")).toEqual([
      "error s.xlsx:4 this row is below the Excel table Tubes",
      "to leave it out, add range: Tubes beside the file; if it is data, extend the table, or add range: A1:C",
    ]);
    expect(await run(bytes, "range: A1:C")).toEqual(["a[T1] a[T2] a[Sum]"]);
    expect(await run(bytes, "range: Tubes")).toEqual(["a[T1] a[T2]"]);
  });

  test("numbers the columns of a table that has no header row", async () => {
    const bytes = withTable(rows(...cells), 'ref="B3:C4" headerRowCount="0"');
    expect(await read(bytes, { range: "Tubes" })).toMatchObject({
      columns: ["column_1", "column_2"],
      lines: [3, 4],
    });
  });

  test("ignores a # and an uncalculated formula outside the range", async () => {
    const One = rows(line("", "a"), `${line("#7", "1")}<c><f>1+1</f></c>`);
    expect((await read(workbook({ One }), { range: "B1:B2" })).rows).toEqual([["1"]]);
  });

  test("refuses a name that no table has", async () => {
    expect(await refusalOf(read(order, { range: "Tube" }))).toEqual([
      's.xlsx has no Excel table named "Tube"; did you mean "Tubes"?',
    ]);
  });
});

test("the workbook's part is found by its link, and names ignore case", async () => {
  const parts = unzipSync(workbook({ S: rows(text("id"), '<c t="s"><v>0</v></c>') }));
  const renamed = Object.entries(parts).map(([name, bytes]) => [
    name.replace("workbook", "book2").replace("strings", "Strings"),
    bytes,
  ]);
  const link =
    '<Relationship Id="a" Type="http://example.org/officeDocument" Target="xl/book2.xml"/>';
  const bytes = zipSync({ ...Object.fromEntries(renamed), "_rels/.rels": Buffer.from(link) });
  expect((await read(bytes)).rows).toEqual([["a & b_x0041_"]]);
});
