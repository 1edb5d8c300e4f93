export interface Signal {
  name: string;
  /** A sentence for the user. */
  usualCause?: string;
}

/** Linux numbers these signals the same way on x86, ARM and POWER, whatever machine flow is on. */
const SIGNALS: Record<number, Signal> = {
  1: { name: "SIGHUP" },
  2: { name: "SIGINT" },
  3: { name: "SIGQUIT" },
  4: { name: "SIGILL", usualCause: "A program may have been built for another CPU." },
  5: { name: "SIGTRAP" },
  6: { name: "SIGABRT", usualCause: "A program stopped itself, as after a failed assertion." },
  7: { name: "SIGBUS" },
  8: { name: "SIGFPE", usualCause: "A program made an arithmetic error." },
  9: { name: "SIGKILL", usualCause: "A program was killed, often for using too much memory." },
  10: { name: "SIGUSR1" },
  11: { name: "SIGSEGV", usualCause: "A program crashed with a segmentation fault." },
  12: { name: "SIGUSR2" },
  13: {
    name: "SIGPIPE",
    usualCause:
      "A program wrote to a pipe whose reader, such as head, had ended. Scripts run with " +
      'pipefail, so that fails the task. If it is meant, put "set +o pipefail" before that line.',
  },
  14: { name: "SIGALRM" },
  15: { name: "SIGTERM" },
  24: { name: "SIGXCPU", usualCause: "A program went over the limit on CPU time." },
  25: { name: "SIGXFSZ", usualCause: "A program went over the limit on file size." },
  31: { name: "SIGSYS" },
};

/**
 * Bash reports a signal as the exit code 128 plus its number. Signals that do not end a process,
 * such as SIGCHLD, are not named.
 */
export function signalOfExit(code: number): Signal | undefined {
  return SIGNALS[code - 128];
}
