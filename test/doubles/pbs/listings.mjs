// The TEST DOUBLE's qstat, qselect and pbsnodes. They print the attributes that flow reads.
import { arrays, liveArrays, settings, subjobsIn, user } from "./jobs.mjs";

export function qselect({ args, print }) {
  if (args[0] === "-u" && args[1] !== user.username) return;
  for (const { id } of liveArrays()) print(id);
}

export function pbsnodes({ print }) {
  print("head");
  print("     resources_available.mem = 24681188kb");
  print(`     resources_available.ncpus = ${settings.cores}`);
  print("     resources_available.ngpus = 4\n");
}

export function qstat({ args, print, fail }) {
  const flags = args.filter((word) => word.startsWith("-")).join("");
  const given = args.filter((word) => !word.startsWith("-"));
  if (flags.includes("B")) return print(longListing("Server: head", serverAttributes()));
  if (flags.includes("Q")) return print(longListing("Queue: workq", { queue_type: "Execution" }));
  if (flags.includes("x") && !settings.history) {
    return fail(0, `PBS is not configured to maintain job history ${given.at(-1) ?? ""}`);
  }
  const ids = given.length > 0 ? given : liveArrays().map(({ id }) => id);
  const found = ids
    .map((id) => ({ id, array: arrays.get(Number.parseInt(id, 10)) }))
    .filter(({ array }) => array && (flags.includes("x") || !array.finished));
  // With -E, an error is reported only if no job at all was found.
  if (found.length === 0 && given.length > 0) {
    const id = given.at(-1);
    if (!arrays.has(Number.parseInt(id, 10))) return fail(153, `Unknown Job Id ${id}`);
    return fail(35, `${id} Job has finished, use -x or -H to obtain historical job information`);
  }
  for (const { id, array } of found) {
    const subjob = array.subjobs.find(({ index }) => id.includes(`[${index}]`));
    if (!flags.includes("f")) print(table(array));
    else if (subjob) print(longListing(`Job Id: ${id}`, subjobAttributes(array, subjob)));
    else print(longListing(`Job Id: ${id}`, arrayAttributes(array)));
  }
}

function serverAttributes() {
  return {
    server_host: "head",
    default_queue: "workq",
    query_other_jobs: "True",
    max_array_size: 10_000,
    max_queued: settings.maxQueued && `[u:PBS_GENERIC=${settings.maxQueued}]`,
    pbs_version: "23.06.06 test double",
  };
}

function stateOf(array) {
  if (array.finished) return "F";
  if (array.held || array.parents.length > 0) return "H";
  if (array.notBefore > Date.now()) return "W";
  return array.begun ? "B" : "Q";
}

function commonAttributes(array) {
  return {
    Job_Name: array.name,
    queue: "workq",
    "Resource_List.ncpus": array.cores,
    "Resource_List.select": array.resources.select,
    "Resource_List.walltime": array.resources.walltime,
  };
}

function arrayAttributes(array) {
  const count = (state) => subjobsIn(array, state).length;
  const parents = array.parents.map((id) => `:${id}@head`).join("");
  const cores = `ncpus (R: ${array.cores} A: ${settings.cores} T: ${settings.cores})`;
  const tooLarge = stateOf(array) === "Q" && array.cores > settings.cores;
  const remaining = subjobsIn(array, "Q").map(({ index }) => index);
  return {
    ...commonAttributes(array),
    job_state: stateOf(array),
    depend: parents && `afterany${parents}`,
    Hold_Types: `${array.held ? "u" : ""}${parents ? "s" : ""}` || "n",
    comment: tooLarge && `Can Never Run: Insufficient amount of resource: ${cores}`,
    array_state_count: `Queued:${count("Q")} Running:${count("R")} Exiting:0 Expired:${count("X")}`,
    array_indices_submitted: array.range,
    array_indices_remaining: remaining.join(",") || "-",
  };
}

function subjobAttributes(array, { index, state, started, deleted, exitStatus }) {
  const common = { ...commonAttributes(array), job_state: array.finished ? "F" : state };
  if (!started) return { ...common, comment: state === "X" && "Subjob finished" };
  const [weekday, day, month, year, time] = new Date(started).toUTCString().split(/,? /);
  const ending = deleted ? ` and terminated by ${user.username}@head` : "";
  return {
    ...common,
    stime: `${weekday} ${month} ${day} ${time} ${year}`,
    substate: state === "R" ? 42 : deleted ? 91 : exitStatus === 0 ? 92 : 93,
    comment: `Job run on (head:ncpus=${array.cores})${ending}`,
    Exit_status: state === "X" && String(exitStatus),
    array_index: index,
  };
}

/** Attributes that are empty, false or undefined are left out. */
function longListing(heading, attributes) {
  const lines = Object.entries(attributes)
    .filter(([, value]) => value)
    .map(([name, value]) => `    ${name} = ${value}`);
  return [heading, ...lines, ""].join("\n");
}

function table(array) {
  const row = (id, state) =>
    `${id.padEnd(17)} ${array.name.slice(0, 16).padEnd(16)} ${user.username} 0 ${state} workq  `;
  const subjobs = array.subjobs.map(({ index, state }) =>
    row(array.id.replace("[]", `[${index}]`), state),
  );
  return [row(array.id, stateOf(array)), ...subjobs].join("\n");
}
