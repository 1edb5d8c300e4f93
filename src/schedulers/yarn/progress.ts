import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { listDir, readIfThere, writeAtomically } from "../../system/files.js";
import type { Graph, QueueEntry, SubmissionRef } from "../scheduler.js";
import { type ExitLog, liveEntries, readExitLog } from "../shared/exit-log.js";
import type { Application } from "./resource-manager.js";

// How far a step's application has come, from the files in the step's folder:
//   submissions.tsv  token, size                         by the submit
//   started.tsv      token, element, container, node     by the master
//   ended.tsv        see ../shared/exit-log.ts           by the master
//   cancel-*.tsv     token, element                      by each cancel, for the master to act on

export type Member = [token: string, element: number];

/** The tag of the application that holds a token. */
export function stepTag(token: string): string {
  return token.slice(0, token.lastIndexOf("-"));
}

/** A submission's application: by its id or, where that was lost, by its tag. */
export function applicationFor(
  applications: Application[],
  { id, token }: SubmissionRef,
): Application | undefined {
  return applications.findLast((one) =>
    id ? one.id === id : one.applicationTags?.split(",").includes(stepTag(token)),
  );
}

export function writeSubmissions({ folder, submissions }: Graph): void {
  writeAtomically(
    join(folder, "submissions.tsv"),
    submissions.map(({ token, size }) => `${token}\t${size}\n`).join(""),
  );
}

export function requestCancel(folder: string, members: Member[]): void {
  const lines = members.map((member) => `${member.join("\t")}\n`);
  writeAtomically(join(folder, `cancel-${randomUUID()}.tsv`), lines.join(""));
}

export class Progress {
  readonly #folder: string;
  readonly #exitLog: ExitLog;
  /** Each element's latest container. */
  readonly #started: Map<string, string | undefined>;
  readonly #cancelled: Set<string>;

  constructor(folder: string) {
    this.#folder = folder;
    this.#exitLog = readExitLog(folder);
    const started = this.#rows("started.tsv");
    const requests = listDir(folder).filter((name) => /^cancel-.*\.tsv$/.test(name));
    this.#started = new Map(
      started.map(([token, element, container]) => [`${token} ${element}`, container]),
    );
    this.#cancelled = new Set(
      requests.flatMap((name) => this.#rows(name)).map((member) => member.join(" ")),
    );
  }

  container([token, element]: Member): string | undefined {
    return this.#started.get(`${token} ${element}`);
  }

  isCancelled([token, element]: Member): boolean {
    return this.#cancelled.has(`${token} ${element}`);
  }

  isRunning([token, element]: Member): boolean {
    return this.#started.has(`${token} ${element}`) && !this.#exitLog.get(token)?.has(element);
  }

  /**
   * A live application's elements that have not ended. A cancelled element that has no container
   * will never get one.
   */
  live(sent: SubmissionRef): QueueEntry[] {
    return liveEntries(sent, this.#exitLog, (element) => {
      if (this.isRunning([sent.token, element])) return "running";
      return this.isCancelled([sent.token, element]) ? undefined : "pending";
    });
  }

  /** Whether any element has neither ended nor been cancelled. */
  hasWork(): boolean {
    return this.#rows("submissions.tsv").some(([token = "", size]) => {
      const wanted = (element: number): "pending" | undefined =>
        this.isCancelled([token, element]) ? undefined : "pending";
      return liveEntries({ token, id: "", size: Number(size) }, this.#exitLog, wanted).length > 0;
    });
  }

  #rows(name: string): string[][] {
    const lines = (readIfThere(join(this.#folder, name)) ?? "").split("\n").slice(0, -1);
    return lines.map((line) => line.split("\t"));
  }
}
