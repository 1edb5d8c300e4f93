// bsub of the LSF TEST DOUBLE. It refuses the options that it does not model.
import { factorOf, host, ibm, limitUnitMb, maxArray, maxPending, queues, user } from "./config.mjs";
import { enqueue, isKnown, jobs, named, parseIndices, scaled } from "./jobs.mjs";

// -r is accepted and has no effect, since no host of the double ever fails.
const SWITCHES = ["-H", "-r"];
const WITH_VALUE = ["-J", "-w", "-q", "-n", "-M", "-W", "-R", "-o", "-b", "-P", "-sp", "-G", "-Jd"];
if (ibm) WITH_VALUE.push("-gpu");

class Refusal extends Error {}

function refuse(message) {
  throw new Refusal(message);
}

export function bsub({ args, cwd, env, say, complain }) {
  try {
    const { options, command } = parseOptions(args);
    const { indices, ...array } = parseName(options["-J"] ?? command);
    const job = {
      ...array,
      ...parseRequest(options),
      command,
      cwd,
      env,
      output: options["-o"] ?? "/dev/null",
    };
    job.terms = (options["-w"]?.split("&&") ?? []).map((term) => parseTerm(term.trim(), indices));
    if (ibm && Math.max(command.length, options["-w"]?.length ?? 0) > 4094) refuse("Bad argument");
    // volclava often starts a plain job before it has looked at its dependencies.
    if (!ibm && indices[0] === 0) job.terms = [];
    const pending = [...jobs.values()].reduce((sum, { unstarted }) => sum + unstarted.size, 0);
    if (pending + indices.length > maxPending)
      refuse(`User <${user}>: Pending job threshold reached`);
    enqueue(job, indices, options["-H"] ? "PSUSP" : "PEND");
    if (!env.BSUB_QUIET)
      say(
        `Job <${job.id}> is submitted to ${options["-q"] ? "" : "default "}queue <${job.queue}>.`,
      );
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    complain(`${error.message}. Job not submitted.`);
  }
}

function parseOptions([...args]) {
  const options = {};
  while (args[0]?.startsWith("-")) {
    const flag = args.shift();
    if (!SWITCHES.includes(flag) && !WITH_VALUE.includes(flag))
      refuse(`${flag}: Not an option of this test double`);
    if (flag === "-R" && options[flag] && !ibm)
      refuse("Invalid syntax; the -R option was used more than once.\n");
    options[flag] = SWITCHES.includes(flag) || args.shift();
  }
  if (args.length === 0) refuse("No command is specified");
  // Arguments meet a shell again, and only those with spaces are quoted for it.
  return {
    options,
    command: args.map((word, i) => (i > 0 && word.includes(" ") ? `"${word}"` : word)).join(" "),
  };
}

function parseName(text) {
  if (text.length >= 256 && !ibm) refuse("Bad job name");
  const [, name, list, limit = Infinity] = /^([^[]+)\[(.*)\](?:%(\d+))?$/.exec(text) ?? [];
  const indices = name && parseIndices(list);
  const fits = indices && (ibm ? indices.at(-1) : indices.length) <= maxArray;
  if (name && !fits && ibm) refuse(indices ? "Job array index too large" : "Bad job name");
  // volclava makes one plain job of a bad array.
  return fits
    ? { name, indices, limit: Number(limit) }
    : { name: text, indices: [0], limit: Infinity };
}

function parseRequest(options) {
  const name = options["-q"] ?? "normal";
  const queue = Object.hasOwn(queues, name) ? queues[name] : refuse(`${name}: No such queue`);
  const slots = Number(options["-n"] ?? 1);
  if (!(slots <= host.slots)) refuse("Too many processors requested");
  if (options["-sp"] && !(options["-sp"] >= 1 && options["-sp"] <= 100))
    refuse("Bad user priority");

  if (!/^([1-9]\d*)?$/.test(options["-M"] ?? ""))
    refuse(`${options["-M"]}: MEMLIMT value should be a positive integer`);
  const ownMemoryMb = options["-M"] && options["-M"] * limitUnitMb;
  if (ownMemoryMb > queue.memoryMb) refuse("MEMLIMIT: Cannot exceed queue's hard limit(s)");

  const ownRun = options["-W"] && parseRunLimit(options["-W"]);
  const ofQueue = (minutes) => minutes && { minutes, reference: queue.reference };
  if (ownRun && queue.maxRun && scaled(ownRun) > scaled(ofQueue(queue.maxRun))) {
    refuse("RUNLIMIT: Cannot exceed queue's hard limit(s)");
  }

  const requirement = options["-R"] ?? "";
  if (!/^(\s*(select|rusage|span|order)\[[^[\]]+\])*$/.test(requirement))
    refuse("Bad resource requirement syntax");
  const wantedMb = Number(/rusage\[.*\bmem=(\d+)/.exec(requirement)?.[1]);
  const perHost = Number(/ptile=(\d+)/.exec(requirement)?.[1]);
  return {
    queue: name,
    slots,
    ownMemoryMb,
    memoryMb: ownMemoryMb ?? queue.memoryMb,
    ownRun,
    run: ownRun ?? ofQueue(queue.defaultRun),
    begin: options["-b"] && parseStart(options["-b"]),
    // LSF accepts such a job, and it pends for ever.
    impossible: wantedMb > host.memoryMb || perHost < slots,
  };
}

function parseRunLimit(text) {
  const [, hours = 0, minutes, reference = host.name] =
    /^(?:(\d+):)?(\d+)(?:\/(.+))?$/.exec(text) ?? [];
  if (!minutes) refuse(`${text}: Bad RUNLIMIT specification`);
  if (!factorOf(reference)) refuse(`${reference}: Bad host specification`);
  return { minutes: hours * 60 + Number(minutes), reference };
}

function parseStart(text) {
  if (!/^\d+:\d+:\d+:\d+$/.test(text)) refuse(`${text}: Bad time specification`);
  const [month, day, hour, minute] = text.split(":").map(Number);
  const inYear = (offset) =>
    new Date(new Date().getFullYear() + offset, month - 1, day, hour, minute).getTime();
  return inYear(0) > Date.now() ? inYear(0) : inYear(1);
}

/** A term waits for some `elements`, or for one of its `partners`. Once accepted, it survives their being forgotten. */
function parseTerm(text, indices) {
  const [, condition, id, list] =
    /^(done|ended)\((\d+)(?:\[(\*|\d+|\d+-\d+)\])?\)$/.exec(text) ?? [];
  if (!id || (ibm && list?.includes("-"))) refuse(`${text}: Dependency condition syntax error`);
  const all = named(id);
  if (!all.some(isKnown)) refuse(`${id}: No matching job found`);
  if (list === "*") {
    if (all[0].index === 0) refuse(`${id}: No matching job found`);
    if (all.map(({ index }) => index).join() !== indices.join())
      refuse("Dependent arrays do not have the same size");
    return { condition, partners: all[0].job.elements };
  }
  const wanted = list ? (parseIndices(list) ?? [0]) : all.map(({ index }) => index);
  const elements = wanted.map((index) => all[0].job.elements.get(index));
  const missing = elements.findIndex((element) => !element || !isKnown(element));
  if (missing >= 0) refuse(`${id}[${wanted[missing]}]: No matching job found`);
  return { condition, elements };
}
