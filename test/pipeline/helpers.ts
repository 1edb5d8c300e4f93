import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { loadPipeline } from "../../src/pipeline/load.js";
import { headline, InputError } from "../../src/system/errors.js";

/** A folder with these files, removed when the test ends. */
export function folderWith(files) {
  const folder = mkdtempSync(join(tmpdir(), "flow-test-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

/** A pipeline that has no problem. */
export async function load(text) {
  const { pipeline, problems } = await loadPipeline("p.yaml", text);
  expect(problems).toEqual([]);
  return pipeline;
}

/** Each problem as `line:column message`. */
export async function problemsOf(text) {
  const { problems } = await loadPipeline("p.yaml", text);
  return problems.map((problem) =>
    headline(problem).replace(/^p.yaml:/, problem.severity === "warning" ? "warning " : ""),
  );
}

/** The headlines of the InputError that a promise rejects with. */
export async function refusalOf(promise) {
  const error = await promise.then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error).toBeInstanceOf(InputError);
  return error.problems.map(headline);
}

/** Without places, and with each template as text in which variables are <name>. */
export function plain(value) {
  const replace = (key, item) => {
    if (key === "at") return undefined;
    return item?.literals
      ? item.literals.map((text, i) => (i ? `<${item.names[i - 1]}>` : "") + text).join("")
      : item;
  };
  return JSON.parse(JSON.stringify(value, replace));
}

export const utf16 = (text) => Buffer.from(`\ufeff${text}`, "utf16le");
