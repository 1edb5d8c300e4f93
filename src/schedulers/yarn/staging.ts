// Puts the files that an application needs where YARN fetches them from.
import { SchedulerError } from "../../system/errors.js";
import { type Call, Service } from "./service.js";
import type { Settings } from "./settings.js";

/** A file in HDFS, as a NodeManager must be told of it. */
export interface Staged {
  name: string;
  address: string;
  size: number;
  timestamp: number;
}

interface Listing {
  FileStatuses: { FileStatus: { pathSuffix: string; length: number; modificationTime: number }[] };
}

/** A run's private folders in HDFS, one for each application, through WebHDFS. */
export class Staging {
  readonly #service: Service;
  readonly #settings: Settings;
  readonly #runId: string;

  constructor(settings: Settings, runId: string) {
    this.#service = new Service("NameNode", settings.nameNodes, settings.user);
    this.#settings = settings;
    this.#runId = runId;
  }

  /** An application's folder, as the nodes name it. */
  address(id: string): string {
    return this.#settings.fileSystem + escapePath(this.#folder(id));
  }

  async create(id: string): Promise<void> {
    try {
      await this.#call("PUT", "MKDIRS", this.#folder(id), { query: { permission: "700" } });
    } catch (error) {
      if (
        !(error instanceof SchedulerError) ||
        !/Permission denied|not a directory/.test(error.message)
      )
        throw error;
      const advice =
        "Ask for a home folder in HDFS, " +
        "or set yarn.staging in the site file to a folder that you can write.";
      throw new SchedulerError("refused", `${error.message}\n${advice}`);
    }
  }

  async put(id: string, files: Record<string, string | Buffer>): Promise<Staged[]> {
    const folder = this.#folder(id);
    const query = { permission: "600", overwrite: "true" };
    // Every upload has ended before a failure is reported, or a late one would bring a removed
    // folder back.
    const uploads = await Promise.allSettled(
      Object.entries(files).map(([name, content]) =>
        this.#call("PUT", "CREATE", `${folder}/${name}`, { query, upload: Buffer.from(content) }),
      ),
    );
    for (const upload of uploads) if (upload.status === "rejected") throw upload.reason;
    const listed = await this.#list(folder);
    return Object.keys(files).map((name) => {
      const found = listed.find(({ pathSuffix }) => pathSuffix === name);
      if (!found)
        throw new SchedulerError(
          "refused",
          `HDFS took ${folder}/${name}, and then did not have it`,
        );
      return {
        name,
        address: `${this.address(id)}/${name}`,
        size: found.length,
        timestamp: found.modificationTime,
      };
    });
  }

  /**
   * Never throws: a colleague may not remove the folder, and the next submit or cancel tries again.
   */
  async remove(id: string, user: string = this.#settings.user): Promise<void> {
    await this.#call("DELETE", "DELETE", this.#folder(id, user), {
      query: { recursive: "true" },
    }).catch(() => {});
  }

  /**
   * Removes the run's other folders. Only the holder of the run's lock may call this, since a
   * submit stages before it submits.
   */
  async keepOnly(ids: string[]): Promise<void> {
    const prefix = `${this.#runId}-`;
    const listed = await this.#list(this.#settings.staging(this.#settings.user)).catch(() => []);
    const ours = listed
      .map(({ pathSuffix }) => pathSuffix)
      .filter((name) => name.startsWith(prefix));
    const ended = ours.map((name) => name.slice(prefix.length)).filter((id) => !ids.includes(id));
    await Promise.all(ended.map((id) => this.remove(id)));
  }

  #folder(id: string, user: string = this.#settings.user): string {
    return `${this.#settings.staging(user)}/${this.#runId}-${id}`;
  }

  async #list(folder: string): Promise<Listing["FileStatuses"]["FileStatus"]> {
    const listing = await this.#call<Listing>("GET", "LISTSTATUS", folder, { mayBeMissing: true });
    return listing?.FileStatuses.FileStatus ?? [];
  }

  #call<T>(
    method: Call["method"],
    op: string,
    path: string,
    more: Partial<Call>,
  ): Promise<T | undefined> {
    return this.#service.call({
      ...more,
      method,
      path: `/webhdfs/v1${escapePath(path)}`,
      query: { op, ...more.query },
    });
  }
}

function escapePath(path: string): string {
  return path.split("/").map(encodeURIComponent).join("/");
}
