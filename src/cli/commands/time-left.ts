import { timeLeft as ask } from "../../api/time-left.js";
import type { TimeLeft } from "../../schedulers/shared/time-left.js";
import { printJson } from "../output/json.js";
import { print } from "../output/terminal.js";
import type { JsonOption } from "../target.js";

const UNKNOWN: TimeLeft = {
  secondsLeft: null,
  wall: { used: null, allowed: null },
  cpu: { used: null, allowed: null },
};

export async function timeLeft({ json }: JsonOption): Promise<number> {
  const allowance = (await ask()) ?? UNKNOWN;
  if (json) await printJson(allowance);
  else if (allowance.secondsLeft !== null) await print([String(Math.floor(allowance.secondsLeft))]);
  return allowance.secondsLeft === null ? 1 : 0;
}
