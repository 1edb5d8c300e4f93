// Sheets in JSON and YAML.
import { join } from "node:path";
import { expect, test } from "vitest";
import { readSheet } from "../../../src/tasks/sheets/sheet.js";
import { folderWith, refusalOf } from "../../pipeline/helpers.js";
import { outcome } from "./outcome.js";

const read = (text, name = "s", options = {}) =>
  readSheet(join(folderWith({ [name]: text }), name), name, options);

const FIRST = '{"Sample ID": "007", "dose": 1.10, "n": 12345678901234567890, "ok": true}';
const SECOND = '{"Sample ID": "a \\"b\\" \\u00e9", "dose": null}';
const YAML = `- Sample ID: 007
  dose: 1.10
  n: 12345678901234567890
  ok: true
- { Sample ID: a "b" é, dose: }
`;

test.each([
  ["JSON", `[${FIRST},\n${SECOND}]`],
  ["JSON from Windows", `\ufeff[\r\n\t${FIRST},\r\n\t${SECOND}\r\n]\r\n`],
  ["JSON with a last comma", `[${FIRST}, ${SECOND},]`],
  ["JSON Lines", `${FIRST}\n${SECOND}\n`],
  ["a list below a key", `{"tags": ["x"], "samples": [${FIRST}, ${SECOND}]}`],
  ["YAML", `# by Ann\n---\n${YAML}`],
  ["YAML below a key", `samples:\n${YAML}`],
])("%s gives a table, whose values are as they were written", async (_, text) => {
  expect(await read(text)).toMatchObject({
    columns: ["sample_id", "dose", "n", "ok"],
    rows: [
      ["007", "1.10", "12345678901234567890", "true"],
      ['a "b" é', "", "", ""],
    ],
  });
});

test("section picks one of several lists", async () => {
  const text = "a: [{ x: 1 }]\nb: [{ x: 2 }]\n";
  expect(await refusalOf(read(text, "s.yml"))).toEqual([
    's.yml has several lists with data: "a", "b"',
  ]);
  expect((await read(text, "s.yml", { section: "b" })).rows).toEqual([["2"]]);
});

test.each([
  ['[{"a": 1},\n{"a": [1, 2]}]', 's.json:2:7 "a" is a list, but a cell holds one value'],
  ['[{"a": 1, "a": 2}]', 's.json:1:11 "a" is given twice'],
  ['[{"a": 1},\n{"a": "1"}]', "s.json:2 record 2 repeats record 1"],
  [
    '[{"strand": 1},\n{"starnd": 2}]',
    's.json:2 this row has "starnd" and no "strand", which would be empty',
  ],
  [
    "- { id: a, k: x,y }",
    's.json:1:15 YAML splits "x,y" at the comma, so "y" is an entry of its own',
  ],
  ['// by Ann\n[{"a": 1}]', "s.json:1 JSON has no comments"],
  ["```yaml\n- a: 1\n```", "s.json:1 a Markdown fence is not a part of the sheet"],
  ['["S1", "S2"]', "s.json:1:2 this item of the list is not a record"],
  ['{\n"S1": "a.fq"\n}', "s.json has no list of records"],
  ['[{"a": "\\u0000"}]', "s.json:1 a value holds a NUL, or half of a character"],
  ['[{"a": 1},\n{"a": 2', expect.stringMatching(/^s.json:2:/)],
])("%j is refused", async (text, message) => {
  expect(await refusalOf(read(text, "s.json"))).toEqual([message]);
});

test.each(["[Data]\nid\nA\n", "id,note\nA,- x: y\n"])("%j is no list of records", async (text) => {
  expect((await read(text)).rows[0][0]).toBe("A");
});

test("an unknown name shows the records' keys", async () => {
  expect(await outcome({ s: '[{"id": "A"}]' }, "sheet: s", "each: sample")).toEqual([
    'error p.yaml:4:14 no variable named "sample" (known: id)',
    'the records of s have the keys "id"',
  ]);
});
