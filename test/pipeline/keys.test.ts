// Keys whose reading has rules of its own.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadPipeline } from "../../src/pipeline/load.js";
import { folderWith, load, plain, problemsOf } from "./helpers.js";

const withJob = (keys) => `vars: { s: [1] }\njobs:\n  a: { run: x, ${keys} }\n`;
const jobWith = async (keys) => (await load(withJob(keys))).jobs[0];

test("ignore takes paths, the job's own names and inherited variables", async () => {
  const job = await jobWith(
    'outputs: { d: res }, ignore: ["${d}/*.log", $GENOME, "${N_1}", $debug]',
  );
  expect(plain(job)).toMatchObject({
    ignore: ["res/*.log"],
    ignoreVariables: ["GENOME", "N_1", "debug"],
  });
});

test.each([
  ["[a, { optional: b }]", [false, true]],
  ["{ optional: a }", [true]],
  ["{ x: { optional: [a, b] }, y: [c, { optional: d }] }", [true, true, false, true]],
  ["{ x: { first: [a, { optional: b }] } }", [false, true]],
])("in inputs: %s, the optional paths are marked", async (inputs, expected) => {
  const job = await jobWith(`inputs: ${inputs}`);
  expect(job.inputs.map(({ optional = false }) => optional)).toEqual(expected);
});

test.each([
  [
    "inputs: [{ optinal: a }]",
    'unknown key "optinal" in an entry of inputs; did you mean "optional"?',
  ],
  [
    "inputs: [{ optional: a, first: [b] }]",
    "must be a path, { optional: PATH } or { first: [A, B] }",
  ],
  ["complete-outputs: true", 'job "a" has complete-outputs, but no outputs'],
  ["warn: { before: 1m, exit-0: ok }", 'exit-0 must be "done"'],
  ["warn: { before: 1m }, outputs: res", 'job "a" has warn, and what it saves'],
])("%s is refused", async (keys, message) => {
  expect(await problemsOf(withJob(keys))).toEqual([expect.stringContaining(message)]);
});

test.each([
  withJob("warn: { before: 1m }"),
  withJob("warn: { before: 1m, exit-0: done }, outputs: res, keep: res/checkpoint"),
  withJob("warn: { before: 1m }, outputs: res, fresh: true"),
  withJob("warn: { before: 1m }, outputs: res, fresh: false"),
  `defaults: { complete-outputs: true }\n${withJob("")}`,
])("%j passes in silence", load);

test.each([
  ["#!/usr/bin/env python3\n", "/usr/bin/env python3"],
  ["#! /usr/bin/Rscript --vanilla \n", "/usr/bin/Rscript --vanilla"],
  ["#!/bin/zsh\n", "/bin/zsh"],
  ["#!/bin/bash -l\n", undefined],
  ["#!/usr/bin/env -S sh -e\n", undefined],
  ["#!! take care\n", undefined],
])("the interpreter of %j is %j", async (line, interpreter) => {
  const { jobs } = await load(JSON.stringify({ jobs: { a: { run: `${line}x` } } }));
  expect(jobs[0].run.interpreter).toBe(interpreter);
});

test("a bare null or ~ is an empty value, but not in quotes or as a key", async () => {
  const { sources } = await load(
    'vars: { a: null, b: ~, c: "null", null: x }\njobs: { a: { run: x } }',
  );
  expect(plain(sources).map(({ name, value }) => `${name}=${value}`)).toEqual([
    "a=",
    "b=",
    "c=null",
    "null=x",
  ]);
});

describe("notify in an included file", () => {
  async function loadWith(main) {
    const folder = folderWith({
      "p.yaml": `${main}\njobs: { a: { run: x } }`,
      "one.yaml": "notify: { run: one }",
      "two.yaml": "notify: { run: two }",
      "via.yaml": "include: one.yaml",
    });
    const { pipeline, problems } = await loadPipeline(join(folder, "p.yaml"));
    return problems.length > 0 ? problems.map(({ message }) => message) : pipeline.notify?.run;
  }

  test.each([
    ["include: one.yaml", "one"],
    ["include: [one.yaml, via.yaml]", "one"],
    ["include: [one.yaml, two.yaml]\nnotify: { run: own }", "own"],
    ["include: one.yaml\nnotify:", undefined],
    ["include: [one.yaml, two.yaml]", ["two included files have a notify script"]],
  ])("with %j gives %j", async (main, expected) => {
    expect(await loadWith(main)).toEqual(expected);
  });
});
