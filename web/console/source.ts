// JSON.parse rounds numbers and reorders keys. These functions work on the text of valid JSON, and change only white space.

/** Deeper levels are not indented further, since the white space would grow with the square of the depth. */
const MAX_INDENT = 32;

/** Yields each token with the index at which it starts. */
function* tokens(json: string): Generator<[string, number]> {
  const next = /[{}[\],:"]|[^\s{}[\],:"]+/g;
  for (let found = next.exec(json); found; found = next.exec(json)) {
    if (found[0] === '"') next.lastIndex = endOfString(json, found.index);
    yield [json.slice(found.index, next.lastIndex), found.index];
  }
}

function endOfString(json: string, start: number): number {
  let at = start + 1;
  while (at < json.length && json[at] !== '"') at += json[at] === "\\" ? 2 : 1;
  return at + 1;
}

const opens = (token: string) => token === "{" || token === "[";
const closes = (token: string) => token === "}" || token === "]";

/** Returns the text of each member of an object, by its key. Anything but an object has none. */
export function members(json = ""): Map<string, string> {
  const found = new Map<string, string>();
  if (!isObjectSource(json)) return found;
  let [depth, previous, key, start] = [0, "", "", 0];
  for (const [token, at] of tokens(json)) {
    if (depth === 1 && token === ":") {
      key = JSON.parse(previous);
      start = at + 1;
    } else if (depth === 1 && start && (token === "," || token === "}")) {
      found.set(key, json.slice(start, at).trim());
    }
    if (opens(token)) depth++;
    if (closes(token)) depth--;
    previous = token;
  }
  return found;
}

export const isObjectSource = (json: string) => /^\s*\{/.test(json);

/** Returns the text of the value at a path of keys, if there is one. */
export const sourceAt = (json: string | undefined, ...path: string[]) =>
  path.reduce((outer, key) => members(outer).get(key), json);

/** Undoes members. It leaves out those with no text. */
export function objectSource(all: Iterable<[string, string | undefined]>): string {
  const written = [...all].flatMap(([key, json]) => (json === undefined ? [] : `${JSON.stringify(key)}:${json}`));
  return `{${written.join(",")}}`;
}

export const compact = (json: string) => Array.from(tokens(json), ([token]) => token).join("");

export function indent(json: string): string {
  let [laidOut, depth, previous] = ["", 0, ""];
  for (const [token] of tokens(json)) {
    if (closes(token)) depth--;
    // An empty object or array stays on one line.
    const startsLine = previous === "," || opens(previous) !== closes(token);
    if (startsLine) laidOut += `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
    laidOut += token === ":" ? ": " : token;
    if (opens(token)) depth++;
    previous = token;
  }
  return laidOut;
}

/** JSON that encode leaves as it is. */
export class Verbatim {
  readonly json: string;

  constructor(json: string) {
    this.json = json;
  }
}

/** Like JSON.stringify, for objects that may have Verbatim members at any depth. */
export function encode(value: unknown): string | undefined {
  if (value instanceof Verbatim) return value.json;
  if (value?.constructor !== Object) return JSON.stringify(value);
  return objectSource(Object.entries(value).map(([key, member]) => [key, encode(member)]));
}
