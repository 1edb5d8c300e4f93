// How a script is run: by the program of its `#!` line, or by a bash that misses no failure.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { queued } from "../model/queued.js";

const one = (job, vars = {}) => queued(JSON.stringify({ vars, jobs: { a: job } }));

test("a #! script is run unchanged by its program, after setup, with a log and retries", async () => {
  const run = `#!/usr/bin/env python3 -u
import os, sys, helpers
open("copy", "w").write(open(__file__).read())
print(helpers.WORD, os.environ["sample"], os.environ["READY"], '$(x) \${y} \`z\` \\\\')
sys.exit(int(os.environ["FLOW_ATTEMPT"]) - 2)
`;
  const job = { each: "sample", setup: "export READY=yes", retry: 1, pass: "^word", run };
  const p = await one(job, { sample: ["S 1"] });
  p.write("helpers.py", "WORD = 'word'");
  expect([p.run("a"), p.read("copy")]).toEqual([0, run]);
  const log = readFileSync((await p.task("a[S 1]")).log, "utf8");
  expect(log).toContain("# script:\n#   #!/usr/bin/env python3 -u\n#   import os");
  expect(log.split("# ---\n")[1]).toBe("word S 1 yes $(x) ${y} `z` \\\n");
});

test.each([
  ["#!/usr/bin/awk -f\nBEGIN { exit 7 }", 7],
  [`#!/usr/bin/env -S WORDS="a b" perl\nexit length $ENV{WORDS}`, 3],
  ["#!/usr/bin/env no-such-program\n", 127],
  ["x=$(false; echo went on)", 1],
  ["f() { (exit 4); echo went on; }; x=$(for i in 1 2; do f; done | wc -l)", 4],
  ["x=$(false; echo on) || exit 9; set +e; y=$(false; echo on); exit $((${#x} + ${#y}))", 4],
])("%j exits with %i", async (run, exitCode) => {
  const p = await one({ run });
  p.run("a");
  expect(await p.task("a")).toMatchObject({ reason: "exit", exitCode });
});

test.each([
  ["booting\\r\\nTEST FAILED\\r\\n", /^line \d+: TEST FAILED$/],
  ["10%%\\rTEST FAILED\\r20%%\\n", /^TEST FAILED$/],
])("a line that ends in CR counts for fail and pass, in %s", async (text, detail) => {
  const run = `printf '${text}'`;
  const jobs = { a: { run, fail: "^TEST FAILED$" }, b: { run, pass: "^TEST FAILED$", fail: "^$" } };
  const p = await queued(JSON.stringify({ jobs }));
  expect([p.run("a"), p.run("b")]).toEqual([1, 0]);
  expect((await p.task("a")).detail).toMatch(detail);
});

test("neither the script nor its lists are on the shell's command line, or passed on", async () => {
  const run = 'echo "${all_word[@]}" >words; cat /proc/$$/cmdline >seen; ! env | grep made-up';
  const p = await one({ run }, { word: ["made-up-1", "made-up-2"] });
  expect([p.run("a"), p.read("words")]).toEqual([0, "made-up-1 made-up-2\n"]);
  expect(p.read("seen").split("\0").slice(1)).toEqual(["-c", 'eval "$__flow_program"', "a", ""]);
});

test("a task's scratch folder is made under the site's", async () => {
  const job = { scratch: true, run: 'echo "$TMPDIR" >seen' };
  const p = await queued(JSON.stringify({ jobs: { a: job } }), { site: { scratch: "$PWD/fast" } });
  p.run("a");
  expect(p.read("seen")).toMatch(new RegExp(`^${p.workdir}/fast/flow\\.\\w{8}\n$`));
});
