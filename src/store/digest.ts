// A digest of a set of attempts. It is a sum, so their order does not matter and a shared wait's part is worked out once.

const MODULUS = 2 ** 48;

export function addDigests(a: number, b: number): number {
  return a + b < MODULUS ? a + b : a + b - MODULUS;
}

/** Spreads an attempt's origin over 48 bits, so that sums of different sets differ. */
export function digestOf(attemptKey: number): number {
  const low = mix32((attemptKey >>> 0) ^ mix32(Math.floor(attemptKey / 2 ** 32) + 1));
  return (mix32(low + 1) >>> 16) * 2 ** 32 + low;
}

function mix32(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return (twice ^ (twice >>> 16)) >>> 0;
}
