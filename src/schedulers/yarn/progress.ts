// What has become of a step's elements on YARN.
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { expand } from "../../system/collections.js";
import { listDir, readIfThere, writeAtomically } from "../../system/files.js";
import type { Accounting, Graph, QueueEntry, SubmissionRef } from "../scheduler.js";
import { type ExitLog, liveEntries, readExitLog } from "../shared/exit-log.js";
import { type Application, isLive } from "./service.js";

// How far a step's application has come, from the files in the step's folder:
//   submissions.tsv  token, size                         by the submit
//   started.tsv      token, element, container, node     by the master
//   ended.tsv        see ../shared/exit-log.ts           by the master
//   times.tsv        token, element, seconds that it ran by the master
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
  /** Each element's latest container, and its node. */
  readonly #started: Map<string, { container?: string; node?: string }>;
  readonly #cancelled: Set<string>;
  #runSeconds: Map<string, number> | undefined;

  constructor(folder: string) {
    this.#folder = folder;
    this.#exitLog = readExitLog(folder);
    const started = this.#rows("started.tsv");
    const requests = listDir(folder).filter((name) => /^cancel-.*\.tsv$/.test(name));
    this.#started = new Map(
      started.map(([token, element, container, node]) => [
        `${token} ${element}`,
        { container, node },
      ]),
    );
    this.#cancelled = new Set(
      requests.flatMap((name) => this.#rows(name)).map((member) => member.join(" ")),
    );
  }

  container([token, element]: Member): string | undefined {
    return this.#started.get(`${token} ${element}`)?.container;
  }

  runSeconds([token, element]: Member): number | undefined {
    this.#runSeconds ??= new Map(
      this.#rows("times.tsv").map(([token, element, seconds]) => [
        `${token} ${element}`,
        Number(seconds),
      ]),
    );
    return this.#runSeconds.get(`${token} ${element}`);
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
  live(sent: SubmissionRef, application: Application): QueueEntry[] {
    const entries = liveEntries(sent, this.#exitLog, (element) => {
      if (this.isRunning([sent.token, element])) return "running";
      return this.isCancelled([sent.token, element]) ? undefined : "pending";
    });
    const meaning =
      application.state === "RUNNING"
        ? "it waits for the tasks that it needs, or for a container"
        : "YARN has not started its application's master yet";
    return entries.flatMap((entry): QueueEntry[] => {
      if (entry.state !== "running")
        return [{ ...entry, waiting: { code: application.state, meaning } }];
      return expand(entry.elements).map((element) => ({
        ...entry,
        elements: [[element, element]],
        node: this.#started.get(`${sent.token} ${element}`)?.node?.replace(/:\d+$/, ""),
      }));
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

/** What became of an element that its master never saw end. */
export function accountingFromApplication(
  application: Application | undefined,
  id: string,
): Accounting {
  if (!application)
    return { cause: "lost", detail: `YARN no longer knows ${id || "its application"}` };
  if (isLive(application)) return {};
  const said = application.diagnostics?.trim() ?? "";
  if (application.state === "KILLED")
    return { cause: "cancelled", detail: said || `${application.id} was killed` };
  // The master ended in order, so the diagnostics are its own message.
  if (application.state === "FINISHED") return { cause: "lost", detail: said };
  return { cause: "lost", detail: `the master of ${application.id} failed: ${rootCause(said)}` };
}

/** YARN wraps the cause of a master's failure in a page of words that never change. */
function rootCause(diagnostics: string): string {
  if (/bin\/javac"?'?:? (No such file|is not recognized)/.test(diagnostics)) {
    return (
      "the nodes have no Java compiler; " +
      "set yarn.jar in the site file to a master that is built already"
    );
  }
  const stock =
    /^(Application \S+ failed|For more detailed|Container (id|exited)|Error: (A fatal|Could not create)|Exit code|Last \d+ bytes|Exception from container-launch|at |\|-|\. Failing)/;
  const lines = diagnostics
    .replace(/Failing this attempt\. ?Diagnostics: |\[\d{4}-[-\d :.]+\]/g, "\n")
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => line !== "" && !stock.test(line));
  const specific = lines.find((line) => /memory limit|\.java:\d+: error: /.test(line));
  const cause = (specific ?? lines.at(-1) ?? diagnostics.split("\n")[0]!).slice(0, 500);
  if (/memory limit|OutOfMemoryError/.test(cause))
    return `${cause} Raise yarn.master-heap in the site file.`;
  const lacksHadoop =
    /(package|NoClassDefFoundError:|ClassNotFoundException:) org.apache.hadoop/.test(cause);
  return lacksHadoop
    ? `${cause}; set yarn.classpath in the site file to Hadoop's jars on the nodes`
    : cause;
}
