// A sheet's JSON Schema, in the styles that Snakemake and nf-core pipelines have.
import { describe, expect, test } from "vitest";
import { byId, expandText } from "../expanding.js";
import { outcome } from "./outcome.js";

const check = (sheet, schema) =>
  outcome({ s: sheet, "s.yaml": schema }, "sheet: s, schema: s.yaml", "each: id");

const FOR_A_ROW = `
$schema: "http://json-schema.org/draft-04/schema#"
id: samples
properties:
  id: { type: string, pattern: '^[A-Z\\_]+$', description: a name in capitals }
  lane: { type: integer, minimum: 0, exclusiveMinimum: true }
  arm: { enum: [case, control], default: control }
  paired: { type: boolean }
  note:
required: [id, lane]
`;

const FOR_THE_LIST = JSON.stringify({
  $schema: "https://json-schema.org/draft/2020-12/schema",
  $id: "https://example.org/assets/schema_input.json",
  type: "array",
  minItems: 1,
  items: {
    type: "object",
    properties: {
      id: { type: ["string", "integer"], meta: ["id"] },
      fq: { $ref: "#/$defs/fastq" },
      fq2: { anyOf: [{ $ref: "#/$defs/fastq" }, { const: "none" }] },
      status: { enum: [0, 1], default: 0 },
    },
    required: ["id"],
    dependentRequired: { fq2: ["fq"] },
  },
  allOf: [{ uniqueEntries: ["id"] }],
  $defs: {
    fastq: {
      format: "file-path",
      exists: true,
      pattern: "\\.fq$",
      errorMessage: "give a FASTQ file",
    },
  },
});

test.each([
  ["id,lane,paired\nA,1,TRUE\nB,02,\n", FOR_A_ROW, "a[A] a[B]"],
  ["ID,Lane\nA,1\n", FOR_A_ROW, "a[A]"],
  ['[{"id": "A", "lane": 1, "paired": false}]', FOR_A_ROW, "a[A]"],
  ["id,fq,fq2,status\n007,a.fq,none,1\n8,,,\n", FOR_THE_LIST, "a[007] a[8]"],
])("%j fits its schema", async (sheet, schema, tasks) => {
  expect(await check(sheet, schema)).toEqual([tasks]);
});

test("defaults fill missing columns and empty cells, and every cell stays text", async () => {
  const tasks = await expandText(
    `
vars:
  rows:
    sheet: s.csv
    schema:
      required: [dose]
      properties: { n: { type: number, default: 007 }, dose: { type: number, default: 1.10 } }
jobs:
  a: { each: id, run: echo $n $dose }
`,
    { files: { "s.csv": "id,n\nA,\nB,1e3\n" } },
  );
  const values = (job, task) => ["n", "dose"].map((name) => job.scope.value(name)(task));
  expect(byId(tasks, "a", values)).toEqual({ "a[A]": ["007", "1.10"], "a[B]": ["1e3", "1.10"] });
});

describe("an error gives the row and the column", () => {
  test("for a row's schema", async () => {
    expect(await check("id,lane,arm,paired\nA,1.5,Case,yes\nb,0,,\nC,,,\n", FOR_A_ROW)).toEqual([
      'error s:2 "lane" is "1.5", but must be a whole number',
      'error s:2 "arm" is "Case", but must be one of "case", "control"',
      'error s:2 "paired" is "yes", but must be true or false',
      'error s:3 "id" is "b", but must match ^[A-Z\\_]+$',
      "a name in capitals",
      'error s:3 "lane" is "0", but must be > 0',
      'error s:4 "lane" is empty, but must have a value',
    ]);
  });

  test("for a list's schema", async () => {
    expect(await check("id,fq,fq2\nA,a.bam,\nB,,b.fq\nA,a.fq,x\n", FOR_THE_LIST)).toEqual([
      'error s:2 "fq" is "a.bam", but must match \\.fq$',
      "give a FASTQ file",
      'error s:3 "fq" is empty, but must have a value where "fq2" has one',
      "give a FASTQ file",
      'error s:4 "fq2" is "x", but must match \\.fq$, or be "none"',
      "give a FASTQ file",
      "error s:4 this row has the same id as line 2",
      "s.yaml wants them to differ",
    ]);
  });

  test("for a choice of columns", async () => {
    expect(
      await check("id,fq,bam\nA,,\nB,,b\n", "anyOf: [required: [fq], required: [bam]]"),
    ).toEqual(['error s:2 this row must have a value for "fq", or have a value for "bam"']);
  });

  test("but once for a whole column", async () => {
    const schema = "{ required: [lane], properties: { id: {} }, additionalProperties: false }";
    const errors = (await check("id,x\nA,1\nB,2\n", schema)).filter((line) => /^error/.test(line));
    expect(errors).toEqual([
      'error s:1 there is no column "lane", which s.yaml requires',
      'error s:1 s.yaml allows no column "x"',
    ]);
  });

  test("and at most 20 times", async () => {
    const sheet = `id\n${Array.from({ length: 30 }, (_, i) => `x${i}\n`).join("")}`;
    const errors = await check(sheet, "properties: { id: { type: integer } }");
    expect([errors.length, errors.at(-1)]).toEqual([
      21,
      "error p.yaml:2:3 s: has 10 more such problems",
    ]);
  });
});

test.each([
  [
    "$ref: https://example.org/a.json",
    "s.yaml refers to https://example.org/a.json, which is not a part of it",
  ],
  ["requierd: [id]", 's.yaml has the unknown keyword "requierd"; did you mean "required"?'],
  ["id: { type: number }", "s.yaml says nothing about any column"],
  ["properties: { id: { max: 5 } }", 'the unknown keyword "max"; did you mean "maximum"?'],
  ["properties: { id: { enum: [S1, 007] } }", 'must be one of "S1", "007"'],
  ["properties: { id: { type: text } }", "s.yaml is not a valid JSON Schema: type must be"],
  ["properties: { id: { pattern: '(' } }", "s.yaml is not a valid JSON Schema: Invalid regular"],
  ["allOf: [$ref: '#']", "s.yaml is not a valid JSON Schema"],
  ["[id]", "s.yaml:1:1 this is not a JSON Schema"],
  ["{ items: {}, minItems: 2 }", "s: its list of rows must not have fewer than 2 items"],
])("the schema %j is refused", async (schema, message) => {
  expect((await check("id\nA\n", schema))[0]).toContain(message);
});
