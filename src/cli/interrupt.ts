export const INTERRUPTED: number = 130;

const controller = new AbortController();
let listening = false;

/**
 * From now on Ctrl-C aborts the signal, so that the command can stop at a safe point; a second one exits at once.
 * Commands that change nothing and have nothing to say leave Ctrl-C alone.
 */
export function onInterrupt(): AbortSignal {
  if (!listening)
    process.on("SIGINT", () => (interrupted() ? process.exit(INTERRUPTED) : controller.abort()));
  listening = true;
  return controller.signal;
}

export function interrupted(): boolean {
  return controller.signal.aborted;
}
