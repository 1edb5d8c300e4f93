// What the build promises about dist/: readable stack traces, and every licence.
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, onTestFinished, test } from "vitest";
import { licenseNotices } from "../../scripts/licenses.mjs";
import { withSourceLines } from "../../src/system/stack.js";

const root = fileURLToPath(new URL("../..", import.meta.url));

function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "flow-build-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

test("a bug's stack trace points at the line of source that failed", async () => {
  const cwd = folderWith({
    "p.yaml": "jobs:\n  a:\n    run: echo\n",
    "fault.cjs": 'String.prototype.normalize = () => { throw new TypeError("planted"); };',
  });
  const argv = ["--require", "./fault.cjs", join(root, "dist/flow.js"), "validate"];
  const { exitCode, stderr } = await execa(process.execPath, argv, { cwd, reject: false });
  expect(exitCode).toBe(70);
  expect(stderr).not.toContain("/dist/");
  const [, file, line, column] = /\((src\/\S+\.ts):(\d+):(\d+)\)/.exec(stderr);
  const source = readFileSync(join(root, file), "utf8").split("\n")[line - 1];
  expect(source.slice(column - 1)).toMatch(/^normalize\(/);
});

test("a stack trace is left as it is where there is no source map", () => {
  const stack = "Error: oops\n    at f (file:///nowhere/dist/chunk.js:3:7)\n    at node:fs:1:2";
  expect(withSourceLines(stack)).toBe(stack);
});

test("every bundled package has the text of its licence", () => {
  const notices = readFileSync(join(root, "dist/LICENSES.txt"), "utf8")
    .split(/^==== /m)
    .slice(1);
  expect(notices.map((notice) => notice.split(" ")[0])).toEqual(
    expect.arrayContaining(["yaml", "commander", "execa", "@dagrejs/graphlib"]),
  );
  for (const notice of notices) expect(notice).toMatch(/permission|redistribution/i);
});

test.each([
  ["no licence file", {}],
  ["an empty one", { "node_modules/bare/LICENSE": "\n" }],
  ["only a notice", { "node_modules/bare/NOTICE": "Thanks to all" }],
])("the build fails for a bundled package with %s", (_, files) => {
  const manifest = '{ "name": "bare", "version": "1.0.0", "license": "MIT" }';
  const folder = folderWith({ "node_modules/bare/package.json": manifest, ...files });
  expect(() => licenseNotices([join(folder, "node_modules/bare/index.js")])).toThrow(
    "bare is bundled and has no licence file",
  );
});
