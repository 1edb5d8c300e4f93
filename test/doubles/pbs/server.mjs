// A TEST DOUBLE of a one-host OpenPBS. It keeps a queue in memory and really runs the jobs, as the
// user who started it. test/schedulers/pbs/double.test.ts holds it to the real server's records.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import * as control from "./control.mjs";
import { folder, killEverything, schedule } from "./jobs.mjs";
import * as listings from "./listings.mjs";

const secret = randomUUID();
const commands = { ...control, ...listings };

/** A request is its number of fields, the secret, the directory, PATH and the command. */
function answer([, key, cwd, path, program, ...args]) {
  if (key !== secret) return "159 No Permission.\n\0";
  const reply = { status: 0, stdout: "", stderr: "" };
  const print = (line) => {
    reply.stdout += `${line}\n`;
  };
  const fail = (status, message) => {
    reply.stderr += `${program}: ${message}\n`;
    reply.status = status;
  };
  commands[program]({ args, cwd, path, print, fail });
  schedule();
  return `${reply.status} ${reply.stderr}\0${reply.stdout}`;
}

const server = createServer((socket) => {
  let request = "";
  socket.on("error", () => {});
  socket.setEncoding("utf8").on("data", (text) => {
    request += text;
    const fields = request.split("\0").slice(0, -1);
    if (fields.length === Number(fields[0])) socket.end(answer(fields));
  });
});

server.listen(0, "127.0.0.1", () => {
  writeFileSync(`${folder}/address`, `${server.address().port} ${secret}\n`, { mode: 0o600 });
});
process.on("SIGTERM", () => {
  killEverything();
  process.exit(0);
});
