// Remakes docs/report.png: runs workflows/variants.yaml on this machine, in a temporary folder, and
// takes a picture of the top of its report. It needs a built dist/, chromium, bwa, samtools and
// bcftools.
import { cpSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { chromium } from "playwright-core";

const WIDTH = 1180;
const MAX_BYTES = 150_000;

const root = fileURLToPath(new URL("..", import.meta.url));
const folder = realpathSync(mkdtempSync(join(tmpdir(), "flow-picture-")));
try {
  const picture = await pictureOf(await runExample());
  if (picture.length > MAX_BYTES) throw new Error(`the picture has ${picture.length} bytes`);
  writeFileSync(join(root, "docs/report.png"), picture);
} finally {
  rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
}

/** Returns the report's HTML, with a name in place of the temporary folder's path. */
async function runExample() {
  for (const name of ["variants.yaml", "variants"])
    cpSync(join(root, "workflows", name), join(folder, name), { recursive: true });
  const flow = (...words) =>
    execa(process.execPath, [join(root, "dist/flow.js"), ...words], { cwd: folder });
  await flow("submit", "variants.yaml", "--scheduler", "local", "--wait");
  await flow("report", "variants.yaml", "--output", "report.html");
  return readFileSync(join(folder, "report.html"), "utf8").replaceAll(folder, "~/variants");
}

/** The picture ends after the timeline. Host names appear only further down. */
async function pictureOf(html) {
  const { stdout: executablePath } = await execa("sh", ["-c", "command -v chromium"]);
  const browser = await chromium.launch({ executablePath });
  try {
    const page = await browser.newPage({ viewport: { width: WIDTH, height: 800 } });
    await page.setContent(html);
    const { y, height } = await page.locator("#timeline").boundingBox();
    const clip = { x: 0, y: 0, width: WIDTH, height: y + height + 20 };
    return await page.screenshot({ fullPage: true, clip });
  } finally {
    await browser.close();
  }
}
