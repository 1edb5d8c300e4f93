/**
 * What a running batch job may use and has used, in seconds. Null where there is no limit, or it
 * cannot be read.
 */
export interface TimeLeft {
  /** Until the first limit is reached. */
  secondsLeft: number | null;
  wall: { used: number | null; allowed: number | null };
  cpu: { used: number | null; allowed: number | null };
}
