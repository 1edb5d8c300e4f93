// Amounts and times, rounded for reading. The page's script uses these too, so nothing here may
// need Node.
import { formatDuration } from "../pipeline/amounts.js";

/** `900M`, `2.4G` */
export function showMemory(mb: number): string {
  return mb < 1024 ? `${Math.ceil(mb)}M` : `${Number((mb / 1024).toFixed(1))}G`;
}

/** `0.4s`, `1m30s`, `2h5m` */
export function showTime(seconds: number): string {
  if (seconds < 10) return `${Number(seconds.toFixed(1))}s`;
  const unit = seconds < 3600 ? 1 : seconds < 86400 ? 60 : 3600;
  return formatDuration(Math.round(seconds / unit) * unit);
}

// Times are given in seconds since the epoch, and shown in the zone of the machine that makes the
// report.

/** `2026-01-31 14:05` */
export function clock(seconds: number): string {
  const moment = new Date(seconds * 1000);
  const local = new Date(moment.getTime() - moment.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 16).replace("T", " ");
}

/** `2026-01-31` */
export function date(seconds: number): string {
  return clock(seconds).slice(0, 10);
}

/** `UTC`, `UTC+05:30` */
export function timeZone(seconds: number): string {
  const minutesEast = -new Date(seconds * 1000).getTimezoneOffset();
  if (minutesEast === 0) return "UTC";
  const offset = new Date(Math.abs(minutesEast) * 60_000).toISOString().slice(11, 16);
  return `UTC${minutesEast > 0 ? "+" : "-"}${offset}`;
}

export function clockWithZone(seconds: number): string {
  return `${clock(seconds)} ${timeZone(seconds)}`;
}

/** `1,200 core-hours`, `0.5 core-hours and 0.1 GPU-hours` */
export function showHours(coreHours: number, gpuHours: number): string {
  const show = (hours: number, what: string): string => {
    const rounded = hours < 10 ? Number(hours.toPrecision(2)) : Math.round(hours);
    const amount = hours < 0.01 ? "under 0.01" : number(rounded);
    return `${amount} ${what}-hour${rounded === 1 ? "" : "s"}`;
  };
  return show(coreHours, "core") + (gpuHours > 0 ? ` and ${show(gpuHours, "GPU")}` : "");
}

/** `12,345`. Starting Intl would cost more than a small `flow validate` does. */
export function number(value: number): string {
  return String(value).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** Less would be within the noise of starting a task, and saves no time in a queue. */
const LEAST_MB = 128;
export const MEMORY_MARGIN: number = 1.25;

/** Rounds up to an amount that someone would ask for. */
export function roundMemory(mb: number): number {
  const step = mb <= 1024 ? LEAST_MB : mb <= 4096 ? 512 : 1024;
  return Math.max(1, Math.ceil(mb / step)) * step;
}

/** `512 B`, `1.5 kB`, `3.2 GB` */
export function showSize(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}
