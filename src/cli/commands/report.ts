import { extname } from "node:path";
import { history } from "../../api/history.js";
import type { History } from "../../api/history-types.js";
import { type Paint, unpainted } from "../../render/text.js";
import { isStdout, writeOutput } from "../output/destination.js";
import { listen } from "../output/progress.js";
import { paintFor } from "../output/terminal.js";
import { type RunOptions, targetOf } from "../target.js";

type Format = "html" | "junit" | "text";

const FORMATS: Record<string, Format> = { ".xml": "junit", ".txt": "text" };

export async function report(
  file: string | undefined,
  flags: RunOptions & { format?: Format; output?: string },
): Promise<number> {
  const format = flags.format ?? FORMATS[extname(flags.output ?? "").toLowerCase()] ?? "html";
  const found = await history(targetOf(file, flags), { usage: format !== "junit", ...listen() });
  const output =
    flags.output ?? (format === "html" ? `${found.status.pipeline}-report.html` : undefined);
  await writeOutput(
    await write(found, format, isStdout(output) ? paintFor(process.stdout) : unpainted),
    output,
  );
  return 0;
}

async function write(found: History, format: Format, paint: Paint): Promise<Iterable<string>> {
  switch (format) {
    case "html":
      return (await import("../../render/report/html.js")).htmlReport(found, Date.now() / 1000);
    case "junit":
      return (await import("../../render/report/junit.js")).junitReport(found);
    case "text":
      return (await import("../../render/report/usage.js")).usageLines(found, paint);
  }
}
