// What scripts pull in, by language.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseScript } from "../../src/pipeline/script.js";
import { ImportFinder, isInstalled, surroundingsOf } from "../../src/tasks/imports.js";

/** The files that a job's `run` pulls in. The pipeline lies in `flow`. */
function pulledIn(run, files, empty = []) {
  const workdir = mkdtempSync(join(tmpdir(), "flow-imports-"));
  onTestFinished(() => rmSync(workdir, { recursive: true }));
  for (const [path, text] of [...Object.entries(files), ...empty.map((path) => [path, ""])]) {
    mkdirSync(dirname(join(workdir, path)), { recursive: true });
    writeFileSync(join(workdir, path), text);
  }
  const job = { run: { at: 0, text: run }, env: [] };
  const around = surroundingsOf(job, workdir, "flow", (name) => ({ lib: "lib" })[name]);
  return new ImportFinder(around).ofScript(parseScript(run)).map(({ path }) => path);
}

const SHELL = ["a.sh", "bin/a.sh", "flow/a.sh", "lib/a.sh", "lib/b.py", "lib/tool", "data.txt"];

test.each([
  [". a.sh", ["a.sh"]],
  ['source "$(dirname "$0")/a.sh"', ["bin/a.sh"]],
  ['here=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)\n. "$here/lib/a.sh"', ["lib/a.sh"]],
  ['. "${0%/*}/a.sh"', ["bin/a.sh"]],
  [
    'cd lib; . "$FLOW_PIPELINE_DIR/a.sh"; python b.py; ./tool',
    ["flow/a.sh", "lib/b.py", "lib/tool"],
  ],
  ['bash "$lib/a.sh" data.txt', ["lib/a.sh"]],
  ['# . a.sh\necho "run a.sh"; . "$unknown/a.sh"; . /etc/profile; cat data.txt', []],
])("the shell script %j", (text, expected) => {
  expect(pulledIn("bash bin/run.sh", { "bin/run.sh": text }, SHELL).slice(1)).toEqual(expected);
});

const PYTHON = [
  "bin/a.py",
  "bin/b.py",
  "bin/pkg/__init__.py",
  "bin/pkg/m.py",
  "lib/c.py",
  "top.py",
];

test.each([
  ["import os, a as x, b", ["bin/a.py", "bin/b.py"]],
  ["\ufeffimport a\r\nimport \\\r\n  b\r\n", ["bin/a.py", "bin/b.py"]],
  ["try: import a\nexcept ImportError:\n    from b import *", ["bin/a.py", "bin/b.py"]],
  ["from pkg import (\n  other,  # why\n  m as n,\n)", ["bin/pkg/__init__.py", "bin/pkg/m.py"]],
  ["import a\rimport b\r", ["bin/a.py", "bin/b.py"]],
  ["import pkg.m", ["bin/pkg/__init__.py", "bin/pkg/m.py"]],
  ["from . import a\nfrom ..lib.c import f", ["bin/a.py", "lib/c.py"]],
  [
    'sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "lib"))\nimport c',
    ["lib/c.py"],
  ],
  ['importlib.import_module("a")', ["bin/a.py"]],
  ['"""\nimport a\n"""\n# import b\nimportant = 1\nimport numpy', []],
])("the Python script %j", (text, expected) => {
  expect(pulledIn("python bin/run.py", { "bin/run.py": text }, PYTHON).slice(1)).toEqual(expected);
});

test.each([
  ['source("lib/a.R", encoding = "UTF-8")', ["lib/a.R"]],
  ["source(file = here::here('lib', 'a.R'))", ["lib/a.R"]],
  ['source(file.path(Sys.getenv("FLOW_PIPELINE_DIR"), "a.R"))', ["flow/a.R"]],
  ['source(paste0(script_dir, "/a.R"))', ["bin/a.R"]],
  ['# source("lib/a.R")\nresource("lib/a.R")\nsource(name)\nlibrary(a)', []],
])("the R script %j", (text, expected) => {
  const files = ["lib/a.R", "flow/a.R", "bin/a.R"];
  expect(pulledIn("Rscript bin/run.R", { "bin/run.R": text }, files).slice(1)).toEqual(expected);
});

test.each([
  ["python3 -m pkg.train", ["pkg/train.py"]],
  ["srun python -c 'import top; top.go()'", ["top.py"]],
  ["python - <<'END'\nimport top\nEND", ["top.py"]],
  ["cd pkg; python -c 'import train'", ["pkg/train.py"]],
  ["export PYTHONPATH=pkg:$PYTHONPATH; python -c 'import train'", ["pkg/train.py"]],
  ["Rscript -e 'source(\"a.R\")'", ["a.R"]],
  ["cat <<'END'\nimport top\nEND", []],
])("the code in %j", (run, expected) => {
  expect(pulledIn(run, {}, ["pkg/train.py", "top.py", "a.R"])).toEqual(expected);
});

test("a cycle ends, and a chain is followed 20 deep", () => {
  const chain = Array.from({ length: 30 }, (_, n) => [`m${n}.py`, `import m0, m${n + 1}`]);
  expect(pulledIn("python m0.py", Object.fromEntries(chain))).toHaveLength(21);
});

test.each([
  ["/usr/bin/time", true],
  ["/opt/tool/1.2/bin/tool", true],
  ["/home/me/conda/etc/profile.d/conda.sh", true],
  ["venv/lib/python3.12/site-packages/a.py", true],
  ["renv/activate.R", true],
  ["/opt/genomes/hg38.fa", false],
  ["/usr/src/project/a.sh", false],
  ["/home/me/bin/tool.sh", false],
])("%s is installed software: %s", (path, expected) => {
  expect(isInstalled(path, "/usr/src/project")).toBe(expected);
});
