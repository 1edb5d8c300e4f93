import { extname } from "node:path";
import { history } from "../../commands/history.js";
import type { History } from "../../commands/types.js";
import { type Paint, unpainted } from "../../views/text.js";
import { deliver, isStdout } from "../destination.js";
import { listen } from "../progress.js";
import { type RunOptions, targetOf } from "../target.js";
import { paintFor } from "../terminal.js";

type Format = "html" | "junit" | "text";

const FORMATS: Record<string, Format> = { ".xml": "junit", ".txt": "text" };

export async function report(
  file: string | undefined,
  flags: RunOptions & { format?: Format; output?: string },
): Promise<number> {
  const format = flags.format ?? FORMATS[extname(flags.output ?? "").toLowerCase()] ?? "html";
  const found = await history(targetOf(file, flags), { usage: format !== "junit", ...listen() });
  const output = flags.output ?? (format === "html" ? `${found.status.pipeline}-report.html` : undefined);
  await deliver(await write(found, format, isStdout(output) ? paintFor(process.stdout) : unpainted), output);
  return 0;
}

async function write(found: History, format: Format, paint: Paint): Promise<Iterable<string>> {
  switch (format) {
    case "html":
      return (await import("../../views/report/html.js")).htmlReport(found, Date.now() / 1000);
    case "junit":
      return (await import("../../views/report/junit.js")).junitReport(found);
    case "text":
      return (await import("../../views/report/usage.js")).usageLines(found, paint);
  }
}
