// The planner's input has these until it no longer asks for them.
export interface CarriedOver {
  ownFiles: Map<number, string[]>;
  mustRewrite: Set<number>;
}

export function findCarriedOver(_: unknown): CarriedOver {
  return { ownFiles: new Map(), mustRewrite: new Set() };
}
