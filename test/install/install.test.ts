// Installs the npm package in each way that the docs give, outside the checkout, and uses it.
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { copyWorkingTree, env, root, run, scheduler } from "./rig.js";

const GREETINGS = "Hello, Ada!\nHello, Grace!\nHello, Alan!\n";
/** Minor releases of Node 20 differ in their V8 and in the APIs that were added to them. */
const NODE_VERSIONS = ["20.12", "20.18", "22", "24"];

const base = mkdtempSync(join(tmpdir(), "flow-install-"));
const repository = join(base, "repository");
const sources = { tarball: "", git: `git+file://${repository}` };

function folder(name) {
  mkdirSync(join(base, name));
  return join(base, name);
}

async function clone(name) {
  await run(base, "git", "clone", "-q", repository, name);
  return join(base, name);
}

async function greetings(workdir, installed, command, ...args) {
  cpSync(join(installed, "workflows/hello.yaml"), join(workdir, "hello.yaml"));
  await run(workdir, command, ...args);
  return readFileSync(join(workdir, "results/hello/all.txt"), "utf8");
}

beforeAll(async () => {
  await copyWorkingTree(repository);
  await run(repository, "git", "init", "-q");
  await run(repository, "git", "add", "-A");
  await run(
    repository,
    "git",
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@localhost",
    "commit",
    "-qm",
    "Test",
  );
  const packed = await run(await clone("packed"), "npm", "pack", "--pack-destination", base);
  sources.tarball = join(base, packed.stdout.split("\n").at(-1));
}, 300_000);

afterAll(() => rmSync(base, { recursive: true, maxRetries: 5 }));

test.concurrent("npm start runs the example in a fresh clone", async () => {
  const { stdout } = await run(await clone("fresh"), "npm", "start");
  expect(`${stdout}\n`.slice(-GREETINGS.length)).toBe(GREETINGS);
});

test.concurrent.each(["tarball", "git"])(
  `a global install of the %s runs a pipeline on ${scheduler}`,
  async (source) => {
    const prefix = folder(`global-${source}`);
    await run(base, "npm", "install", "-g", "--prefix", prefix, sources[source]);
    const installed = join(prefix, "lib/node_modules/flow-submit");
    const command = [
      join(prefix, "bin/flow"),
      "submit",
      "hello.yaml",
      "--scheduler",
      scheduler,
      "--wait",
    ];
    expect(await greetings(folder(`work-${source}`), installed, ...command)).toBe(GREETINGS);
    expect(readFileSync(join(installed, "dist/LICENSES.txt"), "utf8")).toMatch(
      /^==== yaml .*\n\nCopyright/m,
    );
  },
);

test.concurrent.each(["tarball", "git"])(
  "a project that installs the %s has the command, the library and its types",
  async (source) => {
    const project = folder(`project-${source}`);
    writeFileSync(join(project, "package.json"), '{ "type": "module", "private": true }');
    await run(project, "npm", "install", sources[source]);
    writeFileSync(
      join(project, "main.ts"),
      `import { load, type State, submit, wait } from "flow-submit";
     const pipeline = await load("hello.yaml");
     await submit(pipeline, { scheduler: "${scheduler}" });
     const state: State = (await wait(pipeline)).status.state;
     if (state !== "done") throw new Error(state);
     // @ts-expect-error: with types that had decayed to any, this would compile.
     export const wrong = () => submit(pipeline, { scheduler: "no-such-scheduler" });`,
    );
    await run(
      project,
      join(root, "node_modules/.bin/tsc"),
      "--strict",
      "--module",
      "nodenext",
      "main.ts",
    );
    expect(
      await greetings(project, join(project, "node_modules/flow-submit"), "node", "main.js"),
    ).toBe(GREETINGS);
    const status = await run(project, "node_modules/.bin/flow", "status", "hello.yaml", "--json");
    expect(JSON.parse(status.stdout).counts).toEqual({ done: 5 });
  },
);

test.concurrent.each(NODE_VERSIONS)("the tarball calls variants under Node %s", async (version) => {
  const { stdout: nodeFolder } = await run(root, "test/install/get-node.sh", version);
  const cwd = folder(`node-${version}`);
  const options = { cwd, env: { ...env, PATH: `${nodeFolder}:${env.PATH}` }, extendEnv: false };
  expect((await execa("node", ["--version"], options)).stdout).toContain(`v${version}.`);

  await run(cwd, "tar", "-xzf", sources.tarball);
  const flow = (...args) => execa("package/dist/flow.js", args, options);
  expect((await flow("--help")).stdout).toContain("Usage: flow");
  // The local scheduler runs flow's runner under the same Node.
  const submit = ["submit", "package/workflows/variants.yaml", "--scheduler", "local"];
  const { stdout, stderr } = await flow(...submit, "--wait", "--json");
  expect(JSON.parse(stdout).counts).toEqual({ done: 24 });
  expect(stderr).not.toMatch(/\(node:\d+\)/);

  const lines = (path) => readFileSync(join(cwd, "package/workflows", path), "utf8").split("\n");
  const planted = lines("variants/planted.tsv").slice(1);
  expect(lines("results/variants/found.tsv").sort()).toEqual(planted.sort());
});
