// The commands with which the LSF TEST DOUBLE describes its cluster.
import { factorOf, host, ibm, maxArray, maxPending, models, queues, user } from "./config.mjs";
import { limitLines, row } from "./layout.mjs";

export function lsid({ say }) {
  say(
    `${ibm ? "IBM Spectrum LSF Standard 10.1.0.14" : "volclava project 2.2"} (flow's test double)\n`,
  );
  say(`My cluster name is double\nMy master name is ${host.name}`);
}

export function bparams({ args, say, complain }) {
  if (args[0] === "-a" && !ibm)
    return complain("bparams: invalid option -- 'a'\nUsage: bparams [-h] [-V] [-l]");
  say("    DEFAULT_QUEUE = normal");
  if (args[0] !== (ibm ? "-a" : "-l")) return;
  say(
    `    MAX_JOB_ARRAY_SIZE = ${maxArray}\n    MAX_USER_PRIORITY = 100\n    RESOURCE_RESERVE_PER_TASK = N`,
  );
  if (ibm) say("    ABS_RUNLIMIT = N\n    DEFAULT_HOST_SPEC = \n    MAX_PEND_JOBS = 2147483647");
}

export function busers({ say }) {
  const widths = [19, 6, 6, 6];
  say(row(widths, ["USER/GROUP", "JL/P", "MAX", "MPEND", "MPJOBS"]));
  say(row(widths, [user, "-", "-", "-", maxPending === Infinity ? "-" : maxPending]));
}

export function bqueues({ args, say, complain }) {
  const asked = args.filter((argument) => !argument.startsWith("-"));
  for (const name of asked.length > 0 ? asked : Object.keys(queues)) {
    if (!Object.hasOwn(queues, name)) return complain(`${name}: No such queue`);
    const { defaultRun, maxRun, reference, memoryMb } = queues[name];
    say(
      `\nQUEUE: ${name}\n  -- No description provided.${name === "normal" ? "  This is the default queue." : ""}`,
    );
    if (!maxRun) continue;
    say(`\nDEFAULT LIMITS:${limitLines({ minutes: defaultRun, reference }).join("\n")}`);
    say(`\nMAXIMUM LIMITS:${limitLines({ minutes: maxRun, reference }, memoryMb).join("\n")}`);
  }
}

export function lshosts({ args, say, complain }) {
  const stranger = args.find((argument) => argument !== "-w" && argument !== host.name);
  if (stranger) return complain(`main: gethostbyname() failed for host ${stranger}.`);
  const widths = [24, 6, 11, 5, 5, 8, 6, 6];
  const factor = factorOf(host.name).toFixed(1);
  say(
    row(widths, [
      "HOST_NAME",
      "type",
      "model",
      "cpuf",
      "ncpus",
      "maxmem",
      "maxswp",
      "server",
      "RESOURCES",
    ]),
  );
  say(
    row(widths, [
      host.name,
      "linux",
      host.model,
      factor,
      host.slots,
      `${host.memoryMb}M`,
      "-",
      "Yes",
      "(cs)",
    ]),
  );
}

/** This leaves out the columns that count jobs. */
export function bhosts({ say }) {
  const widths = [18, 15, 7, 3];
  say(row(widths, ["HOST_NAME", "STATUS", "JL/U", "MAX"]));
  say(row(widths, [host.name, "ok", "-", host.slots]));
}

export function lsinfo({ args, say }) {
  if (args[0] === "-r")
    return say("RESOURCE_NAME   TYPE   ORDER  DESCRIPTION\nngpus         Numeric   Dec   GPUs");
  say("MODEL_NAME      CPU_FACTOR      ARCHITECTURE");
  // -m lists only the models that some host has.
  for (const name of args[0] === "-M" ? Object.keys(models) : [host.model])
    say(row([20], [name, models[name].toFixed(2)]));
}
