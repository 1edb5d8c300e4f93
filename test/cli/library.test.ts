import { join } from "node:path";
import { expect, test } from "vitest";
import * as library from "../../src/index.js";
import { project } from "./project.js";

test("the library exports what it documents, and no more", () => {
  const names =
    "FlowError InputError SchedulerError cancel load methodsReport plan resubmit status submit taskScript verify wait watch why";
  expect(Object.keys(library).sort().join(" ")).toBe(names);
});

test("the methods report is the command's, for a pipeline with a vars file", async () => {
  const { flow, folder } = project({
    "p.yaml": "vars: { ref: { required: a genome } }\njobs:\n  a: { run: echo $ref }\n",
    "v.yaml": "ref: mm39.fa\n",
  });
  const pipeline = await library.load(join(folder, "p.yaml"), { vars: join(folder, "v.yaml") });
  await library.submit(pipeline, { scheduler: "local" });
  await library.wait(pipeline);
  const report = await library.methodsReport(pipeline);
  expect(report).toContain("| `ref` | `mm39.fa` |");
  expect(report).toBe((await flow("report", "--format", "methods")).stdout);
});

test("a mistake is thrown with its place", async () => {
  const file = join(
    project({ "p.yaml": "jobs:\n  a: { run: echo, needs: b }\n" }).folder,
    "p.yaml",
  );
  const error = await library.submit(file).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(library.InputError);
  expect(error.problems).toMatchObject([
    { severity: "error", place: { file, line: 2, column: 26 } },
  ]);
});

test("a program that uses it sees events, and nothing is printed for it", async () => {
  const { bash } = project({
    "p.yaml": "jobs:\n  a: { run: test -e mended }\n",
    "main.mjs": `
      import { writeFileSync } from "node:fs";
      import { cancel, resubmit, status, submit, wait } from "flow-submit";
      const events = new Set();
      const onEvent = (event) => events.add(event.type);
      await submit("p.yaml", { onEvent });
      const first = await wait("p.yaml", { onEvent });
      writeFileSync("mended", "");
      await resubmit("p.yaml");
      const second = await wait("p.yaml");
      const { tasks } = await status("p.yaml");
      console.log([...events].join(), first.succeeded, second.succeeded, tasks[0].attempt, (await cancel("p.yaml")).tasks);
    `,
  });
  expect(await bash("node main.mjs")).toEqual({
    exitCode: 0,
    stdout: "submitted,progress false true 2 []\n",
    stderr: "",
  });
});
