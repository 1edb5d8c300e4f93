// What flow writes to a run's state. A change to the expected file is a change of the state format.
import { readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parse } from "yaml";
import schema from "../../schemas/pipeline.schema.json";
import { loadPipeline } from "../../src/pipeline/load.js";
import { cancel, resubmit, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

vi.mock("node:crypto", async (real) => ({
  ...(await real()),
  randomBytes: (length) => Buffer.alloc(length, 7),
}));

const PIPELINE = `
  vars:
    mode: fast
    sample: { sheet: samples.csv }
    seed: { random: 2 }
    part: { lines: parts.txt, after: split }
  jobs:
    align:
      each: name
      inputs: ["\${reads}"]
      outputs: ["out/\${name}.bam"]
      resources: { memory: 1G, time: 10m }
      retry: 1
      run: '[[ $name != B || $mode == slow ]]; echo "$mode" > "out/$name.bam"'
    call: { each: name, needs: align, pack: 2, env: { A: "\${mode}" }, fail: ERROR, run: "true" }
    summary: { needs: { job: call, when: always }, run: 'echo "\${all_name[@]}"' }
    simulate: { each: seed, serial: seed, limit: 1, run: "true" }
    split: { run: "printf 'x\\\\ny\\\\n' > parts.txt" }
    count: { each: part, run: "true" }
    accepted: { inputs: [a.fq], run: "false" }
`;

/** The files that only the wrapper of the same step reads are free to change. */
const FREE =
  /^(lock|flow|logs)\/|^unfinished$|\/(wrapper\.sh|environment\.sh|(rows|pack)\.\w+|part-\d+\.sh)$/;

function sortKeys(_key, value) {
  if (value?.constructor !== Object) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

function stateOf(workdir) {
  const folder = join(workdir, ".flow/p");
  const names = readdirSync(folder, { recursive: true }).sort();
  const files = names.filter((name) => !FREE.test(name) && statSync(join(folder, name)).isFile());
  const text = files.map((name) => `== ${name}\n${readFileSync(join(folder, name), "utf8")}`);
  return text
    .join("\n")
    .replace(/^\{.*/gm, (line) => JSON.stringify(JSON.parse(line), sortKeys))
    .replaceAll(workdir, "WORKDIR")
    .replace(/"user":"[^"]*"/g, '"user":"USER"')
    .replace(/"inode":"\d+"/, '"inode":INODE')
    .replace(/"at":\d{10}/g, '"at":TIME')
    .replace(/"digest":"\w+"/g, '"digest":DIGEST')
    .replace(/^start .*/gm, "start TIME HOST")
    .replace(/^(wrote \d+) \S+/gm, "$1 TIME")
    .replace(/@\d+:\d+ /g, "@MARK ")
    .replace(/(\.claim\.\d+\.)[1-9]\d*/g, "$1DIGEST")
    .replace(/\.([wn])\d+/g, ".$1DIGEST")
    .replace(/^end \S+/gm, "end TIME")
    .replace(/^\d+m.*s$/gm, "CPU TIMES");
}

test("a run with waves, retries, a fan-out, an accept and a cancel writes what it always did", async () => {
  const files = { "samples.csv": "name,reads\nA,a.fq\nB,b.fq\nC,a.fq\n", "a.fq": "a", "b.fq": "b" };
  const p = await queued(PIPELINE, {
    site: { "record-wait": "0s", "max-calls": 1 },
    quirks: { cap: 9, accounting: true },
    options: { accept: ["accepted"], set: { mode: "quick" } },
    prepare(workdir) {
      for (const [name, text] of Object.entries(files)) {
        writeFileSync(join(workdir, name), text);
        utimesSync(join(workdir, name), 1_700_000_000, 1_700_000_000);
      }
    },
  });
  await p.drain();
  await resubmit(p.target, { memory: "2G", set: { mode: "slow" } });
  await p.drain();
  await submit(p.target, { from: ["simulate"] });
  await cancel(p.target);
  await expect(stateOf(p.workdir)).toMatchFileSnapshot("../fixtures/written-state.txt");
});

const EVERY_KEY = `
name: all
vars:
  ref: { required: the reference }
  mode: fast
  chrom: [a, b]
  tests: [{ test: a, cfg: x }]
  reads: { sheet: a.csv, section: Data, encoding: latin1, delimiter: ";", header: 2, schema: s.json }
  design: { sheet: b.xlsx, range: "A1:B9", join: sample, unmatched: keep }
  photo: { glob: "img/{id}.jpg", optional: true }
  part: { lines: parts.txt, after: split }
  i: { from: 1, to: 9, step: 4 }
  block: { total: 100, size: 40 }
  lr: { random: 2, from: 0.1, to: 1, scale: log, each: chrom }
defaults: { setup: module load x }
templates:
  big:
    resources: { cpus: 2, memory: 1G, gpus: "a100:1", ranks: 2, nodes: 2, time: 1h }
notify: { when: failed, run: mail me }
jobs:
  split:
    extends: big
    resources: { queue: long, account: lab, priority: 1 }
    outputs: { parts: parts.txt }
    complete-outputs: true
    conda: env.yaml
    group: first
    run: "#!/usr/bin/env python3\\nprint(1)"
  work:
    each: [chrom, i]
    needs: [{ job: split, when: always, all: true }]
    only: { chrom: a }
    except: { i: 5 }
    serial: i
    env: { A: "\${mode}" }
    inputs: { parts: { first: ["\${split.parts}", b.txt] }, more: { optional: c.txt } }
    outputs: ["\${chrom}.\${i}"]
    fresh: true
    keep: [ckpt]
    temp: ["\${chrom}.\${i}"]
    ignore: [notes, $EDITOR]
    limit: 2
    pack: { tasks: 4, parallel: 2 }
    retry: { times: 2, for: [memory, 3], memory: 2, time: 1.5 }
    pass: PASSED
    fail: ERROR
    container: tools.sif
    scratch: true
    versions: tool --version
    warn: { signal: USR1, before: 5m, exit-0: done }
    grace: 30s
    slurm: [--exclusive]
    sge: [-R, y]
    lsf: [-x]
    pbs: [-k, oe]
    run: "true"
  gather: { needs: { job: work, at-least: 90%, only: { chrom: a } }, run: "true" }
`;

function keysIn(part, field = undefined) {
  if (typeof part !== "object" || part === null) return [];
  const own = Array.isArray(part) ? [] : Object.keys((field ? part[field] : part) ?? {});
  return [...own, ...Object.values(part).flatMap((inner) => keysIn(inner, field))];
}

test("a pipeline with every key is stored as it always was", async () => {
  // An included file's keys are stored as if the pipeline had them itself.
  const used = new Set(["include", ...keysIn(parse(EVERY_KEY))]);
  expect(keysIn(schema, "properties").filter((key) => !used.has(key))).toEqual([]);
  const { pipeline, problems } = await loadPipeline("all.yaml", EVERY_KEY);
  expect(problems).toEqual([]);
  const stored = [...pipeline.sources, ...pipeline.jobs, pipeline.notify];
  const lines = stored.map((each) => `${JSON.stringify(each, sortKeys)}\n`);
  await expect(lines.join("")).toMatchFileSnapshot("../fixtures/written-pipeline.txt");
});
