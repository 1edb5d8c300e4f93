// Tells secrets from other values by their names, and hides them in text that is made to be shared.

/** What is shown in place of a secret. */
export const MASK = "********";

/** A shorter secret is not looked for inside other text, where it would match by chance. */
const SHORTEST_SOUGHT = 6;

const SECRET = [
  /(password|passwd|passphrase|secret|credentials?|apikey)(_|$)/,
  /(^|_)(api|access|auth|private|secret|license|licence|account|signing|encryption)_key(_|$)/,
  /(^|_)(token|authtoken|jwt)(_|$)/,
  /(^|_)(db|mysql|smtp|ftp|proxy|admin|user)_(pass|pwd)$/,
];

/** A name such as `token_file` or `password_length` says something about a secret, and is none. */
const ABOUT_A_SECRET =
  /_(file|files|path|dir|folder|location|name|url|type|length|len|size|count|limit|budget|rate|dropout|id|ids)$/;

/** In the field of language models, these tokens are pieces of text. */
const PIECE_OF_TEXT =
  /(^|_)(max|min|num|n|per|pad|eos|bos|unk|sep|cls|mask|stop|start|end)_token(_|$)/;

/** True for `api_token`, `DB_PASSWORD` and `awsSecretKey`, and false for `max_tokens`. */
export function isSecretName(name: string): boolean {
  const words = name
    .replace(/([a-z\d])([A-Z])/g, "$1_$2")
    .replace(/[-.]/g, "_")
    .toLowerCase();
  if (ABOUT_A_SECRET.test(words) || PIECE_OF_TEXT.test(words)) return false;
  return SECRET.some((pattern) => pattern.test(words));
}

/** The secrets among these values that are to be looked for in other text, longest first. */
export function secretValues(values: Iterable<readonly [name: string, value: string]>): string[] {
  const found = new Set<string>();
  for (const [name, value] of values) {
    if (value.length >= SHORTEST_SOUGHT && isSecretName(name)) found.add(value);
  }
  return [...found].sort((one, other) => other.length - one.length);
}

/** Hides each secret wherever it stands, as in an address that was built from a password. */
export function maskSecrets(text: string, secrets: string[]): string {
  return secrets.reduce((masked, secret) => masked.replaceAll(secret, MASK), text);
}
