// The mistakes that need the rows to be seen. Each stands beside the nearest correct pipelines.
import { describe, expect, test } from "vitest";
import { queued } from "../model/queued.js";
import { expandText } from "./expanding.js";
import { outcomeOf } from "./sheets/outcome.js";

async function problemsOf(text, options = {}) {
  const found = await expandText(text, options).then(
    ({ warnings }) => warnings,
    (error) => error.problems ?? Promise.reject(error),
  );
  return found.map(({ severity, message }) => (severity === "error" ? message : `(${message})`));
}

/** Each case is a part of a pipeline and its error. One with no error must pass in silence. */
function cases(pipeline, table, options = {}) {
  test.each(table.map(([part, error = "passes"]) => [part, error]))(
    "%s: %s",
    async (part, error) => {
      expect(await problemsOf(pipeline(part), options)).toEqual(error === "passes" ? [] : [error]);
    },
  );
}

const script = (text) => JSON.stringify(text);

describe("an empty cell in a column of each", () => {
  const files = { s: "id,kind,r2\nA,pair,a2\nB,single,\nC,pair,\n" };
  const pipeline = (keys) => `vars: { s: { sheet: s }, k: [1], none: [] }
jobs:
  j: { ${keys}, run: x }
  other: { each: id, run: x }`;

  test("names the rows, though another job has tasks for them", async () => {
    expect(await outcomeOf(pipeline("each: [id, r2, k]"), files)).toEqual([
      'error p.yaml:3:19 r2 is empty in 2 rows, which would get no task of "j"',
      's:3 id "B", kind "single"',
      's:4 id "C", kind "pair"',
      'Fill it in, or take r2 out of "each". To leave such rows out, write except: { r2: "" }',
    ]);
  });

  test("cuts a long list short", async () => {
    const s = `id,r2\n${Array.from({ length: 8 }, (_, n) => `S${n},\n`).join("")}`;
    const lines = await outcomeOf(pipeline("each: r2"), { s });
    expect(lines.slice(-3, -1)).toEqual(['s:6 id "S4"', "and 3 more"]);
  });

  cases(
    pipeline,
    [
      ["each: r2, only: { kind: pair }", 'r2 is empty in 1 row, which would get no task of "j"'],
      ['each: r2, except: { r2: "" }'],
      ["each: r2, only: { id: A }"],
      ["each: [r2, k], except: { k: 1 }"],
      ["each: id, env: { MATE: '${r2}' }"],
      ["each: none"],
    ],
    { files },
  );
});

describe("a source with no values", () => {
  const pipeline = (vars) => `vars: { scan: [{ name: x, n: 1 }, { name: y, n: 0 }], ${vars} }
jobs: { make: { run: x }, use: { each: v, run: x } }`;
  const files = { "x/1": "", blank: "", head: "v\n", u: "name,v\nx,1\n", w: "name,v\nx,1\ny,\n" };

  test("names the row", async () => {
    expect((await outcomeOf(pipeline('v: { glob: "${name}/*" }'), files)).slice(1)).toEqual([
      'name "y", n "0"',
      'If it may be empty, add "optional: true".',
    ]);
  });

  cases(
    pipeline,
    [
      ['v: { glob: "${name}/*" }', '"v" is empty for some rows: nothing matches ${name}/*'],
      ['v: { glob: "${name}/*", optional: true }'],
      ['v: { random: "${n}" }', '"v" is empty for some rows'],
      ['v: { random: "${n}", optional: true }'],
      ['v: { glob: "z*" }', '"v" is empty: nothing matches z*'],
      ['v: { glob: "z*", optional: true }'],
      ['v: { glob: "z*", after: make }', '"v" is empty after "make" has run: nothing matches z*'],
      ['v: { glob: "z*", after: make, optional: true }'],
      ["v: { lines: blank, after: make }", '"v" is empty after "make" has run: blank has no rows'],
      ["t: { sheet: head, after: make }", '"t" is empty after "make" has run: head has no rows'],
      ["t: { sheet: blank, after: make }", '"t" is empty after "make" has run: blank has no rows'],
      ["t: { sheet: blank, after: make, optional: true }"],
      ['f: { glob: "${name}/*", optional: true }, v: { random: 2, each: f }'],
      ['f: { glob: "${name}/*", optional: true }, v: "${f_name}"'],
      ["t: { sheet: u, join: name }", '"t" has no row for name "y"'],
      ["t: { sheet: u, join: name, unmatched: keep }"],
      ["t: { sheet: u, join: name, unmatched: drop }"],
      [
        "t: { sheet: w, join: name, unmatched: keep }",
        'v is empty in 1 row, which would get no task of "use"',
      ],
    ],
    { files, ended: ["make"] },
  );

  test("is not judged again once it has been submitted", async () => {
    const text = pipeline('v: { glob: "${name}/*" }');
    expect(await problemsOf(text, { files, checks: false })).toEqual([]);
  });
});

