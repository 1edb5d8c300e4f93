// How the LSF TEST DOUBLE lays out what several commands print.
import { ibm } from "./config.mjs";

/** Only IBM names the host or model on which a limit holds. */
export function limitLines(run, memoryMb) {
  const minutes = run && `${run.minutes.toFixed(1)} min${ibm ? ` of ${run.reference}` : ""}`;
  return [
    ...(run ? ["", ` ${"RUNLIMIT".padEnd(24)}`, ` ${minutes.padEnd(24)}`] : []),
    ...(memoryMb ? ["", " MEMLIMIT", ` ${String(memoryMb * 1024).padStart(6)} K`] : []),
  ];
}

/** Breaks a long line anywhere. */
export function wrapped(line) {
  return [line.slice(0, 79), ...(line.slice(79).match(/.{1,58}/g) ?? [])].join(
    `\n${" ".repeat(21)}`,
  );
}

/** Cells are padded, never cut. */
export function row(widths, cells) {
  return cells.map((cell, i) => String(cell).padEnd(widths[i] ?? 0)).join(" ");
}

/** The parts of a time in the caller's zone. No listing has the year. */
export function clock(ms, zone) {
  const date = new Date(zone === "UTC" ? ms : ms - new Date(ms).getTimezoneOffset() * 60_000);
  const [weekday, day, month, , time] = date.toUTCString().replace(",", "").split(" ");
  const padded = day.replace(/^0/, " ");
  return {
    short: `${month} ${padded} ${time.slice(0, 5)}`,
    long: `${weekday} ${month} ${padded} ${time}`,
    numeric: `${date.toISOString().slice(5, 7)}/${day}-${time}`,
  };
}
