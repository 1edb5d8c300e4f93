// Speaks HTTP to Hadoop's services, and to the ResourceManager above all.
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { SchedulerError } from "../../system/errors.js";
import type { Settings } from "./settings.js";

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

export interface Application {
  id: string;
  user: string;
  state:
    | "NEW"
    | "NEW_SAVING"
    | "SUBMITTED"
    | "ACCEPTED"
    | "RUNNING"
    | "FINISHED"
    | "FAILED"
    | "KILLED";
  finalStatus: "UNDEFINED" | "SUCCEEDED" | "FAILED" | "KILLED";
  diagnostics?: string;
  /** The tags, joined by commas. */
  applicationTags?: string;
}

/** The size of a container. */
export interface Size {
  memoryMb: number;
  cpus: number;
  gpus: number;
}

interface Resource {
  memory: number;
  vCores: number;
  resourceInformations?: { resourceInformation?: { name: string; value: number }[] };
}

interface NewApplication {
  "application-id": string;
  "maximum-resource-capability": Resource;
}

const APPS = "/ws/v1/cluster/apps";
const STATE_CHANGE_MS = 60_000;

export function isLive({ state }: Application): boolean {
  return state !== "FINISHED" && state !== "FAILED" && state !== "KILLED";
}

/** The ResourceManager's REST API. */
export class ResourceManager {
  readonly #service: Service;

  constructor({ managers, user }: Settings) {
    this.#service = new Service("ResourceManager", managers, user);
  }

  /**
   * An id for a new application, and the largest container. An id that is never used costs nothing.
   */
  async newApplication(): Promise<{ id: string; largest: Size }> {
    const answer = await this.#service.call<NewApplication>({
      method: "POST",
      path: `${APPS}/new-application`,
    });
    const largest = answer?.["maximum-resource-capability"];
    if (!largest)
      throw new SchedulerError(
        "unreachable",
        `${this.#service.address} does not answer as a ResourceManager`,
      );
    return {
      id: answer["application-id"],
      largest: { memoryMb: largest.memory, cpus: largest.vCores, gpus: gpusOf(largest) },
    };
  }

  /**
   * Unless a site sets a maximum of GPUs, YARN takes a request that no node can meet, and lets it
   * wait for ever.
   */
  async largest(): Promise<Size> {
    const { largest } = await this.newApplication();
    if (largest.gpus <= Number.MAX_SAFE_INTEGER) return largest;
    type Answer = { nodes?: { node?: { totalResource?: Resource }[] } | null };
    const answer = await this.#service.call<Answer>({
      method: "GET",
      path: "/ws/v1/cluster/nodes",
    });
    const totals = [answer?.nodes?.node ?? []]
      .flat()
      .flatMap(({ totalResource }) => totalResource ?? []);
    return totals.length === 0 ? largest : { ...largest, gpus: Math.max(...totals.map(gpusOf)) };
  }

  /**
   * Returns once the queue has accepted or refused the application: YARN says 202 first, even to a
   * queue that does not exist.
   */
  async submit(id: string, description: object): Promise<Application> {
    await this.#service.call({
      method: "POST",
      path: APPS,
      json: { "application-id": id, ...description },
    });
    return this.#until(
      id,
      "accepted",
      ({ state }) => !["NEW", "NEW_SAVING", "SUBMITTED"].includes(state),
    );
  }

  /** The applications with this tag, oldest first. */
  async tagged(tag: string): Promise<Application[]> {
    const query = { applicationTags: tag, deSelects: "resourceRequests" };
    type Answer = { apps?: { app?: Application | Application[] } | null };
    const answer = await this.#service.call<Answer>({ method: "GET", path: APPS, query });
    if (answer?.apps === undefined) {
      throw new SchedulerError(
        "unreachable",
        `${this.#service.address} does not answer as a ResourceManager`,
      );
    }
    return [answer.apps?.app ?? []]
      .flat()
      .sort((a, b) => a.id.localeCompare(b.id, "en", { numeric: true }));
  }

  /** Undefined for an application that YARN has forgotten, or never had. */
  async find(id: string): Promise<Application | undefined> {
    return (
      await this.#service.call<{ app: Application }>({
        method: "GET",
        path: `${APPS}/${id}`,
        mayBeMissing: true,
      })
    )?.app;
  }

  /** Returns once the application has ended. */
  async kill(id: string): Promise<void> {
    const call = {
      method: "PUT",
      path: `${APPS}/${id}/state`,
      json: { state: "KILLED" },
      mayBeMissing: true,
    } as const;
    if (await this.#service.call(call))
      await this.#until(id, "killed", (application) => !isLive(application));
  }

  page(id: string): string {
    return `${this.#service.address}/cluster/app/${id}`;
  }

  async #until(
    id: string,
    what: string,
    reached: (application: Application) => boolean,
  ): Promise<Application> {
    for (
      const began = Date.now();
      Date.now() - began < STATE_CHANGE_MS;
      await sleep(30 + (Date.now() - began) / 5)
    ) {
      const application = await this.find(id);
      if (application && reached(application)) return application;
    }
    throw new SchedulerError(
      "unreachable",
      `the ResourceManager has not ${what} ${id} in ${STATE_CHANGE_MS / 1000} s`,
    );
  }
}

function gpusOf({ resourceInformations }: Resource): number {
  return (
    [resourceInformations?.resourceInformation ?? []]
      .flat()
      .find(({ name }) => name === "yarn.io/gpu")?.value ?? 0
  );
}
