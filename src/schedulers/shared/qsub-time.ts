/** `CCYYMMDDhhmm.SS`, which the -a option of every qsub reads in this host's time zone. */
export function qsubTime(epochMs: number): string {
  const shifted = new Date(epochMs - new Date(epochMs).getTimezoneOffset() * 60_000);
  const digits = shifted.toISOString().replace(/\D/g, "");
  return `${digits.slice(0, 12)}.${digits.slice(12, 14)}`;
}
