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
  /** Joined by commas. */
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
const PATIENCE_MS = 60_000;

export function isLive({ state }: Application): boolean {
  return state !== "FINISHED" && state !== "FAILED" && state !== "KILLED";
}

/** The ResourceManager's REST API. */
export class ResourceManager {
  readonly #service: Service;

  constructor({ managers, user }: Settings) {
    this.#service = new Service("ResourceManager", managers, user);
  }

  /** An id for a new application, and the largest container. An id that is never used costs nothing. */
  async offer(): Promise<{ id: string; most: Size }> {
    const offer = await this.#service.call<NewApplication>({
      method: "POST",
      path: `${APPS}/new-application`,
    });
    const most = offer?.["maximum-resource-capability"];
    if (!most)
      throw new SchedulerError(
        "unreachable",
        `${this.#service.address} does not answer as a ResourceManager`,
      );
    return {
      id: offer["application-id"],
      most: { memoryMb: most.memory, cpus: most.vCores, gpus: gpusOf(most) },
    };
  }

  /** Unless a site sets a maximum of GPUs, YARN takes a request that no node can meet, and lets it wait for ever. */
  async largest(): Promise<Size> {
    const { most } = await this.offer();
    if (most.gpus <= Number.MAX_SAFE_INTEGER) return most;
    type Answer = { nodes?: { node?: { totalResource?: Resource }[] } | null };
    const answer = await this.#service.call<Answer>({
      method: "GET",
      path: "/ws/v1/cluster/nodes",
    });
    const totals = [answer?.nodes?.node ?? []]
      .flat()
      .flatMap(({ totalResource }) => totalResource ?? []);
    return totals.length === 0 ? most : { ...most, gpus: Math.max(...totals.map(gpusOf)) };
  }

  /** Returns once the queue has judged it: YARN says 202 first, even to a queue that does not exist. */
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

  /** Oldest first. */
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

  /** Undefined for one that YARN has forgotten, or never had. */
  async find(id: string): Promise<Application | undefined> {
    return (
      await this.#service.call<{ app: Application }>({
        method: "GET",
        path: `${APPS}/${id}`,
        mayBeMissing: true,
      })
    )?.app;
  }

  /** Returns once it has ended. */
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
      Date.now() - began < PATIENCE_MS;
      await sleep(30 + (Date.now() - began) / 5)
    ) {
      const application = await this.find(id);
      if (application && reached(application)) return application;
    }
    throw new SchedulerError(
      "unreachable",
      `the ResourceManager has not ${what} ${id} in ${PATIENCE_MS / 1000} s`,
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
