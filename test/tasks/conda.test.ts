// Which projects share a conda environment.
import { expect, test } from "vitest";
import { expandText } from "./expanding.js";

/** Each call reads the files in a folder of its own. */
async function digestOf(pip, files = {}) {
  const environment = `dependencies:\n  - pip:\n    ${pip[0] === "[" ? "  " : "- "}${pip}\n`;
  const { conda } = await expandText("jobs: { a: { conda: env.yaml, run: tool } }", {
    files: { "env.yaml": environment, ...files },
  });
  return conda.get("a").digest;
}

test.each([
  ["numpy==2.1", true],
  ["-e git+https://example.org/tool.git", true],
  ["-e .", false],
  ["-e tool", false],
  ["../tool", false],
])("two projects that install %s share an environment: %s", async (pip, isShared) => {
  const [first, second] = [await digestOf(pip), await digestOf(pip)];
  expect(first === second).toBe(isShared);
});

test("the files of requirements count, at any depth", async () => {
  const withPin = (pin) =>
    digestOf("-r pip/all.txt", { "pip/all.txt": "-c pins.txt\n-r all.txt\n", "pip/pins.txt": pin });
  expect(await withPin("numpy==1")).toBe(await withPin("numpy==1"));
  expect(await withPin("numpy==1")).not.toBe(await withPin("numpy==2"));
});

test.each(['[numpy, "-r req.txt"]', "-rreq.txt"])("%s pulls in a file", async (pip) => {
  const digest = (text) => digestOf(pip, { "req.txt": text });
  expect(await digest("a==1")).not.toBe(await digest("a==2"));
});
