import { existsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { type Browser, chromium } from "playwright-core";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { htmlReport } from "../../src/render/report/html/document.js";
import { LONG_NAME, largeRun } from "./large-run.js";
import { folder, log } from "./logs.js";
import { layoutFaults, lowContrast } from "./page-checks.js";
import { attempt, CONTEXT, failed, historyOf, START, task } from "./runs.js";

const DESKTOP = { width: 1280, height: 800 };
const PHONE = { width: 390, height: 720 };

const executablePath = (process.env.PATH ?? "")
  .split(":")
  .flatMap((bin) => ["chromium", "chromium-browser"].map((name) => join(bin, name)))
  .find((path) => existsSync(path));
const leftOut = executablePath === undefined && !process.env.CI;
if (leftOut)
  console.warn("The report's browser tests were left out. To run them: apt-get install chromium");

describe.skipIf(leftOut)("the report in a browser", () => {
  let browser: Browser;
  beforeAll(async () => {
    expect(executablePath, "CI needs chromium on PATH").toBeDefined();
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /** The test fails if the page logs an error or loads anything. */
  async function open(history, viewport = DESKTOP, context = CONTEXT) {
    const path = join(folder, "report.html");
    writeFileSync(path, [...htmlReport(history, context)].join("\n"));
    const page = await browser.newPage({
      viewport,
      permissions: ["clipboard-read", "clipboard-write"],
    });
    const errors: string[] = [];
    page.on("pageerror", (error) => errors.push(error.message));
    page.on("console", (message) => errors.push(message.text()));
    page.on("request", (request) => request.isNavigationRequest() || errors.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(errors).toEqual([]);
    });
    await page.goto(pathToFileURL(path).href);
    const texts = (selector: string) => page.locator(selector).allTextContents();
    return { page, path, texts, ids: () => texts("#rows td:first-child") };
  }

  describe.each([DESKTOP, PHONE])("$width px wide", (viewport) => {
    test("everything can be read, in light and dark", async () => {
      const { page } = await open(largeRun(folder), viewport);
      await page.$$eval("details", (all) => all.map((one) => one.setAttribute("open", "")));
      expect(await page.evaluate(layoutFaults)).toEqual([]);
      expect(await page.evaluate(lowContrast)).toEqual([]);
      await page.emulateMedia({ colorScheme: "dark" });
      expect(await page.evaluate(lowContrast)).toEqual([]);
    });

    test("the graph opens on the failure, marks what it blocks, and takes keys", async () => {
      const { page, texts } = await open(largeRun(folder), viewport);
      const card = await page.locator("#graph .card").boundingBox();
      const box = await page.locator(`[data-job=${LONG_NAME}]`).boundingBox();
      for (const [start, size] of [
        ["x", "width"],
        ["y", "height"],
      ]) {
        expect(box[start]).toBeGreaterThan(card[start]);
        expect(box[start] + box[size]).toBeLessThan(card[start] + card[size]);
      }
      expect(await page.evaluate(() => scrollY)).toBe(0);
      expect(await texts("[data-job].marked title")).toEqual(["merge", "summary"]);
      expect(await page.locator("path.marked").count()).toBe(2);
      expect(await page.innerText(".panel:visible")).toContain("Blocked after it: merge, summary.");

      await page.focus("[data-job=summary]");
      await page.keyboard.press("ArrowDown");
      const before = await page.evaluate(() => scrollY);
      await page.keyboard.press("Enter");
      expect(await texts("[aria-pressed=true] title")).toEqual(["plot"]);
      expect(await texts("[data-job].marked title")).toEqual([]);
      expect(await page.evaluate(() => scrollY)).toBe(before);

      await page.keyboard.press("ArrowDown");
      expect(await page.getAttribute(".panel:visible >> text=Logs", "href")).toBe("#failure-4");

      await page.click(`[data-job=${LONG_NAME}]`);
      await page.keyboard.press("Tab");
      expect(await page.textContent(":focus")).toBe("Failures");
      await page.click(".panel:visible >> text=Script");
      expect(await page.locator("#scripts pre").allInnerTexts()).toEqual([
        "module load gatk",
        "gatk 4.5",
        'gatk "$sample"',
      ]);
    });

    test("the first screen names the failed job and its cause, and says that the page is still", async () => {
      const { page } = await open(largeRun(folder), viewport);
      const headline = page.locator("#headlines li").first();
      expect(await headline.textContent()).toBe(
        `${LONG_NAME} exit 1 209 tasks error: no reference`,
      );
      const { y, height } = await headline.boundingBox();
      expect(y + height).toBeLessThan(viewport.height / 2);
      expect(await page.innerText("header")).toContain("this page does not update");
      await page.click("nav .failed");
      expect(Math.abs((await page.locator("#failures").boundingBox()).y)).toBeLessThan(30);
    });

    test("a sort puts empty rows last, and lasts through a reload", async () => {
      const { page, ids } = await open(largeRun(folder), viewport);
      const heading = page.locator("#tasks th >> text=Ran for");
      if (viewport === PHONE)
        expect((await heading.boundingBox()).height).toBeGreaterThanOrEqual(36);
      await heading.click();
      await heading.click();
      expect((await ids())[0]).toBe(`${LONG_NAME}[S210]`);
      await page.reload();
      expect((await ids())[0]).toBe(`${LONG_NAME}[S210]`);
      await page.focus("#next");
      for (let presses = 0; presses < 4; presses++) await page.keyboard.press("Enter");
      expect(await page.textContent("#shown")).toBe("201 to 251 of 251");
      expect(await page.textContent(":focus")).toBe("Next");
      expect((await ids()).at(-1)).toBe("publish");
    });

    test("failures are grouped, and the table follows its filters through Back", async () => {
      const { page, texts, ids } = await open(largeRun(folder), viewport);
      expect(await texts("#failures .card > summary")).toEqual([
        `${LONG_NAME} exit 1 209 tasks error: no reference`,
        `${LONG_NAME} exit 1 1 task error: No space left on device`,
        `${LONG_NAME} exit 12 1 task error: No space left on device`,
        "plot exit 139 (SIGSEGV) 1 task crash",
        "train cancelled 1 task ",
      ]);
      const first = await page.innerText("#failures .card");
      expect(first).toContain("Only the end of the log is shown.");
      expect((await texts("#failures pre")).slice(-2)).toEqual(["crash", "epoch 3"]);

      await page.click("nav .blocked");
      expect(await ids()).toEqual(["merge", "summary"]);
      await page.click("text=List all with exit 1");
      expect(await page.textContent("#shown")).toBe("1 to 100 of 210");
      await page.goBack();
      await expect.poll(ids).toEqual(["merge", "summary"]);
      await page.fill("#search", "SUMM");
      await page.goto("about:blank");
      await page.goBack();
      expect(await page.inputValue("#search")).toBe("SUMM");
      expect(await ids()).toEqual(["summary"]);
    });
  });

  test("commands and better requests are reached by Tab and copied", async () => {
    const { page } = await open(largeRun(folder));
    const copyNext = async () => {
      await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
      await page.waitForSelector("button:focus:text('Copied')");
      return page.evaluate(() => navigator.clipboard.readText());
    };
    await page.focus("#headlines li:last-child a");
    expect(await copyNext()).toBe("flow resubmit demo.yaml");
    await page.focus("#resources .card");
    expect(await copyNext()).toBe("resources: { cpus: 2, memory: 1G, time: 5m }");
  });

  test("a task that ran out of memory leads to a request that says it is a guess", async () => {
    const killed = failed({ reason: "memory", exitCode: null, log: log("") });
    const { page } = await open(historyOf([task("a", [killed])]));
    await page.click("text=See the better request");
    expect(await page.innerText("tr:target")).toMatch(/memory: 2G.*memory is a guess/s);
  });

  test("a task's row has its times so far, and the failure that blocks it", async () => {
    const { page, texts, ids } = await open(largeRun(folder));
    const row = async (search: string) => {
      await page.fill("#search", search);
      return (await texts("#rows td")).join("|");
    };
    expect(await row("NODE1 sigsegv")).toBe(
      "plot|failed|1|1m40s|30s|800M|83%|node1|exit 139 (SIGSEGV)",
    );
    expect(await row("download[0]")).toBe("download[0]|running|1|50s|2m30s|800M||node1|");
    expect(await row("unpack")).toBe("unpack|queued||3m20s|||||");
    expect(await row("summary")).toBe(`summary|blocked|||||||${LONG_NAME}[S0] failed`);
    expect(await row("nothing")).toBe("");
    expect(await page.textContent("#shown")).toBe("No task matches");
    await row("");
    await page.click("#tasks th >> text=Ran for");
    expect((await ids())[0]).toBe("download[0]");
  });

  test("the queue of a job with a limit is not hidden by its running task", async () => {
    const { page } = await open(largeRun(folder));
    const lane = page.locator(".lane", { hasText: "download" });
    const [running, queued] = await Promise.all(
      [".running", ".queued"].map((path) => lane.locator(path).boundingBox()),
    );
    expect(queued.height).toBeGreaterThan(5);
    expect(queued.y).toBeGreaterThanOrEqual(running.y + running.height - 0.1);
    expect(await lane.locator(".peaks").textContent()).toBe("1 / 6");
  });

  test("logs, scripts and values are shown as text", async () => {
    const text = `</pre></script><!--<script><b id="bold">"&amp;</b>`;
    const last = failed({ reason: "pattern", exitCode: 0, log: log(`${text}\n`), host: text });
    const history = historyOf([task(`a[${text}]`, [last], { detail: text })]);
    const script = {
      setup: null,
      run: `\t${text}`,
      container: text,
      env: [],
      inputs: [],
      outputs: [],
    };
    const variant = {
      tasks: [text],
      script,
      values: [],
      files: [],
      packages: [],
      versions: new Map([[text, 1]]),
    };
    history.methods = { jobs: new Map([["a", { variants: [variant], accepted: [text] }]]) };
    Object.assign(history.status, { workdir: text, notes: [text] });
    const context = { ...CONTEXT, nextSteps: [["Type:", text]], folder: text };
    const { page, texts, ids } = await open({ ...history, file: text }, DESKTOP, context);
    expect(await texts("pre")).toEqual([text, text, text, `\t${text}`]);
    expect(await texts("#next-steps code")).toEqual([text]);
    expect(await ids()).toEqual([`a[${text}]`]);
    expect(await page.locator("#bold").count()).toBe(0);
  });

  test("100,000 tasks make a small page, and any of them can be found", async () => {
    const ran = (i: number) => attempt({ startedAt: START + i, endedAt: START + i + 60 });
    const tasks = Array.from({ length: 100_000 }, (_, i) => task(`sim[${i}]`, [ran(i)]));
    const { page, path, ids } = await open(historyOf(tasks));
    expect(statSync(path).size).toBeLessThan(6e6);
    expect(await page.locator("*").count()).toBeLessThan(1500);
    await page.click("#next");
    expect(await page.textContent("#shown")).toBe("101 to 200 of 100,000");
    await page.fill("#search", "[98765]");
    expect(await ids()).toEqual(["sim[98765]"]);
  });
});
