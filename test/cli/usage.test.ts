import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { version } from "../../package.json";
import { buildProgram } from "../../src/cli/program.js";
import { project } from "./project.js";

const SMALL =
  "vars:\n  n: [1, 2]\njobs:\n  a:\n    each: n\n    run: echo $n\n  b:\n    needs: a\n    run: echo\n";

test("--version", async () => {
  expect(await project().flow("--version")).toEqual({
    exitCode: 0,
    stdout: `${version}\n`,
    stderr: "",
  });
});

test("every command's help has an example that uses it", () => {
  const commands = buildProgram("", () => {}).commands.filter(
    (command) => command.name() !== "__complete",
  );
  for (const command of commands) {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help).toMatch(new RegExp(`^Examples?:\n  .*flow ${command.name()}`, "m"));
  }
  expect(commands).toHaveLength(17);
});

test("help is a result when it is asked for, and a mistake when no command is given", async () => {
  const { flow } = project();
  const asked = await flow("--help");
  expect(asked).toMatchInlineSnapshot(`
    {
      "exitCode": 0,
      "stderr": "",
      "stdout": "Usage: flow COMMAND [FILE] [options]

    Submit a YAML pipeline to Slurm, Grid Engine, LSF, PBS or YARN, and log out.

    Options:
      --version   print flow's version
      -h, --help  show this help

    Commands:
      validate    report every problem in a pipeline
      submit      queue what is not yet done, queued or running, and exit
      resubmit    queue again what failed or was cancelled, and what waits on it
      status      show each job's state, then the failures
      logs        print tasks' logs
      shell       start a shell with one task's variables, setup and container
      wait        wait until the run has ended; exit 1 if a task did not succeed
      verify      list done tasks whose outputs are missing or have changed
      cancel      cancel everything, or some tasks and what can no longer run
      clean       remove old attempts' logs, or tidy what is left over
      why         say what made a file or a task's result, and from what
      graph       draw the jobs, coloured by state once there is a run
      report      write a page on the run: timeline, failures, resources used
      init        write a small pipeline to start from
      doctor      check the scheduler, its limits and the work directory
      time-left   print the seconds left to this batch job; exit 1 if unknown
      completion  print the script that completes flow's commands
      help        show a command's help

    Examples:
      flow init
      flow submit pipeline.yaml
      flow status pipeline.yaml
    ",
    }
  `);
  expect(await flow()).toEqual({ exitCode: 2, stdout: "", stderr: asked.stdout });
  expect(await flow("help")).toEqual(asked);
});

test.each([
  ["sumbit", "flow: unknown command 'sumbit'; did you mean submit?\n  See: flow --help\n"],
  [
    "submit --dryrun",
    "flow: unknown option '--dryrun'; did you mean --dry-run?\n  See: flow submit --help\n",
  ],
  [
    "submit --set ref",
    "flow: option '--set <NAME=VALUE>' argument 'ref' is invalid. Write it as NAME=VALUE.\n  See: flow submit --help\n",
  ],
  [
    "logs --follow --json",
    "flow: option '-f, --follow' cannot be used with option '--json'\n  See: flow logs --help\n",
  ],
])("flow %s is refused", async (line, stderr) => {
  expect(await project().flow(...line.split(" "))).toMatchObject({ exitCode: 2, stderr });
});

describe("validate", () => {
  const WRONG =
    "jobs:\n  align:\n    run: echo\n    resources: { memory: 16 }\n  merge:\n    needs: algin\n    run: echo\n";

  test("counts the jobs and tasks of a sound pipeline", async () => {
    const { flow } = project({ "p.yaml": SMALL });
    expect(await flow("validate", "p.yaml")).toEqual({
      exitCode: 0,
      stdout: "p.yaml is valid: 2 jobs, 3 tasks\n",
      stderr: "",
    });
    expect((await flow("validate", "--set", "n=1,2,3", "--json")).stdout).toMatchInlineSnapshot(`
      "{
        "pipeline": "p",
        "workdir": "$PWD",
        "jobs": [
          {"name":"a","needs":[],"tasks":3},
          {"name":"b","needs":["a"],"tasks":1}
        ],
        "warnings": []
      }
      "
    `);
  });

  test("points at every problem", async () => {
    expect(await project({ "p.yaml": WRONG }).flow("validate")).toMatchInlineSnapshot(`
      {
        "exitCode": 2,
        "stderr": "p.yaml:4:26 memory "16" needs a unit, such as 16M or 16G
        4 |     resources: { memory: 16 }
          |                          ^

      p.yaml:6:12 no job named "algin"; did you mean "align"?
        6 |     needs: algin
          |            ^

      2 errors
      ",
        "stdout": "",
      }
    `);
  });

  test("gives the problems as JSON too", async () => {
    expect(await project({ "p.yaml": WRONG }).json("validate", "p.yaml")).toMatchInlineSnapshot(`
      {
        "error": {
          "exitCode": 2,
          "message": "p.yaml:4:26 memory "16" needs a unit, such as 16M or 16G
      p.yaml:6:12 no job named "algin"; did you mean "align"?",
          "problems": [
            {
              "message": "memory "16" needs a unit, such as 16M or 16G",
              "place": {
                "column": 26,
                "file": "p.yaml",
                "line": 4,
                "source": "    resources: { memory: 16 }",
              },
              "severity": "error",
            },
            {
              "message": "no job named "algin"; did you mean "align"?",
              "place": {
                "column": 12,
                "file": "p.yaml",
                "line": 6,
                "source": "    needs: algin",
              },
              "severity": "error",
            },
          ],
        },
      }
    `);
  });
});

