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
