// Reports on runs that really happen, on this machine.
import { createHash } from "node:crypto";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project } from "../cli/project.js";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

/** Without the figures that differ from run to run. */
function steady(markdown: string): string {
  return markdown
    .replace(/\d{4}-\d\d-\d\d \d\d:\d\d UTC\S*/g, "TIME")
    .replace(/^- Most used.*\n/gm, "")
    .replace(/[0-9a-f]{64}/g, "SUM");
}

const PIPELINE = `
vars:
  samples: { sheet: samples.csv }
  depth: 20
  mode: fast
jobs:
  call:
    each: sample
    resources: { memory: 200M, time: 10m }
    setup: export LC_ALL=C
    run: echo "$sample $note $depth" && test ! -e "$sample.broken"
`;

test("the methods report describes what ran, not what the files hold now", async () => {
  const sheet = "sample,note\r\nS1,*a* | <b>\r\n";
  const { flow, write, read } = project({ "p.yaml": PIPELINE, "samples.csv": sheet });
  expect(await flow("report", "--format", "methods")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("has not been submitted"),
  });
  await flow("submit", "--wait", "--set", "mode=exact");
  await flow("report", "-o", "methods.md");
  const before = read("methods.md");
  expect(before).toContain(`of the file: \`${sha256(sheet)}\``);
  expect(before).toContain(`as read: \`${sha256("sample\tnote\nS1\t*a* | <b>\n")}\``);
  expect(steady(before)).toMatchInlineSnapshot(`
    "# Methods: \`p\`

    The pipeline \`p.yaml\` was run with flow. As last submitted, it has 1 task in 1 job. Each task is described as it last ran, whatever the files hold now.

    These steps queued the tasks:

    | Step | Command | Time | Scheduler | Tasks |
    | --- | --- | --- | --- | --- |
    | 1 | submit | TIME | local | 1 |

    ## Parameters

    | Name | Value | Note |
    | --- | --- | --- |
    | \`depth\` | \`20\` |  |
    | \`mode\` | \`exact\` | given with \`--set\` |

    ## Sheets

    ### \`samples\`: \`samples.csv\`

    - 1 row
    - SHA-256 of the table as read: \`SUM\`
    - SHA-256 of the file: \`SUM\`

    | \`sample\` | \`note\` |
    | --- | --- |
    | \`S1\` | \`*a* \\| <b>\` |

    ## Jobs

    ### \`call\`

    - Tasks: 1 done

    Resources asked for: \`memory: 200M, time: 10m\`.

    Values:

    \`\`\`bash
    depth=20
    \`\`\`

    Setup:

    \`\`\`bash
    export LC_ALL=C
    \`\`\`

    Script:

    \`\`\`bash
    echo "$sample $note $depth" && test ! -e "$sample.broken"
    \`\`\`
    "
  `);

  write("p.yaml", "jobs:\n  other: { run: echo edited }\n");
  write("samples.csv", "sample,note\nS9,edited\n");
  expect((await flow("report", "--format", "methods")).stdout).toBe(
    before.replace(/SHA-256 of the file: .*/, "The file has been changed or removed since."),
  );
});