describe("init", () => {
  test("writes a pipeline that runs, and names a schema that is there", async () => {
    const { flow, read } = project();
    expect((await flow("init")).stdout).toBe(
      "Wrote pipeline.yaml\n\nRun it: flow submit pipeline.yaml --wait\n",
    );
    expect((await flow("submit", "pipeline.yaml", "--wait")).exitCode).toBe(0);
    expect(read("greetings.txt")).toBe("Hello, Ada!\nHello, Grace!\nHello, Edsger!\n");
    const schema = /^# yaml-language-server: \$schema=(.*)/.exec(read("pipeline.yaml"))![1]!;
    expect(JSON.parse(readFileSync(fileURLToPath(schema), "utf8")).title).toBe("a flow pipeline");
  });

  test("never overwrites", async () => {
    const { flow, read } = project({ "pipeline.yaml": "mine" });
    expect(await flow("init")).toEqual({
      exitCode: 2,
      stdout: "",
      stderr:
        "flow: pipeline.yaml exists already, and was left as it is\n  Choose another name: flow init other.yaml\n",
    });
    expect(read("pipeline.yaml")).toBe("mine");
  });
});

describe("where output goes", () => {
  test("a closed pipe is no error", async () => {
    const { bash } = project({ "p.yaml": SMALL.replace("[1, 2]", "{ from: 1, to: 5000 }") });
    const result = await bash("set -o pipefail; flow submit --dry-run --json | head -n 1");
    expect(result).toEqual({ exitCode: 0, stdout: "{\n", stderr: "" });
  });

  test.runIf(existsSync("/dev/full"))("a full disk is", async () => {
    const { bash } = project({ "p.yaml": SMALL });
    const hint = "no space left on device\n  Free some space, then run the same command again.\n";
    expect(await bash("flow status > /dev/full")).toMatchObject({
      exitCode: 2,
      stderr: `flow: cannot write standard output: ${hint}`,
    });
    expect(await bash("flow graph -o /dev/full")).toMatchObject({
      exitCode: 2,
      stderr: `flow: cannot write /dev/full: ${hint}`,
    });
  });

  test("colour is for terminals, unless NO_COLOR is set", async () => {
    const { bash, onTerminal } = project({ "p.yaml": SMALL });
    const plain = (await bash("flow status")).stdout;
    const coloured = await onTerminal("flow status");
    expect(coloured).not.toBe(plain);
    expect(coloured.replace(/\x1b\[\d+m/g, "")).toBe(plain);
    expect(await onTerminal("NO_COLOR=1 flow status")).toBe(plain);
  });
});

test("time-left prints nothing outside a job, and a task's own limit inside one", async () => {
  const { flow, read, json } = project({
    "p.yaml": "jobs:\n  a:\n    resources: { time: 1h }\n    run: flow time-left > left\n",
  });
  expect(await flow("time-left")).toEqual({ exitCode: 1, stdout: "", stderr: "" });
  const unknown = { used: null, allowed: null };
  expect(await json("time-left")).toEqual({ secondsLeft: null, wall: unknown, cpu: unknown });
  await flow("submit", "--wait");
  expect(read("left")).toMatch(/^(35\d\d|3600)\n$/);
});

test("doctor lines up its findings, and gives the same as JSON", async () => {
  const { flow, json } = project();
  const [{ exitCode, stdout }, { ok, findings }] = await Promise.all([
    flow("doctor"),
    json("doctor"),
  ]);
  expect([exitCode, ok]).toEqual([0, true]);
  expect(findings).toContainEqual({ name: "work directory", ok: true, text: "$PWD" });
  expect(stdout.match(/^ok .*/gm)!.map((line) => line.split(/ {2,}/)[1])).toEqual(
    findings.map(({ name }) => name),
  );
});
