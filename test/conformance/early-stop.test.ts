// Tasks that a scheduler starts and that then do not run, and tasks that it never starts.
import { expect } from "vitest";
import { conform, on, states, until } from "./rig/index.js";
import { Shims } from "./rig/shims.js";

conform(
  "a task is spared if its parent comes out the same, and put off if it lacks a file",
  async (p) => {
    p.write("list", "1 a\n2 a\n");
    p.pipeline(`
    vars:
      n: [1, 2]
    jobs:
      split:
        inputs: [list]
        outputs: [parts]
        complete-outputs: true
        run: work; mkdir parts; while read -r i text; do echo "$text" > "parts/$i"; done < list
      copy:
        each: n
        inputs: { part: "parts/\${n}" }
        outputs: { out: "\${n}.txt" }
        temp: ["\${out}"]
        run: work; cp "$part" "$out"
      gather:
        inputs: { all: "\${copy.out}" }
        outputs: [all.txt]
        run: work; cat "\${all[@]}" > all.txt
  `);
    await p.run();
    p.forget();
    p.write("list", "1 a\n2 b\n");
    expect((await p.run()).counts).toEqual({ done: 4 });
    expect(p.trace.started).toEqual(["copy[1]", "copy[2]", "gather", "split"]);
    expect(p.read("all.txt")).toBe("a\nb\n");

    p.forget();
    p.write("list", "2 b\n1 a\n");
    expect((await p.run()).counts).toEqual({ done: 4 });
    expect(p.trace.started).toEqual(["split"]);
  },
);

on("slurm", "a child that Slurm cancelled although its parent is done is due again", async (p) => {
  p.pipeline("jobs: { a: { run: work }, b: { needs: a, run: work } }");
  // This stands in for a job that Slurm calls OUT_OF_MEMORY after its task has succeeded.
  new Shims(p).intercept(`
    if [[ $* == *--job-name=a.* ]]; then args[-1]="\${args[-1]/exec /}; exit 1"; fi
    real`);
  await p.submit();
  await until("b to leave the queue", async () => states(await p.status()).b !== "queued");
  expect((await p.status()).tasks[1].detail).toMatch(/^the scheduler cancelled it/);
  expect(states(await p.wait())).toEqual({ a: "done", b: "done" });
});
