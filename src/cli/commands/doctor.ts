// Prints what `flow doctor` found.
import { type DoctorOptions, doctor as examine } from "../../api/doctor.js";
import { columns, printableLines } from "../../render/text.js";
import { listen } from "../output/progress.js";
import { onInterrupt, paintFor, print, printJson } from "../output/terminal.js";
import { type JsonOption, type RunOptions, targetOf } from "../target.js";

export async function doctor(
  file: string | undefined,
  flags: RunOptions & JsonOption & DoctorOptions,
): Promise<number> {
  const { scheduler, submit } = flags;
  const findings = await examine(targetOf(file, flags), {
    scheduler,
    submit,
    ...listen(onInterrupt()),
  });
  const faults = findings.filter(({ ok }) => !ok);
  const paint = paintFor(process.stdout);
  const rows = findings.flatMap(({ name, ok, text }) =>
    printableLines(text).map((line, i) =>
      i === 0 ? [ok ? paint("green", "ok") : paint("red", "FAULT"), name, line] : ["", "", line],
    ),
  );
  if (flags.json) await printJson({ ok: faults.length === 0, findings });
  else await print(columns(rows));
  return faults.some(({ name }) => name === "scheduler") ? 3 : Math.min(1, faults.length);
}
