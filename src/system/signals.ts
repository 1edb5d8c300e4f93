/** Linux numbers these signals the same way on x86, ARM and POWER, whatever machine flow is on. */
const SIGNALS: Record<number, string> = {
  1: "SIGHUP",
  2: "SIGINT",
  3: "SIGQUIT",
  4: "SIGILL: the program may be built for another CPU",
  5: "SIGTRAP",
  6: "SIGABRT: the program aborted",
  7: "SIGBUS",
  8: "SIGFPE: an arithmetic error",
  9: "SIGKILL: often for lack of memory",
  10: "SIGUSR1",
  11: "SIGSEGV: the program crashed",
  12: "SIGUSR2",
  13: 'SIGPIPE: a reader such as head closed a pipe early, which fails under pipefail; put "set +o pipefail" before that line',
  14: "SIGALRM",
  15: "SIGTERM",
  24: "SIGXCPU: over the limit on CPU time",
  25: "SIGXFSZ: over the limit on file size",
  31: "SIGSYS",
};

/**
 * `exit 1`, or `exit 143 (SIGTERM)` for the codes by which bash reports a signal: 128 plus its
 * number. Signals that do not end a process, such as SIGCHLD, are not named.
 */
export function describeExit(code: number): string {
  const signal = SIGNALS[code - 128];
  return signal === undefined ? `exit ${code}` : `exit ${code} (${signal})`;
}
