import { XMLValidator } from "fast-xml-parser";
import { expect, test } from "vitest";
import { junitReport } from "../../src/render/report/junit.js";
import { log } from "./logs.js";
import { attempt, historyOf, task } from "./runs.js";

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

test("an outdated task fails, unless the submit left it out", () => {
  const outdated = { state: "outdated", detail: "script changed" };
  const history = historyOf([
    task("a", [attempt()], { ...outdated, log: null, isAskedFor: true }),
    task("b", [attempt()], { ...outdated, isAskedFor: false }),
  ]);
  expect([...junitReport(history)].join("").match(/<(failure|skipped) [^>]*>/g)).toEqual([
    '<failure type="outdated" message="outdated: script changed">',
    '<skipped message="outdated: script changed"/>',
  ]);
});
