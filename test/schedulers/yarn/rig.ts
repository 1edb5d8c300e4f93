import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import type { Site } from "../../../src/pipeline/model.js";

export function folderWith(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), "flow-yarn-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function siteWith(yarn: Record<string, unknown> = {}): Site {
  return {
    resources: {},
    maxCalls: 4,
    recordWaitSeconds: 10,
    followUp: { resources: {} },
    sections: { yarn },
  };
}

export interface Reply {
  status?: number;
  headers?: Record<string, string>;
  body?: string | object;
}

/** A test double of one of Hadoop's web servers, for what the real test cluster cannot be made to say. */
export async function webDouble(answer: (method: string, url: URL, body: string) => Reply) {
  const calls: string[] = [];
  const server = createServer(async (request, response) => {
    calls.push(`${request.method} ${request.url}`);
    const {
      status = 200,
      headers,
      body = "",
    } = answer(request.method!, new URL(request.url!, address), await text(request));
    response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
  });
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  const address: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const close = () => new Promise((resolve) => server.close(resolve));
  onTestFinished(() => void close());
  return { address, calls, close };
}
