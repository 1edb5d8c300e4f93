import { mkdirSync, mkdtempSync, readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { hostname, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { acquire, watchLock } from "../../src/system/lock.js";

const isHeld = (folder) => watchLock(folder)();

function lockHeldBy(owner) {
  const folder = mkdtempSync(join(tmpdir(), "flow-lock-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "7"));
  writeFileSync(join(folder, "7", "owner"), `${JSON.stringify(owner)}\n`);
  return folder;
}

test("many take a dead holder's lock, one at a time", async () => {
  // This process has that pid now, but started at another time.
  const folder = lockHeldBy({ host: hostname(), pid: process.pid, started: "1" });
  expect(isHeld(folder)).toBe(false);
  const steps = [];
  const turn = async () => {
    const lock = await acquire(folder);
    steps.push("in");
    await sleep(5);
    steps.push("out");
    lock.release();
  };
  await Promise.all([turn(), turn(), turn()]);
  expect(steps).toEqual(["in", "out", "in", "out", "in", "out"]);
  expect(readdirSync(folder)).toEqual(["10"]);
});

test("a watch sees a holder that came and went, and not an earlier one", async () => {
  const folder = lockHeldBy({ host: hostname(), pid: process.pid, started: "1" });
  const fromBefore = watchLock(folder);
  expect(fromBefore()).toBe(false);
  const lock = await acquire(folder);
  const fromDuring = watchLock(folder);
  lock.release();
  expect([fromBefore(), fromDuring(), isHeld(folder)]).toEqual([true, true, false]);
});

test("a holder on another host is waited for", async () => {
  const holder = { host: "elsewhere", pid: 1, started: "1" };
  const folder = lockHeldBy(holder);
  const stop = new AbortController();
  expect(isHeld(folder)).toBe(true);
  await expect(
    acquire(folder, { signal: stop.signal, onWait: (who) => stop.abort(who.process) }),
  ).rejects.toEqual(holder);
});

test.each(["x{]garbage\n", "null\n", '{"host":1}\n', '{"host":"else', "\0\0\0"])(
  "a damaged owner, %j, may hide a live holder until its heartbeat is old",
  async (text) => {
    const folder = lockHeldBy({});
    const file = join(folder, "7", "owner");
    writeFileSync(file, text);
    expect(isHeld(folder)).toBe(true);
    const stop = new AbortController();
    await expect(
      acquire(folder, { signal: stop.signal, onWait: (who) => stop.abort(who) }),
    ).rejects.toMatchObject({ state: "damaged", file });
    utimesSync(file, 0, 0);
    expect(isHeld(folder)).toBe(false);
  },
);
