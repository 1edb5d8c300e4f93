import { closeSync, openSync, readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { printable, shortPath } from "../../render/text.js";
import { ifExists } from "../../system/files.js";
import { hasColour, paintFor, say, write } from "./terminal.js";

/**
 * What a log may do to a terminal: colour its text, and redraw its own line as progress bars do.
 */
const HARMLESS = /(\x1b\[[\d;]*[mK]|[\n\r\t])/;
const UNFINISHED_ESCAPE = /\x1b(\[[\d;]{0,40})?$/;

interface Position {
  offset: number;
  decoder: StringDecoder;
  /** The start of an escape sequence whose end has not been read. */
  held: string;
}

/** Copies logs to stdout: byte for byte, unless it is a terminal. */
export class LogPrinter {
  readonly #positions = new Map<string, Position>();
  readonly #buffer = Buffer.alloc(1 << 16);
  #current: string | undefined;
  #atLineStart = true;

  /**
   * Prints what is new in a log, under its title if another log came between. False once nobody
   * reads.
   */
  async print(path: string, title: string | undefined, ended: boolean): Promise<boolean> {
    const file = ifExists(() => openSync(path, "r"));
    if (file === undefined) {
      if (ended) say([`The log ${printable(shortPath(path))} is gone.`]);
      return true;
    }
    const position = this.#positions.get(path) ?? {
      offset: 0,
      decoder: new StringDecoder(),
      held: "",
    };
    if (ended) this.#positions.delete(path);
    else this.#positions.set(path, position);
    try {
      while (true) {
        const bytes = this.#buffer.subarray(
          0,
          readSync(file, this.#buffer, { position: position.offset }),
        );
        if (bytes.length === 0) break;
        position.offset += bytes.length;
        if (this.#current !== path && title !== undefined) await write(this.#heading(title));
        this.#current = path;
        this.#atLineStart = bytes.at(-1) === 10;
        if (!(await write(process.stdout.isTTY ? tame(bytes, position) : bytes))) return false;
      }
    } finally {
      closeSync(file);
    }
    // A log may stop in the middle of a colour.
    return ended && hasColour(process.stdout) ? write("\x1b[0m") : true;
  }

  #heading(title: string): string {
    const gap = this.#current === undefined ? "" : this.#atLineStart ? "\n" : "\n\n";
    return `${gap}${paintFor(process.stdout)("bold", `==> ${printable(title)} <==`)}\n`;
  }
}

function tame(bytes: Buffer, position: Position): string {
  const text = position.held + position.decoder.write(bytes);
  position.held = UNFINISHED_ESCAPE.exec(text)?.[0] ?? "";
  const parts = text.slice(0, text.length - position.held.length).split(HARMLESS);
  const colours = hasColour(process.stdout);
  return parts
    .map((part, i) => (i % 2 === 0 ? printable(part) : colours || part[0] !== "\x1b" ? part : ""))
    .join("");
}
