// What a form checks before it sends a value. The host checks the rest, and no pattern of a host's is ever run here.
import { fault } from "../src/jsonschema.ts";
import type { Json } from "../src/protocol.ts";
import { asText } from "./json.ts";

const TYPES = ["string", "number", "integer", "boolean", "array", "object"];
const BOUNDS = "minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems".split(" ");

const TIME = /^([01]\d|2[0-3]):[0-5]\d:([0-5]\d|60)(\.\d+)?(z|[+-]\d\d:\d\d)$/i;

/** A day that does not exist, such as February 30, comes back from Date as another. */
const isDate = (text: string) => /^\d{4}-\d\d-\d\d$/.test(text) && !!new Date(text).toJSON()?.startsWith(text);
const isDateTime = (text: string) =>
  isDate(text.slice(0, 10)) && /t/i.test(text[10] ?? "") && TIME.test(text.slice(11));

const formats = new Map<string, { example: string; fits(text: string): boolean }>([
  ["email", { example: "ada@example.com", fits: (text) => /^[^\s@]+@[^\s@]+$/.test(text) }],
  ["uri", { example: "https://example.com/", fits: (text) => /^[a-z][a-z\d+.-]*:\S*$/i.test(text) }],
  ["date", { example: "2030-12-31", fits: isDate }],
  ["time", { example: "23:59:00Z", fits: (text) => TIME.test(text) }],
  ["date-time", { example: "2030-12-31T23:59:00Z", fits: isDateTime }],
  [
    "uuid",
    {
      example: "123e4567-e89b-12d3-a456-426614174000",
      fits: (text) => /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text),
    },
  ],
]);

/** Says how a field's value goes against its type, its bounds or its format, if it does. */
export function misfit(title: string, schema: Json, value: unknown): string | undefined {
  if (value === null) return undefined; // A field's schema no longer says whether it allows null.
  const bounds = BOUNDS.filter((keyword) => typeof schema[keyword] === "number").map((keyword) => [
    keyword,
    schema[keyword],
  ]);
  const rules = { ...Object.fromEntries(bounds), type: TYPES.find((type) => type === schema.type) };
  const format = formats.get(asText(schema.format));
  if (format && typeof value === "string" && !format.fits(value)) {
    return `${title}: must have the format ${schema.format}, such as ${format.example}`;
  }
  return fault(rules, value, title, rules);
}

/** Returns a number as people write it, such as .5 or +5, in JSON and with all its digits. */
export function numberSource(text: string): string | undefined {
  const [, sign, whole, fraction, exponent = ""] = /^([+-]?)(\d*)(?:\.(\d*))?(e[+-]?\d+)?$/i.exec(text.trim()) ?? [];
  if (!whole && !fraction) return undefined;
  const digits = whole?.replace(/^0+/, "") || "0";
  return (sign === "-" ? "-" : "") + digits + (fraction ? `.${fraction}` : "") + exponent;
}
