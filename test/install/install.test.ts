// Installs the working tree in each way that the docs give, outside the checkout, and uses what was installed.
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { chosen } from "../conformance/rig/schedulers.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const scheduler = chosen.includes("slurm") ? "slurm" : "local";
const GREETINGS = "Hello, Ada!\nHello, Grace!\nHello, Alan!\n";

// `npm test` passes down its own settings and the checkout's node_modules/.bin, which would hide what is missing.
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD|NODE_ENV)/.test(name)),
  ),
  PATH: process.env.PATH.split(":")
    .filter((folder) => !folder.includes("node_modules"))
    .join(":"),
  npm_config_prefer_offline: "true",
  npm_config_audit: "false",
};
const run = (cwd, command, ...args) =>
  execa(command, args, { cwd, env, extendEnv: false, stdin: "ignore" });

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
  const { stdout } = await run(
    root,
    "git",
    "ls-files",
    "-z",
    "--cached",
    "--others",
    "--exclude-standard",
  );
  for (const file of stdout.split("\0").filter((file) => file && existsSync(join(root, file)))) {
    cpSync(join(root, file), join(repository, file));
  }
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
     export const wrong = () => submit(pipeline, { scheduler: "pbs" });`,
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
