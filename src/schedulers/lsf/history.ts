import { megabytes, parseLimits, type ResourceLimits } from "./listings.js";

/** What `bjobs -l` or `bhist -l` tells of one job or element. */
export interface History {
  /** `12` or `12[3]`. */
  id: string;
  /** The job's own. bjobs scales a started job's to its host; bhist does not. */
  limits: ResourceLimits;
  /** Epoch seconds of the last start, and of the end. */
  started?: number;
  ended?: number;
  /**
   * IBM's reason and its explanation:
   * `TERM_RUNLIMIT: job killed after reaching LSF run time limit`.
   */
  termination?: string;
  /** Who ran bkill. Only bhist says. */
  killedBy?: string;
  exitCode?: number;
  peakMemoryMb?: number;
}

const MONTHS = ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const EVENT = /^\w{3} (\w{3}) +(\d+) (\d+):(\d+):(\d+)(?: (\d{4}))?: (?:\[\d+\] )?(.*)/gm;
const DAY_MS = 86_400_000;

/** The commands must have run with TZ=UTC. */
export function parseHistories(text: string, now: Date): History[] {
  // Long lines are broken anywhere, even within a word, and go on after 21 spaces.
  const records = text.replace(/\n {21}/g, "").split(/^Job </m);
  return records.slice(1).map((record) => {
    const history: History = {
      id: record.slice(0, record.indexOf(">")),
      limits: parseLimits(record),
    };
    for (const [, month = "", day, hour, minute, second, year, event = ""] of record.matchAll(
      EVENT,
    )) {
      const clock = [
        MONTHS.indexOf(month),
        Number(day),
        Number(hour),
        Number(minute),
        Number(second),
      ] as const;
      // The year is the last in which this date has come, give or take hosts' clocks.
      const years = year
        ? [Number(year)]
        : [1, 0, -1].map((offset) => now.getUTCFullYear() + offset);
      const times = years.map((candidate) => Date.UTC(candidate, ...clock));
      note(
        history,
        event,
        (times.find((time) => time < now.getTime() + DAY_MS) ?? times[0]!) / 1000,
      );
    }
    const [, amount, unit] = /MAX MEM: ([\d.]+) ([KMGT])bytes/.exec(record) ?? [];
    if (unit) history.peakMemoryMb = megabytes(Number(amount), unit);
    return history;
  });
}

function note(history: History, event: string, time: number): void {
  if (/^(started|starting|dispatched)\b/i.test(event)) history.started = time;
  if (/^(Exited|Done successfully|Completed)/.test(event)) {
    history.ended = time;
    history.termination = /TERM_[A-Z_]+(: [^.;]*)?/.exec(event)?.[0] ?? history.termination;
  }
  const code = /^Exited with exit code (\d+)/.exec(event)?.[1];
  if (code) history.exitCode = Number(code);
  const user = /^Signal <KILL> requested by user or administrator <([^>]*)>/.exec(event)?.[1];
  if (user) history.killedBy = user;
}