test("the methods report says where tasks ran under different scripts or values", async () => {
  const files = { "p.yaml": PIPELINE, "samples.csv": "sample,note\nS1,a\n", "S3.broken": "" };
  const { flow, write, read, folder } = project(files);
  const methods = async () => steady((await flow("report", "--format", "methods")).stdout);
  await flow("submit", "--wait");
  write("samples.csv", "sample,note\nS1,a\nS2,b\nS3,c\n");
  await flow("submit", "--wait");
  const grown = await methods();
  expect(grown).toContain("**Tasks ran under 2 different contents.**");
  expect(grown).toContain("**The run is not complete:** 2 done, 1 failed.");
  expect(grown).not.toContain("Its tasks ran under different");

  rmSync(join(folder, "S3.broken"));
  await flow("resubmit", "--wait", "--set", "depth=5");
  const mixed = await methods();
  expect(mixed).toContain("**Its tasks ran under different values of `depth`.**");
  expect(mixed).toContain("| `depth` | `20` | only in steps 1, 2 |");
  expect(mixed).toContain("| `depth` | `5` | given with `--set`; only in step 3 |");
  expect(mixed).toMatch(/#### 1 task of step 3\n\n`call\[S3\]`[^#]*depth=5/);

  await flow("clean");
  expect(await methods()).toBe(mixed);

  // Only S1 gets past the new job, so the other samples keep the results of the old script.
  const gate = "    needs: gate\n  gate: { each: sample, run: test $sample = S1 }\n";
  write("p.yaml", PIPELINE.replace("echo", "echo new") + gate);
  await flow("submit", "--wait");
  const edited = await methods();
  expect(edited).toContain("**Its tasks ran under different scripts and values of `depth`.**");
  expect(edited.match(/^echo (new )?"/gm)).toEqual(['echo "', 'echo "', 'echo new "']);
  await flow("report");
  expect(read("p-report.html")).toContain("tasks ran under different scripts");
});

test("the methods report gives every kind of variable, and the numbers drawn", async () => {
  const { flow, json, write } = project({
    "a.fq": "",
    "vars.yaml": "ref: hg38\n",
    "names.txt": "x\n",
    "p.yaml": `
vars:
  ref: { required: the reference }
  index: \${ref}.idx
  chrom: [chr1, chr2]
  n: { from: 2, to: 6, step: 2 }
  fq: { glob: "*.fq" }
  part: { total: 10, size: 5 }
  lr: { random: 2, from: 0.001, to: 0.1, scale: log }
  name: { lines: names.txt }
  sizes: [{ size: big, mem: 1G }]
jobs:
  train: { each: lr, env: { INDEX: "\${index}" }, run: "true" }
`,
  });
  await flow("submit", "--wait", "--vars", "vars.yaml");
  write("vars.yaml", "ref: edited\n");
  const rates = (await json("status")).tasks.map(({ vars }) => `\`${vars.lr}\``).join(", ");
  const { stdout } = await flow("report", "--format", "methods");
  const variables = steady(stdout)
    .replace(rates, "RATES")
    .split(/^## (?:Parameters|Jobs)/m)[1];
  expect(variables).toMatchInlineSnapshot(`
    "

    | Name | Value | Note |
    | --- | --- | --- |
    | \`ref\` | \`hg38\` |  |
    | \`index\` | \`hg38.idx\` |  |
    | \`chrom\` | \`chr1\`, \`chr2\` |  |
    | \`n\` | \`from: 2, to: 6, step: 2\` |  |
    | \`fq\` | \`glob: *.fq\` gave \`a.fq\` |  |
    | \`part\` | \`total: 10, size: 5\` |  |
    | \`lr\` | \`random: 2, from: 0.001, to: 0.1, scale: log\` gave RATES |  |

    ## Sheets

    ### \`name\`: \`names.txt\`

    - 1 row
    - SHA-256 of the table as read: \`SUM\`
    - SHA-256 of the file: \`SUM\`

    | \`name\` |
    | --- |
    | \`x\` |

    ### \`sizes\`

    - 1 row
    - SHA-256 of the table as read: \`SUM\`
    - The table is written in the pipeline.

    | \`size\` | \`mem\` |
    | --- | --- |
    | \`big\` | \`1G\` |

    "
  `);
  expect(stdout).toContain("INDEX=hg38.idx");
});

test("both reports give a job's files, and each output of its versions command", async () => {
  const { flow, read } = project({
    "p.yaml": `
vars: { n: [1, 2, 3], out: results }
jobs:
  make:
    each: n
    outputs: { part: "\${out}/\${n}.txt" }
    versions: printf '\\033[1mtool\\033[m 1.%s\\n' $((n / 3))
    run: touch "$part"
  join:
    inputs: { parts: "\${make.part}" }
    versions: echo cat 9
    run: cat "\${parts[@]}"
`,
  });
  await flow("submit", "--wait");
  const { stdout } = await flow("report", "--format", "methods");
  const blocks = [...stdout.matchAll(/(.*):\n\n```text\n(.*)/g)].map((found) => found.slice(1));
  expect(blocks).toEqual([
    ["Outputs", "part: results/${n}.txt"],
    ["Versions in 2 of 3 tasks", "tool 1.0"],
    ["Versions in 1 of 3 tasks", "tool 1.1"],
    ["Inputs", "parts: ${make.part}"],
    ["Versions", "cat 9"],
  ]);
  await flow("report");
  expect(read("p-report.html")).toContain("<small>Versions</small><pre>\ncat 9</pre>");
});

test("the page knows what blocks a task, how long one has waited, and what to type", async () => {
  const { flow, read } = project({
    "p.yaml": `
jobs:
  first: { run: exit 3 }
  second: { needs: first, run: "true" }
  third: { needs: second, run: "true" }
  long: { needs: { job: first, when: always }, run: sleep 600 }
  last: { needs: long, run: "true" }
`,
  });
  await flow("submit");
  await flow("logs", "first", "--follow");
  await flow("report");
  const html = read("p-report.html");
  const rows = JSON.parse(/id="data">(.*?)<\/script>/s.exec(html)[1]);
  const row = (id: string) => rows.find((one) => one[0] === id);
  expect(row("third")).toEqual([
    "third",
    "blocked",
    null,
    null,
    null,
    null,
    null,
    "",
    "first failed",
  ]);
  expect(row("last").slice(1, 4)).toEqual(["queued", null, expect.any(Number)]);
  expect(html).toContain("<dd>p.yaml</dd>");
  expect(html).toContain("<code>flow resubmit</code>");
});

test("no report holds a secret, and none replaces a file that is not a report", async () => {
  const { flow, read, write } = project({
    "users.csv": "user,db_password\nann,from-a-sheet\n",
    "p.yaml": `
vars:
  api_token: { required: the token }
  pin_secret: "4711"
  url: "https://x/\${pin_secret}"
  users: { sheet: users.csv }
jobs:
  work:
    each: user
    env: { AWS_SECRET_KEY: in-the-pipeline }
    run: 'echo "error: $api_token $db_password $AWS_SECRET_KEY"; test -z "$url"'
`,
  });
  const { stdout } = await flow("submit", "--wait", "--set", "api_token=it's<made-up>");
  expect(stdout).toContain("With --set api_token=********");
  expect(stdout).not.toContain("made-up");
  write("p-report.html", "results");
  expect(await flow("report")).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("-o "),
  });
  expect(read("p-report.html")).toBe("results");
  for (const name of ["p-report.html", "r.md", "r.xml"]) {
    await flow("report", "-o", name);
    expect(read(name)).toContain("********");
    expect(read(name)).not.toMatch(/made-up|from-a-sheet|in-the-pipeline|[`=/]4711/);
  }
  expect((await flow("report")).exitCode).toBe(0);
});

test("the methods report has the checksum of each script as it was called", async () => {
  const { flow, write } = project({
    "p.yaml":
      "vars: { n: [1, 2] }\njobs:\n  a: { each: n, inputs: '${n}.txt', run: bash tool.sh }\n",
    ...{ "tool.sh": "true\n", "1.txt": "", "2.txt": "" },
  });
  await flow("submit", "--wait");
  write("tool.sh", "false\n");
  const { stdout } = await flow("report", "--format", "methods");
  const [, checksum] = /that it reads:\n\n```text\ntool.sh {2}sha256:(\w{16,})\n```/.exec(stdout);
  expect(sha256("true\n").startsWith(checksum)).toBe(true);
});
