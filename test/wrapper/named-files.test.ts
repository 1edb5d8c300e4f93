// What a script gets for its named inputs and outputs, and in $FLOW_ROWS.
import { mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { queued } from "../model/queued.js";

const ODD = "a b$(touch run)'*\\é]";

test("names arrive byte for byte, as text or as arrays", async () => {
  const p = await queued(
    JSON.stringify({
      vars: { s: [ODD, "plain"] },
      jobs: {
        a: { each: "s", outputs: { out: "a/${s}" }, run: 'printenv out > "$out"' },
        b: {
          inputs: { files: "${a.out}" },
          outputs: { sum: "sum" },
          run: 'cat "${files[@]}" > "$sum"; echo "$FLOW_PIPELINE_DIR" > folder',
        },
      },
    }),
  );
  await p.drain();
  expect(p.read("sum")).toBe(`a/${ODD}\na/plain\n`);
  expect(p.read("folder")).toBe(`${p.workdir}\n`);
  expect(readdirSync(p.workdir)).not.toContain("run");
});

test("a need that tolerates failure gives only the files of done tasks", async () => {
  const p = await queued(
    JSON.stringify({
      vars: { s: ["bad", ODD, "z"] },
      jobs: {
        a: { each: "s", outputs: { out: "a/${s}" }, run: 'touch "$out"; [[ $s != bad ]]' },
        gather: {
          needs: { job: "a", when: "always" },
          inputs: { files: "${a.out}" },
          run: 'printf "%s\\n" "${files[@]}" > gathered',
        },
        one: {
          each: "s",
          needs: { job: "a", when: "always" },
          inputs: { own: "${a.out}", best: { first: ["${a.out}", "/bin/sh"] } },
          run: 'echo "<$own> $best" >> seen',
        },
      },
    }),
  );
  await p.drain();
  expect(p.read("gathered")).toBe(`a/${ODD}\na/z\n`);
  expect(p.read("seen")).toBe(`<> /bin/sh\n<a/${ODD}> a/${ODD}\n<a/z> a/z\n`);
});

test("a pattern is matched when the task starts, and a value in it is text", async () => {
  const p = await queued(`
vars: { folder: "in [1] *" }
jobs:
  a:
    inputs:
      found: "\${folder}/*.txt"
      none: { optional: "*.none" }
      chosen: { first: ["*.none", "\${folder}/b*", /bin/sh] }
    run: printf '%s\\n' "\${#found[@]} \${found[0]}" "\${#none[@]}" "\${none[@]}" "\${chosen[@]}" > seen`);
  for (const folder of ["in [1] *", "in 1 x"]) mkdirSync(join(p.workdir, folder));
  for (const name of ["b.txt", "A a.txt", ".hidden.txt"]) p.write(`in [1] */${name}`, "");
  // Together these names are longer than an argument may be.
  for (let n = 0; n < 700; n++) p.write(`in [1] */${"x".repeat(200)}${n}.txt`, "");
  p.write("in 1 x/other.txt", "");
  expect(p.run("a")).toBe(0);
  expect(p.read("seen")).toBe("702 in [1] */A a.txt\n0\nin [1] */b.txt\n");
  expect(readdirSync(join(p.workdir, ".flow/p/steps/1/0"))).not.toContain("0.names");
});

test("long lists and rows that many tasks share are stored once", async () => {
  const p = await queued(`
vars: { i: { from: 1001, to: 1100 }, j: { from: 1, to: 50 } }
jobs:
  a: { each: i, outputs: { out: "a/\${i}" }, run: "true" }
  b:
    each: j
    needs: { job: a, when: always }
    inputs: { done: "\${a.out}", listed: { optional: "a/\${all_i}" } }
    run: echo "\${#done[@]} \${#listed[@]} \${listed[-1]}" > seen
  d: { each: j, run: 'cp "$FLOW_ROWS" own' }`);
  expect([p.run("b", 50), p.run("d", 7)]).toEqual([0, 0]);
  expect([p.read("seen"), p.read("own")]).toEqual(["0 100 a/1100\n", "j\n7\n"]);
  const files = readdirSync(join(p.workdir, ".flow/p/steps/1/0"));
  expect(files.filter((name) => /^part|\.rows$/.test(name)).length).toBeLessThan(8);
});

test("a long $FLOW_ROWS arrives whole", async () => {
  const p = await queued(`
vars: { i: { from: 1, to: 3000 } }
jobs: { a: { setup: cd /, run: 'wc -l < "$FLOW_ROWS" > "$FLOW_PIPELINE_DIR/lines"' } }`);
  expect(p.run("a")).toBe(0);
  expect(p.read("lines")).toBe("3001\n");
});

const VALUES = 'cp "$FLOW_VALUES" values.json';
const made = (path, vars = {}) => ({ path, vars });

test("$FLOW_VALUES has the task's values, and each file with the values of its maker", async () => {
  const p = await queued(
    JSON.stringify({
      vars: { s: [`${ODD}"\t`, "z"], k: ["1"], ref: "r\n" },
      jobs: {
        a: { each: "s", outputs: { out: "a/${s}" }, run: 'touch "$out"' },
        b: {
          each: "k",
          resources: { cpus: 1, memory: "100M" },
          inputs: {
            known: "${a.out}",
            found: "a/*",
            mixed: ["/bin/sh", "a/z"],
            raw: "/bin/sh",
            none: { optional: "*.none" },
          },
          outputs: { sum: "values.json" },
          run: `: "$ref" "\${all_s[@]}"; ${VALUES}`,
        },
      },
    }),
  );
  await p.drain();
  const all = [`${ODD}"\t`, "z"];
  const files = all.map((s) => made(`a/${s}`, { s }));
  expect(JSON.parse(p.read("values.json"))).toEqual({
    vars: { k: "1", ref: "r\n", all_s: all },
    inputs: {
      known: files,
      found: files,
      mixed: [made("/bin/sh"), files[1]],
      raw: made("/bin/sh"),
      none: [],
    },
    outputs: { sum: made("values.json", { k: "1" }) },
    cpus: 1,
    memoryMb: 100,
  });
});

test("a called script gets $FLOW_VALUES and the named files, though `run` spells neither", async () => {
  const p = await queued("jobs: { a: { outputs: { out: seen }, run: bash step.sh } }");
  p.write("step.sh", `${VALUES}; echo "$out" > seen`);
  await p.drain();
  expect(p.read("seen")).toBe("seen\n");
  expect(JSON.parse(p.read("values.json"))).toMatchObject({ vars: {}, inputs: {}, memoryMb: null });
});

test.each([
  ["${count.n}", undefined],
  ["${count.n}", "always"],
  ["n/*", undefined],
  ["./n/*", "always"],
])("the arrays beside %s line up with it, when: %s", async (path, when) => {
  const rows = ["out", "bad", ODD, "z"].map((s, n) => ({ s, dose: `${n} mg` }));
  const p = await queued(
    JSON.stringify({
      vars: { rows },
      jobs: {
        count: {
          each: "s",
          except: { s: when ? "out" : ["out", "bad"] },
          outputs: { n: "n/${s}" },
          fresh: false,
          run: 'printf %s "$s" > "$n"; [[ $s != bad ]]',
        },
        table: {
          needs: { job: "count", when },
          inputs: { ns: path },
          run: 'for i in "${!ns[@]}"; do echo "${ns_s[i]}|${ns_dose[i]}|$(< "${ns[i]}")"; done > t',
        },
      },
    }),
  );
  await p.drain();
  expect(p.read("t")).toBe(`${ODD}|2 mg|${ODD}\nz|3 mg|z\n`);
});

test("a match that no task made fails a script that wants its sample", async () => {
  const p = await queued(`
vars: { s: [a] }
jobs:
  count: { each: s, outputs: ["n/\${s}"], run: touch "n/$s" }
  table: { inputs: { ns: "n/*" }, run: 'echo "\${ns_s[@]}" > t' }`);
  expect(p.run("count")).toBe(0);
  p.write("n/stray", "");
  expect(p.run("table")).not.toBe(0);
  expect(readdirSync(p.workdir)).not.toContain("t");
});

test("the choice of a `first` that is taken must exist, and the others need not", async () => {
  const p = await queued(`
vars: { s: [a, b, c] }
jobs:
  j:
    each: s
    inputs: { x: { first: ["\${s}/*.new", "\${s}.raw"] } }
    run: echo "\${x[@]}" >> seen`);
  mkdirSync(join(p.workdir, "a"));
  for (const path of ["a/1.new", "b.raw"]) p.write(path, "");
  await p.drain();
  expect(p.read("seen")).toBe("a/1.new\nb.raw\n");
});
