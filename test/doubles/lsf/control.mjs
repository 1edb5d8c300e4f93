// bkill, bresume and bmod of the LSF TEST DOUBLE. The first two go on past a bad id, and exit 255.
import { ibm } from "./config.mjs";
import { dispatchSoon, hasEnded, isKnown, jobs, kill, label, named } from "./jobs.mjs";

function act({ args, say, complain }, verb, action) {
  for (const id of args) {
    const elements = (id === "0" ? [...jobs.keys()].flatMap(named) : named(id)).filter(isKnown);
    const live = elements.filter((element) => !hasEnded(element));
    if (live.length === 0) {
      complain(
        `Job <${id}>: ${elements.length > 0 ? "Job has already finished" : "No matching job found"}`,
      );
      continue;
    }
    for (const element of live) action(element);
    // volclava reports success on a whole array as a failure.
    if (!ibm && !id.includes("[") && live[0].index > 0)
      complain(`Job <${id}>: Operation is in progress`);
    else for (const element of live) say(`Job <${label(element)}> is being ${verb}`);
  }
}

export function bkill(call) {
  act(call, "terminated", kill);
}

export function bresume(call) {
  act(call, "resumed", (element) => {
    if (element.state === "PSUSP") element.state = "PEND";
  });
  dispatchSoon();
}

/** This can only drop a job's dependencies. */
export function bmod({ args: [option, id], say, complain }) {
  if (option !== "-wn") return complain(`${option}: Not an option of this test double`);
  const [element] = named(id).filter(isKnown);
  if (!element) return complain(`Job <${id}>: No matching job found`);
  element.job.terms = [];
  say(`Parameters of job <${id}> are being changed`);
  dispatchSoon();
}
