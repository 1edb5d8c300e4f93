// The TEST DOUBLE's queue, and the running of its subjobs. It knows only job arrays.
import { spawn } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, rmSync, writeSync } from "node:fs";
import { constants, userInfo } from "node:os";

export const folder = process.argv[2];
export const user = userInfo();
export const settings = {
  history: process.env.PBS_DOUBLE_HISTORY !== "False",
  maxQueued: Number(process.env.PBS_DOUBLE_MAX_QUEUED) || undefined,
  cores: 48,
};
/** More subjobs than this at once would starve a small machine. */
const SLOTS = 16;
const KILL_DELAY_MS = 10_000;

/** By sequence number. Finished arrays stay only if the history is on. */
export const arrays = new Map();
const running = new Set();

export function subjobsIn(array, state) {
  return array.subjobs.filter((subjob) => subjob.state === state);
}

export function liveArrays() {
  return [...arrays.values()].filter(({ finished }) => !finished);
}

/** Finishes the arrays that have nothing left to run, and starts the subjobs that may start. */
export function schedule() {
  for (const array of liveArrays()) {
    if (array.subjobs.every(({ state }) => state === "X")) finish(array);
  }
  for (const array of liveArrays()) {
    const waits = array.held || array.parents.length > 0 || array.notBefore > Date.now();
    if (waits || array.cores > settings.cores) continue;
    const free = Math.min(SLOTS - running.size, array.limit - subjobsIn(array, "R").length);
    for (const subjob of subjobsIn(array, "Q").slice(0, Math.max(0, free))) start(array, subjob);
  }
}

export function finish(array) {
  array.finished = true;
  if (!settings.history) arrays.delete(array.number);
  for (const child of liveArrays()) {
    // A parent that is named twice is taken off the list only once.
    const position = child.parents.indexOf(array.id);
    if (position >= 0) child.parents.splice(position, 1);
  }
}

function start(array, subjob) {
  const id = array.id.replace("[]", `[${subjob.index}]`);
  const spoolPath = `${folder}/${id}.OU`;
  const spool = openSync(spoolPath, "a");
  const ownUmask = process.umask(array.umask);
  const child = spawn(array.command[0], array.command.slice(1), {
    cwd: "/",
    detached: true,
    stdio: ["ignore", spool, spool],
    env: {
      ...{ PATH: "/bin:/usr/bin", HOME: user.homedir, USER: user.username },
      ...{ PBS_JOBID: id, PBS_JOBCOOKIE: "0", PBS_JOBNAME: array.name, NCPUS: array.cores },
      ...{ PBS_ARRAY_ID: array.id, PBS_ARRAY_INDEX: subjob.index },
      ...{ PBS_O_WORKDIR: array.cwd, PBS_O_PATH: array.path },
    },
  });
  process.umask(ownUmask);
  Object.assign(subjob, { state: "R", session: child.pid, started: Date.now() });
  array.begun = true;
  running.add(subjob);
  const outOfTime = () => {
    const { seconds } = array;
    writeSync(spool, `=>> PBS: job killed: walltime ${seconds + 1} exceeded limit ${seconds}\n`);
    subjob.exitStatus = -29;
    terminate(subjob);
  };
  const timer = array.seconds && setTimeout(outOfTime, (array.seconds + 1) * 1000);
  child.on("exit", (code, signal) => {
    clearTimeout(timer);
    signalSession(subjob, "SIGKILL");
    closeSync(spool);
    rmSync(spoolPath, { force: true });
    subjob.exitStatus ??= code ?? 256 + constants.signals[signal];
    subjob.state = "X";
    running.delete(subjob);
    schedule();
  });
}

export function terminate(subjob) {
  signalSession(subjob, "SIGTERM");
  setTimeout(() => running.has(subjob) && signalSession(subjob, "SIGKILL"), KILL_DELAY_MS);
}

export function killEverything() {
  for (const subjob of running) signalSession(subjob, "SIGKILL");
}

/** PBS signals every process of a job's session, whatever its process group. */
function signalSession({ session }, signal) {
  for (const pid of readdirSync("/proc").filter((name) => /^\d+$/.test(name))) {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
      const own = Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[3]);
      if (own === session) process.kill(Number(pid), signal);
    } catch {
      // The process has ended meanwhile.
    }
  }
}
