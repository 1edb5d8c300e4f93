// Damaged state is an error that names the file and a way out. It never means "nothing has run".
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { resubmit, status, submit } from "../model/api.js";
import { queued } from "../model/queued.js";

async function finishedRun() {
  const p = await queued("jobs: { one: { run: 'true' }, two: { needs: one, run: 'true' } }");
  await p.drain();
  return { ...p, state: join(p.workdir, ".flow/p") };
}

/** Undefined stands for a deleted file. */
const HARM: Record<string, (text: string) => string | undefined> = {
  emptied: () => "",
  deleted: () => undefined,
  "filled with zeros": (text) => "\0".repeat(text.length),
  "garbled at its start": (text) => `x{]${text}`,
  "cut in its first line": (text) => text.slice(0, 10),
  "cut by one byte": (text) => text.slice(0, -1),
  "cut after its first line": (text) => text.slice(0, text.indexOf("\n") + 1),
};

function harm(path: string, how: string, text: string): void {
  const left = HARM[how](text);
  if (left === undefined) rmSync(path);
  else writeFileSync(path, left);
}

test.each([
  ["plan.jsonl", Object.keys(HARM)],
  ["journal.jsonl", Object.keys(HARM).slice(0, 5)],
])("a damaged %s stops each command, until it is restored", async (file, kinds) => {
  const p = await finishedRun();
  const path = join(p.state, "steps/1", file);
  const whole = readFileSync(path, "utf8");
  for (const how of kinds) {
    harm(path, how, whole);
    for (const command of [status, submit, resubmit]) {
      await expect(command(p.target), how).rejects.toMatchObject({
        exitCode: 2,
        message: expect.stringContaining(`${path} is damaged`),
      });
    }
  }
  writeFileSync(path, whole);
  expect((await submit(p.target)).tasks).toEqual([]);
  expect(p.double.jobs).toHaveLength(2);
});

// A kill leaves such a journal too, so it is no error.
test.each(Object.keys(HARM).slice(5))("a journal that is %s reruns nothing", async (how) => {
  const p = await finishedRun();
  const path = join(p.state, "steps/1/journal.jsonl");
  harm(path, how, readFileSync(path, "utf8"));
  expect(await p.states()).toEqual({ one: "done", two: "done" });
  expect((await submit(p.target)).tasks).toEqual([]);
});

test("the way out that the error gives works", async () => {
  const p = await finishedRun();
  const path = join(p.state, "steps/1/plan.jsonl");
  writeFileSync(path, "");
  const error = await submit(p.target).catch((thrown) => thrown);
  expect(JSON.stringify(error)).toContain(`Delete the folder ${dirname(path)}.`);
  rmSync(dirname(path), { recursive: true });
  expect((await submit(p.target)).tasks.map(({ id }) => id)).toEqual(["one", "two"]);
  await p.drain();
  expect(await p.states()).toEqual({ one: "done", two: "done" });
});

test("a garbled lock stops no status, and a submit says which file to delete", async () => {
  const p = await finishedRun();
  const owner = join(p.state, "lock", readdirSync(join(p.state, "lock"))[0], "owner");
  writeFileSync(owner, "x{]garbage\n");
  expect(await p.states()).toEqual({ one: "done", two: "done" });
  const notes: string[] = [];
  function onEvent({ message }) {
    notes.push(message);
    rmSync(owner);
  }
  expect((await submit(p.target, { onEvent })).tasks).toEqual([]);
  expect(notes).toEqual([expect.stringContaining(`the lock ${owner} is damaged`)]);
});
