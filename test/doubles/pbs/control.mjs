// The TEST DOUBLE's qsub, qhold, qrls, qalter and qdel.
import { parseArgs } from "node:util";
import { arrays, finish, liveArrays, schedule, settings, terminate } from "./jobs.mjs";

const OPTIONS = Object.fromEntries([
  ...[..."fhV"].map((letter) => [letter, { type: "boolean", short: letter }]),
  ...[..."aAjJkmNopPqr"].map((letter) => [letter, { type: "string", short: letter }]),
  ...[..."lW"].map((letter) => [letter, { type: "string", short: letter, multiple: true }]),
]);
let nextNumber = 0;

function byName(items = []) {
  return Object.fromEntries(items.map((item) => item.split(/=(.*)/s, 2)));
}

export function qsub({ args, cwd, path, print, fail }) {
  const { values, positionals } = parseArgs({ args, options: OPTIONS, strict: false });
  const [resources, attributes] = [byName(values.l), byName(values.W)];
  const [, first, last, step = 1, limit = Infinity] =
    /^(\d+)-(\d+)(?::(\d+))?(?:%(\d+))?$/.exec(values.J) ?? [];
  const parents = attributes.depend?.split(":").slice(1) ?? [];
  if (!(Number(first) < Number(last))) return fail(2, "illegal -J value");
  if (values.r === "n") return fail(2, " cannot submit non-rerunable Array Job");
  if (parents.some((id) => !id.includes("[]"))) return fail(2, "illegal -W value");

  // A job that the server refuses has still used up a number.
  const number = nextNumber++;
  const size = Math.floor((last - first) / step) + 1;
  const live = liveArrays().flatMap(({ subjobs }) => subjobs.filter(({ state }) => state !== "X"));
  if ((values.q ?? "workq") !== "workq") return fail(170, "Unknown queue");
  if (live.length + size > (settings.maxQueued ?? Infinity)) {
    return fail(38, "would exceed complex's per-user limit");
  }
  const array = {
    ...{ number, id: `${number}[].head`, name: values.N ?? "STDIN", cwd, path, resources },
    command: positionals,
    range: values.J.split("%")[0],
    limit: Number(limit),
    held: values.h,
    parents: parents.filter((id) => !arrayOf(id)?.finished),
    notBefore: parseTime(values.a),
    umask: Number.parseInt(attributes.umask ?? "077", 8),
    cores: Number(/ncpus=(\d+)/.exec(resources.select)?.[1] ?? 1),
    seconds: resources.walltime?.split(":").reduce((sum, part) => sum * 60 + Number(part), 0),
    subjobs: Array.from({ length: size }, (_, n) => ({ index: +first + n * step, state: "Q" })),
  };
  arrays.set(number, array);
  if (array.notBefore) setTimeout(schedule, array.notBefore - Date.now() + 50);
  // The server accepts a job whose parent it does not know, and then aborts it.
  if (!array.parents.every(arrayOf)) finish(array);
  print(array.id);
}

function parseTime(text) {
  const fields = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)\.(\d\d)$/.exec(text)?.slice(1).map(Number);
  return fields ? new Date(fields[0], fields[1] - 1, ...fields.slice(2)).getTime() : 0;
}

function arrayOf(id) {
  return arrays.get(Number.parseInt(id, 10));
}

function setHold({ args, fail }, held) {
  for (const id of args) {
    const array = arrayOf(id);
    if (!array) fail(153, `Unknown Job Id ${id}`);
    else if (array.finished) fail(35, "Job has finished");
    else array.held = held;
  }
}

export const qhold = (call) => setHold(call, true);
export const qrls = (call) => setHold(call, false);

/** This can only drop a job's dependencies. */
export function qalter({ args: [option, value, id], fail }) {
  if (option !== "-W" || value !== 'depend=""') return fail(2, "illegal -W value");
  const array = arrayOf(id);
  if (!array) return fail(153, `Unknown Job Id ${id}`);
  array.parents = [];
}

export function qdel({ args, fail }) {
  if (args.length !== 1) return fail(1, "several ids can crash the real server");
  const [id] = args;
  const array = arrayOf(id);
  if (!array) return fail(153, `Unknown Job Id ${id}`);
  if (array.finished) return fail(35, `Job has finished ${id}`);
  const [, from = 0, to = from || Infinity] = /\[(\d+)?(?:-(\d+))?\]/.exec(id);
  const subjobs = array.subjobs.filter(({ index }) => index >= from && index <= to);
  if (from === to && subjobs[0].state === "X") {
    return fail(55, `Request invalid for finished array subjob ${id}`);
  }
  for (const subjob of subjobs) deleteSubjob(subjob);
}

function deleteSubjob(subjob) {
  if (subjob.state === "Q") subjob.state = "X";
  if (subjob.state !== "R") return;
  subjob.deleted = true;
  terminate(subjob);
}
