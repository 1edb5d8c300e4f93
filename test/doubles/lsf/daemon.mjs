// A TEST DOUBLE of LSF's daemons: it keeps a queue in memory and really runs the jobs, as the user who started it.
// Its volclava dialect follows recorded output. Its IBM dialect follows IBM's manuals, and was never compared with IBM LSF.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { bsub } from "./bsub.mjs";
import { configuration } from "./config.mjs";
import * as control from "./control.mjs";
import * as information from "./information.mjs";
import { killEverything } from "./jobs.mjs";
import * as listings from "./listings.mjs";

const folder = process.argv[2];
const secret = randomUUID();
const commands = { bsub, ...control, ...information, ...listings };

/** Fields end in NUL: the secret, the directory, TZ, a count of arguments, those, the environment, an empty field. */
function parse(text) {
  const [key, cwd, zone, count, ...rest] = text.split("\0");
  const variables = rest.slice(Number(count));
  if (variables.at(-1) !== "" || variables.at(-2) !== "") return undefined;
  const env = Object.fromEntries(variables.slice(0, -2).map((entry) => entry.split(/=(.*)/s, 2)));
  const [program, ...args] = rest.slice(0, Number(count));
  return { key, cwd, zone, program, args, env };
}

function answer(call) {
  const reply = { status: 0, out: [], err: [] };
  const say = (line) => reply.out.push(`${line}\n`);
  const complain = (line, status = 255) => {
    reply.err.push(`${line}\n`);
    reply.status = status;
  };
  commands[call.program]({ ...call, say, complain });
  return `${reply.status} ${reply.err.join("")}\0${reply.out.join("")}`;
}

const server = createServer((socket) => {
  let text = "";
  // A caller that gave up still gets its job made.
  socket.on("error", () => {});
  socket.setEncoding("utf8").on("data", (chunk) => {
    text += chunk;
    const call = parse(text);
    if (call) socket.end(call.key === secret ? answer(call) : "255 User permission denied\n\0");
  });
});

for (const [name, text] of Object.entries(configuration(folder)))
  writeFileSync(join(folder, name), text);
server.listen(0, "127.0.0.1", () => {
  writeFileSync(join(folder, "address"), `${server.address().port} ${secret}\n`, { mode: 0o600 });
});
process.on("SIGTERM", () => {
  killEverything();
  process.exit(0);
});
