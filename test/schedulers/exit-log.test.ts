import { appendFileSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import {
  accountingFor,
  appendExitLog,
  liveEntries,
  readExitLog,
} from "../../src/schedulers/shared/exit-log.js";

const sent = { token: "r-1-1", id: "7", size: 14 };

function step() {
  const state = mkdtempSync(join(tmpdir(), "flow-ended-"));
  onTestFinished(() => rmSync(state, { recursive: true }));
  const folder = join(state, "steps", "1");
  mkdirSync(folder, { recursive: true });
  const accounts = (...elements) =>
    accountingFor(
      state,
      elements.map((element) => ({ ...sent, element, resources: {}, output: () => "" })),
    );
  return { folder, accounts };
}

test("an ending comes back as it was recorded, on one line", () => {
  const { folder, accounts } = step();
  appendExitLog(folder, [
    { token: sent.token, element: 1, peakMemoryMb: 12 },
    {
      token: sent.token,
      element: 2,
      cause: "memory",
      peakMemoryMb: 90,
      detail: "too\tmuch\nmemory",
    },
  ]);
  expect(accounts(2, 3, 1)).toEqual([
    { cause: "memory", peakMemoryMb: 90, detail: "too much memory" },
    {},
    { peakMemoryMb: 12 },
  ]);
});

test("a torn line ends nothing, and does not spoil the line after it", () => {
  const { folder } = step();
  appendFileSync(join(folder, "ended.tsv"), "r-1-1\t1");
  expect(readExitLog(folder).size).toBe(0);
  appendExitLog(folder, [{ token: sent.token, element: 12 }]);
  expect([...readExitLog(folder).get(sent.token).keys()]).toEqual([12]);
});

test("of two lines for one element, the one with a cause counts", () => {
  const { folder, accounts } = step();
  appendExitLog(folder, [
    { token: sent.token, element: 1, cause: "cancelled" },
    { token: sent.token, element: 1 },
    { token: sent.token, element: 2 },
    { token: sent.token, element: 2, cause: "cancelled" },
  ]);
  expect(accounts(1, 2)).toEqual([{ cause: "cancelled" }, { cause: "cancelled" }]);
});

test("elements that have not ended are listed as ranges, by state", () => {
  const { folder } = step();
  appendExitLog(
    folder,
    [1, 2, 9].map((element) => ({ token: sent.token, element })),
  );
  expect(
    liveEntries(sent, readExitLog(folder), (element) => (element <= 4 ? "running" : "pending")),
  ).toEqual([
    { token: "r-1-1", id: "7", state: "running", elements: [[3, 4]] },
    {
      token: "r-1-1",
      id: "7",
      state: "pending",
      elements: [
        [5, 8],
        [10, 14],
      ],
    },
  ]);
});