describe("a value of only or except", () => {
  const pipeline = ([values, rule]) => `vars: { v: ${values} }\njobs: { j: { ${rule}, run: x } }`;
  const near = (has, cell, value) => `${has} "${cell}", which does not match "${value}"`;
  cases(pipeline, [
    [["[S01, S02]", "except: { v: S2 }"], near("a row has v", "S02", "S2")],
    [["[wild-type, KO]", "only: { v: Wild_Type }"], near("a row has v", "wild-type", "Wild_Type")],
    [["[chr_1]", "only: { v: chr1 }"], near("a row has v", "chr_1", "chr1")],
    [["[tumour, Tumour]", "only: { v: tumour }"], near("a row has v", "Tumour", "tumour")],
    [["True", 'only: { v: "yes" }'], near("v is", "True", "yes")],
    [['"off"', 'except: { v: "no" }'], near("v is", "off", "no")],
    [["[tumour, Tumour]", "only: { v: [tumour, Tumour] }"]],
    [["[a, A]", "only: { v: a }, run: x }, k: { only: { v: A }"]],
    [["[paired]", "only: { v: single }"]],
    [["[S1, S01]", "only: { v: S1 }"]],
    [["[15, 1.05, 1_5, -1.5]", "only: { v: 1.5 }"]],
    [["[CD4+, CD4]", "only: { v: CD4- }"]],
    [["[S10]", "only: { v: S1 }"]],
    [['"false"', 'only: { v: "yes" }']],
    [["automatic", 'only: { v: "yes" }']],
  ]);
});

describe("a script", () => {
  const VARS = `vars:
  trimming: "no"
  reads:
    - { sample: A, lane: 1, kit: x, fastq: a1 }
    - { sample: A, lane: 2, kit: y, fastq: a2 }
    - { sample: B, lane: 1, kit: x, fastq: b1 }
jobs:
  trim: { each: sample, only: { trimming: "yes" }, outputs: { fq: "t/\${sample}" }, run: x }
  align: { each: [sample, lane], outputs: { bam: "l/\${sample}.\${lane}" }, run: x }
  count: { each: sample, outputs: { n: "n/\${sample}" }, run: x }
  some: { each: sample, except: { sample: A }, outputs: { n: "s/\${sample}" }, run: x }
`;
  const job = (keys) => (run) => `${VARS}  j: { ${keys}, run: ${script(run)} }`;

  describe("that takes an array for one value", () => {
    const first = (name, has) => `"${name}" ${has} in j[A], and $${name} is only the first`;
    cases(job('each: sample, inputs: { bams: "${align.bam}", code: "*.R", one: [r] }'), [
      ["cat $bams", first("bams", "has several files")],
      ['cat "${bams:-}"', first("bams", "has several files")],
      ['cat "${code%.R}"', first("code", "may have several files")],
      ["for l in $all_lane; do :; done", first("all_lane", "has several values")],
      ['cat "${bams[0]}" "${bams[@]}" "${code[0]}" $one $all_sample'],
      ['[ -n "$bams" ] && x ${bams:+--merge}'],
      ["awk '{ print $bams }' # not $bams"],
      ['bams="${bams[*]}"; cat $bams'],
    ]);
  });

  describe("that uses a variable with several values", () => {
    cases(
      job("each: sample"),
      [
        ['echo "${kit:-x}"', '"kit" has several values in j[A]'],
        ['say() { echo "$kit"; }; say', '"kit" has several values in j[A]'],
        ['say() { echo "$kit"; }; true'],
        ['for kit in "${all_kit[@]}"; do echo "$kit"; done'],
        ['while read -r lane kit; do echo "$kit"; done < f'],
        ["perl -e 'print $kit' # $lane"],
        ["#!/usr/bin/env perl\nprint $kit;"],
        ["bash uses.sh", '"kit" has several values in j[A], and a script that it calls uses $kit'],
        ["bash sets.sh"],
      ],
      { files: { "uses.sh": 'echo "$kit"', "sets.sh": 'kit=$1; echo "$kit"' } },
    );
  });

  describe("that reads the output of a step that is off", () => {
    const keys = 'each: sample, inputs: { fq: "${trim.fq}", or: { first: ["${trim.fq}", raw] } }';
    cases(job(keys), [
      ["cat $fq", '$fq is empty in j[A], since "trim" is skipped for it'],
      ["cat $or"],
      ["cat ${fq:-}"],
      ["[[ -z $fq ]] || cat $fq"],
      ['if [ -s "$fq" ]; then cat "$fq"; fi'],
    ]);
    cases(job('inputs: { fqs: "${trim.fq}" }'), [['cat /dev/null "${fqs[@]}"']]);
  });

  describe("that reads $FLOW_ROWS", () => {
    cases(
      (run) => `vars: { a: [1], b: [2] }\njobs: { j: { run: ${script(run)} } }`,
      [
        ['cat "$FLOW_ROWS"', '$FLOW_ROWS would be empty, since "j" uses no table'],
        [': "${all_a[@]}"; cat "$FLOW_ROWS"'],
        ["true # no $FLOW_ROWS here"],
      ],
    );
  });

  describe("that indexes an all_ array beside another", () => {
    const keys = `inputs: { ns: "\${count.n}", few: "\${some.n}", bams: "\${align.bam}",
      found: "n/*", raw: "\${all_fastq}", byhand: [p, q] }`;
    const misfit = (name) => `"all_sample" may not line up with "${name}" in j`;
    cases(job(keys), [
      ['x "${all_sample[i]}" "${few[$i]}"', misfit("few")],
      ['x "${all_sample[i]}" "${bams[i]}"', misfit("bams")],
      ['x "${all_sample[i]}" "${found[i]}"', misfit("found")],
      [
        'x "${all_sample[i]}" "${all_fastq[i]}"',
        '"all_fastq" and "all_sample" do not line up in j',
      ],
      ['x "${all_sample[i]}" "${ns[i]}" "${byhand[i]}"'],
      ['x "${all_sample[i]}" "${few[k]}"; x "${all_sample[0]}" "${few[0]}"'],
      ['for i in 0 1; do x "${all_sample[i]}"; done; for i in 0; do x "${few[i]}"; done'],
      ['for i in 0 1; do x "${all_sample[i]}"; x "${few[i]}"; done', misfit("few")],
      ['x "${all_lane[i]}" "${all_kit[i]}"'],
      ['x "${few_sample[i]}" "${few[i]}" "${raw_sample[i]}" "${found_sample[i]}" "${bams_kit[i]}"'],
      ['x "${ns_kit[@]}"', '"ns_kit" has no value for n/A'],
      ['x "${byhand_sample[@]}"', '"byhand_sample" has no value for p'],
    ]);
    cases(job("inputs: { all: [p, q] }"), [['x "${all[@]}" "${all_sample[@]}"']]);
    cases(job('needs: { job: count, when: always }, inputs: { ns: "${count.n}" }'), [
      ['x "${all_sample[i]}" "${ns[i]}"', misfit("ns")],
    ]);
  });

  describe("with a misspelt variable", () => {
    const unset = (name, meant) => `nothing sets $${name}; did you mean "${meant}"?`;
    cases(job('each: sample, inputs: { bams: "${align.bam}" }, env: { samples: x }'), [
      ['echo "$sampel"', unset("sampel", "sample")],
      ['echo "$Sample"', unset("Sample", "sample")],
      ['echo "${bam[@]}"', unset("bam", "bams")],
      ['echo "${all_lanes[@]}"', unset("all_lanes", "all_lane")],
      ['echo "${bams_lnae[@]}"', unset("bams_lnae", "bams_lane")],
      ['sampel=1; echo "$sampel" "$samples" "$SAMPLE" "$http_proxy"'],
      ['echo "${sampel:-none}"'],
      ['. ./settings.sh; echo "$sampel"'],
      ['module load x; echo "$sampel"'],
      ['if [[ -v sampel ]]; then echo "$sampel"; fi'],
      ['fill() { local -n out=$1; out=a; }; fill sampel; echo "$sampel"'],
      ["env sampel=a bash -c 'echo $sampel'"],
      ['((sampel[0] = 1)); echo "${sampel[0]}"'],
      ['for i in 1 2; do declare "sample$i=x"; done; echo "$sample1"'],
      ['printf -v "sample$((1))" x; echo "$sample1"'],
      ['export $(cat settings); echo "$sampel"'],
      ['export a="$b" "c=$d"; printf -v e "$b"; echo "$sampel"', unset("sampel", "sample")],
      ['x --sampel "$sampel" sampel/a "sampel: ${#sampel}"', unset("sampel", "sample")],
      ["Rscript -e 'x$sampel'; cat <<'END'\n$sampel\nEND"],
    ]);
  });
});

