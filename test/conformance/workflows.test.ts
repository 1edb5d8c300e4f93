// The examples under workflows/, run as they are.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { conform, type Project, queued, repository } from "./rig/index.js";

function checkOut(p: Project) {
  const filter = (path: string) => !/\/workflows\/(results|\.flow)$/.test(path);
  cpSync(join(repository, "workflows"), p.dir, { recursive: true, filter });
}

conform("hello.yaml greets everyone, and then only the newcomer", async (p) => {
  checkOut(p);
  expect((await p.trySubmit("hello.yaml", "--wait")).exitCode).toBe(0);
  expect(p.read("results/hello/all.txt")).toBe("Hello, Ada!\nHello, Grace!\nHello, Alan!\n");

  expect(queued(await p.submit("hello.yaml", "--set", "who=Ada,Grace,Alan,Edsger"))).toEqual([
    "collect",
    "greet[Edsger]",
  ]);
  expect((await p.wait("hello.yaml")).counts).toEqual({ done: 6 });
});
