import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { SchedulerError } from "../../system/errors.js";

export const LOCAL_HINT: string = "To run on this machine, pass --scheduler local.";

/** As long as Hadoop's own client waits. */
const TIMEOUT_MS = 60_000;
const MAX_REDIRECTS = 3;

export interface Call {
  method: "GET" | "POST" | "PUT" | "DELETE";
  path: string;
  query?: Record<string, string>;
  json?: object;
  /** A file's content. WebHDFS takes it only at the address that it redirects to. */
  upload?: Buffer;
  /** A 404 is an answer, not a refusal. */
  mayBeMissing?: boolean;
}

interface Reply {
  status: number;
  headers: IncomingMessage["headers"];
  body: string;
}

/** One of Hadoop's REST services, at whichever of its addresses is active. */
export class Service {
  readonly #name: string;
  readonly #user: string;
  #addresses: string[];

  constructor(name: string, addresses: string[], user: string) {
    this.#name = name;
    this.#addresses = addresses;
    this.#user = user;
  }

  /** The address that answered last. */
  get address(): string {
    return this.#addresses[0]!;
  }

  /**
   * The answer's JSON, if it has any. Throws SchedulerError. Every call here is safe to make twice.
   */
  async call<T>(call: Call): Promise<T | undefined> {
    const failures: string[] = [];
    for (const address of this.#addresses) {
      const reply = await this.#follow(address, call).catch((error: Error) => describe(error));
      const answer = typeof reply === "string" ? reply : this.#interpret(reply, address, call);
      if (typeof answer !== "string") {
        this.#addresses = [address, ...this.#addresses.filter((other) => other !== address)];
        return answer.json as T | undefined;
      }
      failures.push(`  ${address}: ${answer}`);
    }
    throw new SchedulerError(
      "unreachable",
      [`the ${this.#name} does not answer`, ...failures, LOCAL_HINT].join("\n"),
    );
  }

  async #follow(
    address: string,
    { method, path, query, json, upload }: Call,
  ): Promise<Reply | string> {
    let url = new URL(
      `${address}${path}?${new URLSearchParams({ ...query, "user.name": this.#user })}`,
    );
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const reply = await send(
        method,
        url,
        json ? JSON.stringify(json) : hops > 0 ? upload : undefined,
      ).catch(
        (error: Error) => `${hops > 0 ? `it redirects to ${url.origin}: ` : ""}${describe(error)}`,
      );
      if (typeof reply === "string" || reply.status !== 307 || !reply.headers.location)
        return reply;
      url = new URL(reply.headers.location, url);
      if (!url.searchParams.has("user.name")) url.searchParams.set("user.name", this.#user);
    }
    return "it redirects in a circle";
  }

  /** A string says why this address gave no usable answer. */
  #interpret(
    { status, headers, body }: Reply,
    address: string,
    call: Call,
  ): { json: unknown } | string {
    if (status === 401 && /negotiate/i.test(headers["www-authenticate"] ?? "")) {
      throw kerberosRefusal(`the ${this.#name} at ${address}`);
    }
    const json = parse(body);
    const remote = json?.RemoteException;
    const said = (remote?.message ?? body.replace(/<[^>]*>/g, " "))
      .split("\n\tat ")[0]!
      .replace(/\s+/g, " ")
      .trim();
    const words = `${status} ${said.slice(0, 500)}`.trim();
    if (status < 300 && (json || (body === "" && call.method !== "GET"))) return { json };
    if (status === 404 && call.mayBeMissing && remote) return { json: undefined };
    // A standby that knows of no active partner answers in plain text, even with 200.
    const isTemporary = /Standby|Retriable|SafeMode/.test(remote?.exception ?? "");
    if (status < 400 || status >= 500 || isTemporary || (status === 404 && !remote)) return words;
    throw new SchedulerError(
      "refused",
      `the ${this.#name} at ${address} refused ${call.method} ${call.path}\n  ${words}`,
    );
  }
}

export function kerberosRefusal(evidence: string): SchedulerError {
  const message = `this Hadoop cluster demands Kerberos (says ${evidence}), which flow does not support yet`;
  return new SchedulerError("refused", `${message}\n${LOCAL_HINT}`);
}

/**
 * fetch is not used, because its WebAssembly parser reserves more address space than YARN lets a
 * follow-up's container have.
 */
async function send(method: string, url: URL, body: string | Buffer | undefined): Promise<Reply> {
  const { request } = await (url.protocol === "https:"
    ? import("node:https")
    : import("node:http"));
  const headers = {
    accept: "application/json",
    "content-type": typeof body === "string" ? "application/json" : "application/octet-stream",
    // Some sites refuse a write without this header.
    "x-xsrf-header": "flow",
  };
  return new Promise((resolve, reject) => {
    const outgoing = request(
      url,
      { method, headers, timeout: TIMEOUT_MS, agent: false },
      (reply) => {
        text(reply).then(
          (body) => resolve({ status: reply.statusCode!, headers: reply.headers, body }),
          reject,
        );
      },
    );
    outgoing.on("timeout", () =>
      outgoing.destroy(new Error(`nothing came for ${TIMEOUT_MS / 1000} s`)),
    );
    outgoing.on("error", reject).end(body);
  });
}

function parse(
  body: string,
): { RemoteException?: { exception?: string; message?: string } } | undefined {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

/** A host with several addresses fails with an AggregateError that has no message. */
function describe(error: Error): string {
  return error instanceof AggregateError ? describe(error.errors[0]) : error.message;
}
