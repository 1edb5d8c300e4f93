import { existsSync, mkdtempSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { htmlReport } from "../../src/render/report/html.js";
import { attempt, historyOf, START, task } from "./runs.js";

const executablePath = (process.env.PATH ?? "")
  .split(":")
  .flatMap((folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name)))
  .find((path) => existsSync(path));
const leftOut = executablePath === undefined && !process.env.CI;
if (leftOut)
  console.warn("The report's browser tests were left out. To run them: apt-get install chromium");

describe.skipIf(leftOut)("the report in a browser", () => {
  let folder: string;
  let browser: Browser;
  beforeAll(async () => {
    folder = mkdtempSync(join(tmpdir(), "flow-browser-"));
    expect(executablePath, "CI needs chromium on PATH").toBeDefined();
    browser = await chromium.launch({ executablePath });
  });
  afterAll(async () => {
    await browser?.close();
    rmSync(folder, { recursive: true });
  });

  async function open(tasks) {
    const path = join(folder, "report.html");
    writeFileSync(path, [...htmlReport(historyOf(tasks), START + 200)].join("\n"));
    const page = await browser.newPage();
    const trouble: string[] = [];
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("console", (message) => trouble.push(message.text()));
    page.on("request", (request) => request.isNavigationRequest() || trouble.push(request.url()));
    await page.goto(pathToFileURL(path).href);
    return {
      page,
      path,
      trouble,
      ids: () => page.locator("#rows td:first-child").allTextContents(),
    };
  }

  test("tasks are filtered by text, state and job, and sorted", async () => {
    const { page, ids, trouble } = await open([
      task("align[S1]", [attempt()]),
      task("align[S2]", [
        attempt({
          state: "failed",
          reason: "exit",
          exitCode: 3,
          endedAt: START + 190,
          host: "node7",
        }),
      ]),
      task("align_qc", [], { state: "blocked", detail: "align[S2] failed" }),
    ]);
    expect(await page.locator("h2").allTextContents()).toEqual([
      "Graph",
      "Failures",
      "Timeline",
      "Resources",
      "Tasks",
    ]);
    await page.fill("#search", "NODE7 exit");
    expect(await page.locator("#rows td").allTextContents()).toEqual([
      "align[S2]",
      "failed",
      "1",
      "10s",
      "3m",
      "800M",
      "node7",
      "exit 3",
    ]);
    await page.click("nav .blocked");
    expect(await ids()).toEqual(["align_qc"]);
    await page.click('[data-job="align"]');
    expect(await ids()).toEqual(["align[S1]", "align[S2]"]);
    await page.click("text=Ran for");
    expect(await ids()).toEqual(["align[S2]", "align[S1]"]);
    await page.selectOption("#state", "blocked");
    expect(await page.textContent("#shown")).toBe("No task matches");
    expect(trouble).toEqual([]);
  });

  test("logs and values are shown as text", async () => {
    const text = `</pre></script><!--<script><b id="bold">&amp;</b>`;
    const log = join(folder, "1.log");
    writeFileSync(log, `# task\n# ---\n${text}\n`);
    const failed = attempt({ state: "failed", reason: "pattern", log, host: text });
    const { page, ids, trouble } = await open([task(`a[${text}]`, [failed], { detail: text })]);
    expect(await page.textContent("#failures pre")).toBe(text);
    expect(await page.textContent("#failures summary")).toBe(`a[${text}] log pattern ${text}`);
    expect(await ids()).toEqual([`a[${text}]`]);
    expect(await page.locator("#bold").count()).toBe(0);
    expect(trouble).toEqual([]);
  });

  test("100,000 tasks make a small page, and any of them can be found", async () => {
    const ran = (i: number) => attempt({ startedAt: START + i, endedAt: START + i + 60 });
    const { page, path, ids } = await open(
      Array.from({ length: 100_000 }, (_, i) => task(`sim[${i}]`, [ran(i)])),
    );
    expect(statSync(path).size).toBeLessThan(6e6);
    expect(await page.locator("*").count()).toBeLessThan(1500);
    await page.click("#next");
    expect(await page.textContent("#shown")).toBe("101 to 200 of 100,000");
    await page.fill("#search", "[98765]");
    expect(await ids()).toEqual(["sim[98765]"]);
  });
});
