// The schemas as an editor uses them, on YAML in which 4 is a number and true is a boolean.
import { readdirSync, readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import pipelineSchema from "../../schemas/pipeline.schema.json";
import siteSchema from "../../schemas/site.schema.json";

const validate = new Ajv({ strictTypes: false }).compile(pipelineSchema);
const workflows = new URL("../../workflows/", import.meta.url);

function undescribed(node, path = "") {
  if (typeof node !== "object" || node === null) return [];
  const own = Object.entries(node.properties ?? {}).filter(([, key]) => !key.description);
  const below = Object.entries(node).flatMap(([key, value]) =>
    undescribed(value, `${path}/${key}`),
  );
  return [...own.map(([key]) => `${path}/properties/${key}`), ...below];
}

test("every key has a description", () => {
  expect([...undescribed(pipelineSchema), ...undescribed(siteSchema)]).toEqual([]);
});

test.each(readdirSync(workflows).filter((name) => name.endsWith(".yaml")))(
  "an editor accepts %s",
  (name) => {
    validate(parse(readFileSync(new URL(name, workflows), "utf8"), { merge: true }));
    expect(validate.errors).toBeNull();
  },
);

test.each([
  [
    "{ run: true, limit: 4, retry: 2, env: { A: 1.5 }, resources: { cpus: 4, gpus: 1, account: 7 } }",
    true,
  ],
  [
    "{ run: x, needs: [1, { job: b, all: true, at-least: 3 }], retry: { times: 1, for: [137], memory: 1.5 } }",
    true,
  ],
  ['{ run: x, limit: "${n}", only: { lane: [1, 2] }, container: null }', true],
  ["{ run: x, resources: { memory: 16 } }", false],
  ["{ run: x, limit: 0 }", false],
  ["{ run: x, need: b }", false],
])("an editor finds that %s is %s", (job, valid) => {
  expect(validate(parse(`jobs: { a: ${job} }`))).toBe(valid);
});
