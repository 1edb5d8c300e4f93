import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { printed, project } from "./project.js";

const SAMPLES = `
vars:
  sample: [S1, S2, S3]
  bad: S2
jobs:
  align:
    each: sample
    run: |
      echo "aligning $sample"
      [ "$sample" != "$bad" ] || exit 3
  merge:
    needs: align
    run: echo merged
`;

/** Runs until the test writes the file "go". */
const HELD = `
jobs:
  slow:
    run: echo started; touch started; until [ -e go ]; do sleep 0.1; done; echo ended
  next:
    needs: slow
    run: echo next
`;

const output = (log: string) => log.replace(/^#.*\n/gm, "");

async function held() {
  const run = project({ "p.yaml": HELD });
  await run.flow("submit");
  await expect.poll(() => existsSync(join(run.folder, "started")), { timeout: 30_000 }).toBe(true);
  return run;
}

test("a failure is shown, read, and mended", async () => {
  const { flow, json } = project({ "p.yaml": SAMPLES });
  expect((await flow("status")).stdout).toMatchInlineSnapshot(`
    "p: not submitted yet, 4 tasks

    JOB    STATE  DONE
    align  new     0/3
    merge  new     0/1

    Run it: flow submit
    "
  `);
  expect(await flow("submit", "p.yaml")).toMatchInlineSnapshot(`
    {
      "exitCode": 0,
      "stderr": "",
      "stdout": "p: submitted 4 tasks to local

    JOB    TASKS  WHY
    align      3  new
    merge      1  new

    See how it goes: flow status p.yaml
    ",
    }
  `);

  const waited = await flow("wait", "p.yaml");
  expect(waited.exitCode).toBe(1);
  expect(waited.stdout).toMatchInlineSnapshot(`
    "p: failed on local, 2 of 4 tasks done

    JOB    STATE    DONE
    align  failed    2/3  1 failed
    merge  blocked   0/1

    Failed:
      align[S2]  exit 3  .flow/p/logs/1/align.1.2.log
        aligning S2

    Read the logs:  flow logs p.yaml --failed
    Run them again: flow resubmit p.yaml
    "
  `);
  expect(await flow("status", "p.yaml")).toEqual({
    exitCode: 0,
    stdout: waited.stdout,
    stderr: "",
  });
  expect(await json("wait")).toEqual({ succeeded: false, ...(await json("status")) });

  expect(output((await flow("logs", "--failed")).stdout)).toBe("aligning S2\n");
  expect(output((await flow("logs", "p.yaml", "align")).stdout)).toMatchInlineSnapshot(`
    "==> align[S1] <==
    aligning S1

    ==> align[S2], exit 3 <==
    aligning S2

    ==> align[S3] <==
    aligning S3
    "
  `);
  expect(await flow("logs", "merge")).toMatchInlineSnapshot(`
    {
      "exitCode": 0,
      "stderr": "No log: merge is blocked (align[S2] failed).
    ",
      "stdout": "",
    }
  `);

  const mended = await flow("resubmit", "align[S2]", "--set", "bad=none", "--wait");
  // The tasks did not run with the pipeline's values, so they are outdated.
  expect(mended.exitCode).toBe(1);
  expect(mended.stdout).toMatchInlineSnapshot(`
    "p: submitted 2 tasks to local (unchanged: 2 done)
    With --set bad=none

    JOB    TASKS  WHY
    align      1  align[S2]: failed (exit 3)
    merge      1  align[S2] runs again

    p: outdated on local, 2 of 4 tasks done

    JOB    STATE     DONE
    align  outdated   2/3  1 outdated; align[S2]: $bad changed: it ran with resubmit --set bad
    merge  outdated   0/1

    See what changed: flow submit --dry-run
    Run the rest:     flow submit
    "
  `);
  expect(await json("logs", "align:sample=S2", "--attempt", "1")).toMatchInlineSnapshot(`
    {
      "logs": [
        {
          "attempt": 1,
          "exitCode": 3,
          "id": "align[S2]",
          "job": "align",
          "log": "$PWD/.flow/p/logs/1/align.1.2.log",
          "reason": "exit",
          "setAside": [],
          "state": "failed",
          "vars": {
            "sample": "S2",
          },
        },
      ],
      "pipeline": "p",
    }
  `);
  expect(await flow("logs", "align[S2]", "--attempt", "3")).toMatchInlineSnapshot(`
    {
      "exitCode": 2,
      "stderr": "flow: there is no log of attempt 3 of align[S2]
      Attempts with a log: 1, 2
    ",
      "stdout": "",
    }
  `);

  expect((await flow("clean")).stdout).toBe("p: removed 1 old attempt; outputs are untouched\n");
  expect((await flow("clean", "--all")).stdout).toBe(
    "p: removed the run's state and logs; outputs are untouched\n",
  );
  expect((await json("status")).counts).toEqual({ new: 4 });
});

test("a dry run gives reasons, and a submit with nothing to do says so", async () => {
  const { flow, write, json } = project({ "p.yaml": SAMPLES });
  expect(await json("submit", "--set", "bad=no one", "--wait")).toMatchObject({
    succeeded: true,
    counts: { done: 4 },
  });
  expect((await flow("submit")).stdout).toMatchInlineSnapshot(`
    "p: nothing to submit (4 done)
    With --set bad='no one'
    "
  `);
  write("p.yaml", SAMPLES.replace("aligning", "mapping").replace("S3", "S3, S4"));
  expect((await flow("status")).stdout).toMatchInlineSnapshot(`
    "p: outdated on local, 0 of 5 tasks done

    JOB    STATE     DONE
    align  outdated   0/4  3 outdated, 1 new; align[S1]: script changed
    merge  outdated   0/1

    See what changed: flow submit --dry-run
    Run the rest:     flow submit
    "
  `);
  expect((await flow("submit", "--dry-run")).stdout).toMatchInlineSnapshot(`
    "p: would submit 5 tasks to local
    With --set bad='no one'

    JOB    TASKS  WHY
    align      4  align[S1] and 2 more: script changed
                  1 new
    merge      1  align[S1] runs again

    This was a dry run: nothing was submitted.
    "
  `);
});

test("a failed task is found by its output, with its line, its bar and what it set aside", async () => {
  const { flow, onTerminal, bash } = project({
    "p.yaml": `vars: { n: [1, 2] }
jobs:
  a: { each: n, resources: { time: 5m }, outputs: "out/\${n}", run: echo half > "out/$n"; test $n = 1 }
`,
  });
  const aside = "Set aside, what attempt 1 wrote: .flow/.set-aside/p/a[2]/failed-1/out/2\n";
  expect((await flow("submit", "--wait")).stdout).toContain(aside);
  expect((await flow("logs", "out/2")).stderr).toBe(aside);
  expect((await flow("status", "out/2")).stdout).toMatch(
    /\n\nTASK +STATE +ID +TIME +LIMIT +NODE +LOG, OR WHY\na\[2\] +failed +\S+ +[\d.]+s +5m +\S+ +\S+a.1.2.log {2}exit 1\n$/,
  );
  expect(await onTerminal("NO_COLOR=1 flow status --watch")).toContain("[##########xxxxxxxxxx]");
  expect(JSON.parse((await flow("status", "--watch", "--json")).stdout).counts).toEqual({
    done: 1,
    failed: 1,
  });
  expect((await bash("cd out && flow why 1")).stdout).toMatch(/^1 was made by a\[1\]\.\n/);
});

test("suggested commands name the same run", async () => {
  const { flow, bash } = project({ "my flows/p.yaml": SAMPLES, "out/.keep": "" });
  const { stdout } = await flow(
    "submit",
    "my flows/p.yaml",
    "--name",
    "night",
    "--workdir",
    "out",
    "--wait",
  );
  const command = /^Read the logs: +(.*)/m.exec(stdout)![1]!;
  expect(command).toBe("flow logs 'my flows/p.yaml' --failed --workdir out --name night");
  expect(output((await bash(command)).stdout)).toBe("aligning S2\n");
});

test("a file named like a job is not taken for the pipeline, and a pipeline needs no ending", async () => {
  const { flow } = project({ Flowfile: SAMPLES, merge: "an output" });
  await flow("submit", "Flowfile", "--set", "bad=none", "--wait");
  expect(output((await flow("logs", "merge")).stdout)).toBe("merged\n");
  expect(output((await flow("logs", "Flowfile", "merge")).stdout)).toBe("merged\n");
});

test("control characters reach a pipe from logs, and a terminal never", async () => {
  const pipeline = String.raw`
vars:
  v: ["a\e[2Jb"]
jobs:
  say:
    each: v
    fail: ERROR
    run: printf 'ERROR \e]0;title\a \e[31mred\e[0m %s\n' "$v"
`;
  const { flow, onTerminal } = project({ "p.yaml": pipeline });
  expect((await flow("submit", "--wait")).stdout).toMatchInlineSnapshot(`
    "p: submitted 1 task to local

    JOB  TASKS  WHY
    say      1  new

    p: failed on local, 0 of 1 task done

    JOB  STATE   DONE
    say  failed   0/1

    Failed:
      say[a%1B%5B2Jb]  log pattern  .flow/p/logs/1/say.1.1.log
        line 8: ERROR  red ab

    Read the logs:  flow logs --failed
    Run them again: flow resubmit
    "
  `);
  expect(output((await flow("logs")).stdout)).toBe(
    "ERROR \x1b]0;title\x07 \x1b[31mred\x1b[0m a\x1b[2Jb\n",
  );
  expect(output(await onTerminal("flow logs"))).toBe(
    "ERROR \\x1b]0;title\\x07 \x1b[31mred\x1b[0m a\\x1b[2Jb\n\x1b[0m",
  );
  expect(output(await onTerminal("NO_COLOR=1 flow logs"))).toBe(
    "ERROR \\x1b]0;title\\x07 red a\\x1b[2Jb\n",
  );
});

describe("while tasks run", () => {
  test("logs --follow prints output as it comes, and tasks as they start", async () => {
    const { start, write } = await held();
    const following = start("logs", "--follow");
    await printed(following.stdout, "\nstarted\n");
    write("go", "");
    const { exitCode, stdout } = await following;
    expect([exitCode, output(stdout)]).toEqual([
      0,
      "==> slow <==\nstarted\nended\n\n==> next <==\nnext\n",
    ]);
  });

  test("logs --follow goes on into a retry", async () => {
    const run =
      'echo "try $FLOW_ATTEMPT"; until [ -e go ]; do sleep 0.1; done; [ "$FLOW_ATTEMPT" = 3 ]';
    const { start, write, flow } = project({
      "p.yaml": `jobs:\n  a:\n    retry: 2\n    run: ${run}\n`,
    });
    await flow("submit");
    const following = start("logs", "a", "--follow");
    await printed(following.stdout, "\ntry 1\n");
    write("go", "");
    const { stdout } = await following;
    expect(stdout.match(/^(try|==> a, attempt) \d/gm)).toEqual([
      "try 1",
      "==> a, attempt 2",
      "try 2",
      "==> a, attempt 3",
      "try 3",
    ]);
  });

  test("status --watch shows each change, and ends with the run", async () => {
    const { start, write, flow } = await held();
    const first = (await flow("status")).stdout;
    expect(first).toMatchInlineSnapshot(`
      "p: running on local, 0 of 2 tasks done

      JOB   STATE    DONE
      slow  running   0/1
      next  queued    0/1
      "
    `);
    const watching = start("status", "--watch");
    await printed(watching.stdout, first);
    write("go", "");
    const { exitCode, stdout } = await watching;
    const last = (await flow("status")).stdout;
    expect([exitCode, stdout.slice(-last.length)]).toEqual([0, last]);
  });

  test("Ctrl-C ends a wait with 130 and leaves them running; cancel ends them", async () => {
    const { start, flow } = await held();
    const waiting = start("wait");
    await printed(waiting.stderr, "Waiting");
    waiting.kill("SIGINT");
    const { exitCode, stderr } = await waiting;
    expect(exitCode).toBe(130);
    expect(stderr).toMatchInlineSnapshot(`
      "Waiting: 1 running, 1 queued
      flow: interrupted: the run goes on. See it with flow status, or stop it with flow cancel.
      "
    `);
    expect(await flow("clean")).toMatchInlineSnapshot(`
      {
        "exitCode": 2,
        "stderr": "flow: "p" has tasks that are queued or running
        Wait for them with flow wait, or stop them with flow cancel.
      ",
        "stdout": "",
      }
    `);
    expect(await flow("cancel", "slow")).toMatchInlineSnapshot(`
      {
        "exitCode": 0,
        "stderr": "",
        "stdout": "p: cancelled 2 tasks

      JOB   TASKS
      slow      1
      next      1

      Run them again: flow resubmit
      ",
      }
    `);
    expect((await flow("wait")).stdout).toMatchInlineSnapshot(`
      "p: cancelled on local, 0 of 2 tasks done

      JOB   STATE      DONE
      slow  cancelled   0/1
      next  cancelled   0/1

      Run them again: flow resubmit
      "
    `);
  });
});

test("graph and report show the run, in the format that the file's ending names", async () => {
  const { flow, read } = project({ "p.yaml": SAMPLES });
  expect((await flow("graph")).stdout).toBe("●  align  3 tasks\n│\n■  merge\n");
  await flow("submit", "--wait");
  expect((await flow("graph")).stdout).toBe("●  align  2 done, 1 failed\n│\n■  merge  blocked\n");
  expect((await flow("graph", "-o", "g.svg")).stdout).toBe("Wrote g.svg\n");
  expect(read("g.svg")).toMatch(/^<svg .*>2 done, 1 failed<.*<\/svg>\n$/s);
  expect((await flow("report")).stdout).toBe("Wrote p-report.html\n");
  expect(read("p-report.html")).toContain("<pre>\naligning S2</pre>");
  await flow("report", "-o", "r.xml");
  expect(read("r.xml")).toContain(
    '<testsuites name="p" tests="4" failures="1" errors="0" skipped="1"',
  );
});
