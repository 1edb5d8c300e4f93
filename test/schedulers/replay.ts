// A test double of a scheduler's commands. It answers with output that was recorded from the clusters in test/clusters.
import { readFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { onTestFinished, vi } from "vitest";
import type { Site } from "../../src/pipeline/model.js";
import type { Context, FinishedElement, Submission } from "../../src/schedulers/scheduler.js";
import type { Output } from "../../src/system/process.js";

export type Answers = Record<string, string | Partial<Output>>;

export function recorded(name: string): string {
  return readFileSync(new URL(`../fixtures/${name}`, import.meta.url), "utf8");
}

/** A command gets the answer of the first key that it matches as a pattern; a text is what it prints as it succeeds. */
export function replay(answers: Answers) {
  const calls: string[] = [];
  const client = async (argv: string[]): Promise<Output> => {
    const line = argv.join(" ");
    calls.push(line);
    const answer = Object.entries(answers).find(([pattern]) =>
      new RegExp(`^${pattern}`).test(line),
    )?.[1];
    if (answer === undefined) throw new Error(`nothing is recorded for ${line}`);
    return {
      argv,
      status: 0,
      stdout: "",
      stderr: "",
      ...(typeof answer === "string" ? { stdout: answer } : answer),
    };
  };
  return { client, calls };
}

export function context(site: Partial<Site> = {}, more: Partial<Context> = {}): Context {
  return {
    site: {
      resources: {},
      maxCalls: 4,
      recordWaitSeconds: 10,
      followUp: { resources: {} },
      sections: {},
      ...site,
    },
    env: {},
    user: "nobody",
    workdir: "/lab",
    stateFolder: "/lab/.flow/p",
    runId: "r1",
    ...more,
  };
}

export function submission(fields: Partial<Submission> = {}): Submission {
  return {
    token: "r1-1-1",
    name: "align.r1-1-1",
    job: "align",
    size: 1,
    resources: {},
    raw: [],
    wrapper: ["/lab/.flow/p/wrapper.sh", "1"],
    output: { folder: "/lab/.flow/p/logs", prefix: "a.", suffix: ".log" },
    ...fields,
  };
}

export const free = { hold: false, after: [] };

export function ended(
  id: string,
  token: string,
  fields: Partial<FinishedElement> = {},
): FinishedElement {
  return { id, token, size: 1, element: 1, resources: {}, output: () => "", ...fields };
}

/** Until the test ends, this process has that user's name. Root may see what others may not. */
export function pretendToBe(username: string): void {
  const spy = vi.spyOn(os, "userInfo").mockReturnValue({ ...os.userInfo(), username });
  syncBuiltinESMExports();
  onTestFinished(() => {
    spy.mockRestore();
    syncBuiltinESMExports();
  });
}