describe("paths with all_ lists", () => {
  const vars = ["a", "b", "c"].map((name) => `${name}: { from: 1, to: 1000 }`).join(", ");
  const tooMany = "this would give more than the limit of 10,000,000 paths";
  cases(
    (keys) => `vars: { ${vars} }\njobs: { j: { ${keys}, run: x } }`,
    [
      ['outputs: ["${all_a}.${all_b}.${all_c}"]', tooMany],
      ['each: a, inputs: ["${a}.${all_b}.${all_c}"]', tooMany],
      ['each: a, inputs: ["${all_b}"]'],
    ],
  );
});

describe("a cell of 150 KB", () => {
  const pipeline = (
    keys,
  ) => `vars: { rows: [{ s: a, parts: ${"é;".repeat(50_000)} }, { s: b, parts: x }] }
jobs: { j: { each: s, ${keys} } }`;
  const tooLong = 'a value of "parts" has 150 KB, and the environment takes 128 KB at most';
  cases(pipeline, [
    ['env: { P: "${parts}" }, run: x', tooLong],
    ["run: ./count.sh <<< $parts", tooLong],
    ['only: { s: b }, env: { P: "${parts}" }, run: x'],
  ]);

  test("reaches the script itself", async () => {
    const p = await queued(pipeline(`run: 'printf %s "$parts" | wc -c >> seen'`));
    await p.drain();
    expect(p.read("seen")).toBe("150000\n1\n");
  });
});
