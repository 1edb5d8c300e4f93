import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { XMLValidator } from "fast-xml-parser";
import { afterAll, describe, expect, test } from "vitest";
import { junitReport } from "../../src/render/report/junit.js";
import { lastLines } from "../../src/render/report/log-tail.js";
import { timeline } from "../../src/render/report/timeline.js";
import { usageLines, usageOf } from "../../src/render/report/usage.js";
import { unpainted } from "../../src/render/text.js";
import { attempt, historyOf, START, task } from "./runs.js";

const folder = mkdtempSync(join(tmpdir(), "flow-report-"));
afterAll(() => rmSync(folder, { recursive: true }));

function log(output: string): string {
  const path = join(folder, "1.log");
  writeFileSync(path, `# task: a\n# script: true\n# ---\n${output}`);
  return path;
}

describe("usage", () => {
  const better = (...attempts) => usageOf(historyOf([task("a", attempts)]))[0]!.better;

  test("the table shows each job's largest use against its request", () => {
    const asked = { cpus: 8, memoryMb: 16384, seconds: 14400 };
    const history = historyOf([
      task("index", [attempt()]),
      task("align[a]", [attempt({ asked, used: { cpuSeconds: 250, memoryMb: 2400 } })]),
      task("align[b]", [
        attempt({ asked, endedAt: START + 1010, used: { cpuSeconds: 1000, memoryMb: 1000 } }),
      ]),
      task("summary", []),
    ]);
    expect(usageLines(history, unpainted)).toEqual([
      "JOB    TASKS  MEMORY  ASKED  CPUS  ASKED    TIME  ASKED  BETTER REQUEST",
      "index      1    800M     1G     1      1   1m40s     5m",
      "align      2    2.3G    16G   2.5      8  16m40s     4h  resources: { cpus: 3, memory: 3G, time: 30m }",
      "",
      "Each figure is the largest among the job's tasks. A dash is not measured, or not asked for.",
    ]);
  });

  test("what ran out is doubled, and nothing is cut on the word of a failure", () => {
    const asked = { cpus: 4, memoryMb: 4096, seconds: 7200 };
    expect(better(attempt({ asked, state: "failed", reason: "memory" }))).toBe(
      "resources: { cpus: 4, memory: 8G, time: 2h }",
    );
    expect(better(attempt({ asked, state: "failed", reason: "exit" }))).toBeUndefined();
  });

  test("a retry that succeeded is what counts", () => {
    const second = {
      attempt: 2,
      asked: { cpus: 1, memoryMb: 2048, seconds: 300 },
      used: { cpuSeconds: 90, memoryMb: 1500 },
    };
    expect(better(attempt({ state: "failed", reason: "memory" }), attempt(second))).toBe(
      "resources: { cpus: 1, memory: 2G, time: 5m }",
    );
  });

  test("what was not measured keeps its request", () => {
    const unmeasured = {
      asked: { cpus: 4, memoryMb: 9000, seconds: null },
      used: { cpuSeconds: null, memoryMb: null },
    };
    expect(better(attempt(unmeasured))).toBe("resources: { cpus: 4, memory: 9000M, time: 5m }");
  });
});

describe("a log's last lines", () => {
  test("leave out the header, colours and what a progress bar overwrote", () => {
    expect(lastLines(log("1%\r50%\r100%\r\n\x1b[31merror\x1b[0m \x07\n"))).toEqual([
      "100%",
      "error \\x07",
    ]);
    expect(lastLines(log(""))).toEqual([]);
  });

  test("are the last twenty of a long log, whatever it holds", () => {
    const lines = [...Array(5000).keys()].map((i) => (i === 4990 ? "# ---" : `line ${i}`));
    expect(lastLines(log(`${lines.join("\n")}\n`))).toEqual(lines.slice(-20));
  });

  test("say so when the log is gone", () => {
    expect(lastLines(join(folder, "none"))).toEqual(["(the log could not be read: ENOENT)"]);
  });
});

test("junit has a case for each task, and any text stays text", () => {
  const path = log("a < b && \x00 ]]> \uffff\n");
  const failed = attempt({ state: "failed", reason: "pattern", log: path });
  const history = historyOf([
    task("sim[1]", [attempt()]),
    task('sim["<2>"]', [failed], { detail: "line 3: ERROR" }),
    task("sim[3]", [], { state: "cancelled" }),
    task("merge", [], { state: "blocked" }),
  ]);
  const xml = [...junitReport(history)].join("\n");
  expect(XMLValidator.validate(xml)).toBe(true);
  expect(xml).toBe(`<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="demo" tests="4" failures="1" errors="1" skipped="1" time="200.000">
  <testsuite name="sim" tests="3" failures="1" errors="1" skipped="0" time="200.000">
    <testcase classname="demo.sim" name="sim[1]" time="100.000"/>
    <testcase classname="demo.sim" name="sim[&quot;&lt;2&gt;&quot;]" time="100.000">
      <failure type="pattern" message="log pattern: line 3: ERROR">a &lt; b &amp;&amp; \\x00 ]]&gt; \ufffd
Log: ${path}</failure>
    </testcase>
    <testcase classname="demo.sim" name="sim[3]" time="0.000">
      <error type="cancelled" message="cancelled"></error>
    </testcase>
  </testsuite>
  <testsuite name="merge" tests="1" failures="0" errors="0" skipped="1" time="0.000">
    <testcase classname="demo.merge" name="merge" time="0.000">
      <skipped message="blocked"/>
    </testcase>
  </testsuite>
</testsuites>`);
});

describe("the timeline", () => {
  const ran = (queued: number, from: number, to: number) =>
    attempt({ queuedAt: START + queued, startedAt: START + from, endedAt: START + to });
  const paths = (...tasks) =>
    Object.fromEntries(
      [...timeline(historyOf(tasks), START, "")[1]!.matchAll(/class="(\w+)" d="(.*?)"/g)].map((m) =>
        m.slice(1),
      ),
    );

  test("shows how many were queued and how many ran", () => {
    expect(paths(task("a[1]", [ran(0, 100, 500)]), task("a[2]", [ran(0, 300, 1000)]))).toEqual({
      queued: "M0 24H0V0H101V12H301V24H1000V24z",
      running: "M0 24H100V15H300V6H501V15H1000V24z",
    });
  });

  test("cuts out the week between two submits", () => {
    const week = 7 * 86400;
    expect(paths(task("a", [ran(0, 0, 493), ran(week, week, week + 493)]))).toMatchObject({
      pause: "M500 0v24",
      running: "M0 24H0V6H494V24H507V6H1000V24z",
    });
  });
});
