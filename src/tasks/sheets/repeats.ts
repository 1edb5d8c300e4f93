/**
 * Returns a function that takes each row's index in turn, and gives that of an earlier row with the
 * same cells, or -1. A Map would need a second copy of the sheet for its keys.
 */
export function repeatFinder(rows: string[][]): (index: number) => number {
  const mask = 2 ** Math.ceil(Math.log2(rows.length * 2 + 2)) - 1;
  const slots = new Int32Array(mask + 1).fill(-1);
  const hashes = new Int32Array(rows.length);
  return (index) => {
    const row = rows[index]!;
    const hash = hashRow(row);
    hashes[index] = hash;
    let slot = hash & mask;
    for (let other = slots[slot]!; other >= 0; other = slots[slot]!) {
      if (hashes[other] === hash && isSame(rows[other]!, row)) return other;
      slot = (slot + 1) & mask;
    }
    slots[slot] = index;
    return -1;
  };
}

/** The hash is FNV-1a, with the high bits folded into those that pick a slot. */
function hashRow(row: string[]): number {
  let hash = 0x811c9dc5 | 0;
  for (const cell of row) {
    for (let i = 0; i < cell.length; i++) hash = Math.imul(hash ^ cell.charCodeAt(i), 0x01000193);
    hash = Math.imul(hash, 0x01000193);
  }
  return hash ^ (hash >>> 15);
}

export function isSame(a: string[], b: string[]): boolean {
  for (let i = 0; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}
