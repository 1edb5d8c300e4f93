// bjobs and bhist of the LSF TEST DOUBLE.
import { host, ibm, user } from "./config.mjs";
import { hasEnded, isKnown, isOrphan, jobs, label, named, sample, scaled } from "./jobs.mjs";
import { clock, limitLines, row, wrapped } from "./layout.mjs";

const REASONS = {
  OWNER: "TERM_OWNER: job killed by owner",
  RUNLIMIT: "TERM_RUNLIMIT: job killed after reaching LSF run time limit",
  MEMLIMIT: "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit",
};

const nameOf = ({ job, index }) => (index ? `${job.name}[${index}]` : job.name);

export function bjobs({ args: [...args], zone, say, complain }) {
  const options = {};
  while (args[0]?.startsWith("-")) {
    const flag = args.shift();
    if (!["-w", "-W", "-l", "-a", "-p", "-u"].includes(flag))
      return complain(`${flag}: Not an option of this test double`);
    options[flag] = flag !== "-u" || args.shift();
  }
  // IBM's exit status is no guide, unless the site has set LSB_BJOBS_CONSISTENT_EXIT_CODE.
  const elements = args.flatMap((id) => {
    const known = named(id).filter(isKnown);
    if (known.length === 0) complain(`Job <${id}> is not found`, ibm ? 0 : 255);
    return known;
  });
  if (args.length === 0) {
    const shown = (element) => (options["-a"] ? isKnown(element) : !hasEnded(element));
    const owned = [user, "all"].includes(options["-u"] ?? user) ? jobs.values() : [];
    for (const job of owned) elements.push(...[...job.elements.values()].filter(shown));
    if (elements.length === 0)
      complain(`No ${options["-a"] ? "" : "unfinished "}job found`, ibm ? 0 : 254);
  }
  if (options["-l"]) for (const element of elements) say(history(element, zone, false));
  else if (elements.length > 0) table(elements, options, zone, say);
}

function table(elements, options, zone, say) {
  const widths = [7, 7, 5, 10, 11, 11, 10];
  const wide = options["-W"] ? ["PROJ_NAME CPU_USED MEM SWAP PIDS START_TIME FINISH_TIME"] : [];
  say(
    row(widths, [
      "JOBID",
      "USER",
      "STAT",
      "QUEUE",
      "FROM_HOST",
      "EXEC_HOST",
      "JOB_NAME",
      "SUBMIT_TIME",
      ...wide,
    ]),
  );
  // Rows come in no useful order.
  for (const element of elements.toReversed()) {
    const { job, state, startedAt } = element;
    const hosts = startedAt ? Array(job.slots).fill(host.name).join(":") : "-";
    const name =
      options["-w"] || options["-W"]
        ? nameOf(element)
        : nameOf(element).replace(/^.{2,}(.{9})$/, "*$1");
    const rest = options["-W"] ? usage(element, zone) : clock(job.submittedAt, zone).short;
    say(row(widths, [job.id, user, state, job.queue, host.name, hosts, name, rest]));
    if (options["-p"] && state === "PSUSP")
      say(" The job was suspended by the user while pending: 1 host;");
    if (!options["-p"] || state !== "PEND") continue;
    if (isOrphan(element)) say(" Dependency condition invalid or never satisfied: 1 host;");
    else
      say(
        ` ${job.impossible ? "Job's resource requirements" : "Job dependency condition"} not satisfied: 1 host;`,
      );
  }
}

function usage(element, zone) {
  sample(element);
  const time = (ms) => (ms ? clock(ms, zone).numeric : "-");
  const cpu = `0${new Date((element.cpuSeconds ?? 0) * 1000).toISOString().slice(11, 22)}`;
  return `${time(element.job.submittedAt)} default ${cpu} 0 0 - ${time(element.startedAt)} ${time(element.endedAt)}`;
}

/** It remembers what bjobs has forgotten. */
export function bhist({ args, zone, say, complain }) {
  const elements = args.slice(args[1] === "-n" ? 3 : 1).flatMap(named);
  if (elements.length === 0) complain("No matching job found");
  for (const element of elements) say(history(element, zone, true));
}

function history(element, zone, fromLog) {
  const { job, index, state, startedAt, killedAt, endedAt, exitCode, reason, peakMb } = element;
  const wrap = ibm || fromLog ? wrapped : (line) => line;
  const event = (ms, text) => (ms ? [wrap(`${clock(ms, zone).long}: ${text}`)] : []);
  const status = fromLog ? "" : `Status <${state}>, Queue <${job.queue}>, `;
  const onHost = job.ownRun &&
    startedAt &&
    !fromLog && { minutes: scaled(job.ownRun) / 60, reference: host.name };
  const started = `${index ? `[${index}] started` : "Started"} on <${host.name}>;`;
  const exited = exitCode === undefined ? "Exited." : `Exited with exit code ${exitCode}.`;
  return [
    "",
    wrap(
      `Job <${label(element)}>, Job Name <${nameOf(element)}>, User <${user}>, ${status}Command <${job.command}>`,
    ),
    ...event(
      job.submittedAt,
      `Submitted from host <${host.name}>, CWD <${job.cwd}>, Output File <${job.output}>;`,
    ),
    ...limitLines(onHost || job.ownRun, job.ownMemoryMb),
    ...event(startedAt, fromLog ? `Dispatched to <${host.name}>;` : started),
    ...event(fromLog && killedAt, `Signal <KILL> requested by user or administrator <${user}>;`),
    ...event(endedAt, state === "DONE" ? "Done successfully." : exited),
    ...event(
      ibm && state === "EXIT" && endedAt,
      `Completed <exit>${reason ? `; ${REASONS[reason]}` : ""}.`,
    ),
    ...(peakMb && (ibm || !fromLog) ? ["", " MEMORY USAGE:", ` MAX MEM: ${peakMb} Mbytes;`] : []),
    "-".repeat(78),
  ].join("\n");
}
