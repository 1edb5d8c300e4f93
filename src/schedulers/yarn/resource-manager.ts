import { setTimeout as sleep } from "node:timers/promises";
import { SchedulerError } from "../../system/errors.js";
import { Service } from "./service.js";
import type { Settings } from "./settings.js";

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
