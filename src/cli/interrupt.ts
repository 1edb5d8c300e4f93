// Handles Ctrl-C for the commands that must not stop half way through a change.

/** A shell reports this exit status for a command that SIGINT ended. */
export const INTERRUPTED: number = 130;

const controller = new AbortController();
let listening = false;

/**
 * Returns a signal that Ctrl-C aborts, so that the command can stop at a safe point. A second
 * Ctrl-C exits at once. A command that can safely die at any moment does not call this.
 */
export function onInterrupt(): AbortSignal {
  if (!listening) {
    process.on("SIGINT", () => {
      if (interrupted()) process.exit(INTERRUPTED);
      controller.abort();
    });
  }
  listening = true;
  return controller.signal;
}

export function interrupted(): boolean {
  return controller.signal.aborted;
}
