// The planner's input has these until it no longer asks for them.
import type { CalledScript } from "../store/model.js";

export function findCalledScripts(..._: unknown[]): CalledScript[] {
  return [];
}

export function scriptPath(_: unknown, name: string): string {
  return name;
}
