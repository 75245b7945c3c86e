import { isObject, type Json } from "./protocol.ts";

type Schemas = Record<string, unknown>;

interface Keywords {
  $ref?: string;
  type?: string | string[];
  const?: unknown;
  enum?: unknown[];
  allOf?: unknown[];
  anyOf?: unknown[];
  oneOf?: unknown[];
  not?: unknown;
  if?: unknown;
  then?: unknown;
  else?: unknown;
  multipleOf?: number;
  pattern?: string;
  prefixItems?: unknown[];
  items?: unknown;
  contains?: unknown;
  uniqueItems?: boolean;
  required?: string[];
  properties?: Schemas;
  patternProperties?: Schemas;
  additionalProperties?: unknown;
  propertyNames?: unknown;
  dependentRequired?: Record<string, string[]>;
  dependentSchemas?: Schemas;
}

/** Returns a text that is the same for any two values that JSON Schema counts as equal. */
export const canonical = (value: unknown) =>
  JSON.stringify(value, (_, part) =>
    isObject(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part,
  );

const ownValue = <T>(from: Record<string, T> | undefined, key: string) =>
  from && Object.hasOwn(from, key) ? from[key] : undefined;

const matches = (pattern: string, value: string) => new RegExp(pattern, "u").test(value);

/** Says what is first found wrong with the value at a path, by JSON Schema 2020-12. */
export function fault(schema: unknown, value: unknown, path: string, root: unknown): string | undefined {
  for (const found of faults(schema, value, path, root)) return found;
  return undefined;
}

function* faults(schema: unknown, value: unknown, path: string, root: unknown): Generator<string> {
  if (schema === false) yield `${path}: is not allowed`;
  if (!isObject(schema)) return;
  const rules: Keywords = schema;
  const check = (subschema: unknown, part = value, partPath = path) => faults(subschema, part, partPath, root);
  const fits = (subschema: unknown, part = value) => !fault(subschema, part, path, root);
  const must = (what: string) => `${path}: must ${what}`;
  /** Checks a size against the keywords that give its lower and upper bounds. */
  function* checkBounds(size: number, low: string, high: string, unit = "") {
    const [least, most] = [(schema as Json)[low] as number, (schema as Json)[high] as number];
    if (size < least) yield must(`${unit ? "have" : "be"} at least ${least}${unit}`);
    if (size > most) yield must(`${unit ? "have" : "be"} at most ${most}${unit}`);
  }

  const type = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
  const types = [rules.type ?? type].flat();
  if (!types.includes(type) && !(types.includes("integer") && Number.isInteger(value))) {
    yield must(`be of type ${types.join(" or ")}`);
  }
  for (const choices of [rules.enum, "const" in rules && [rules.const]]) {
    if (choices && !choices.map(canonical).includes(canonical(value))) yield must(`be one of ${canonical(choices)}`);
  }
  if (rules.$ref) yield* check(resolve(rules.$ref, root));
  for (const subschema of rules.allOf ?? []) yield* check(subschema);
  if (rules.anyOf && !rules.anyOf.some((subschema) => fits(subschema))) yield must("fit a schema of anyOf");
  if (rules.oneOf && rules.oneOf.filter((subschema) => fits(subschema)).length !== 1)
    yield must("fit exactly one schema of oneOf");
  if ("not" in rules && fits(rules.not)) yield must(`not fit ${canonical(rules.not)}`);
  if ("if" in rules) yield* check(fits(rules.if) ? rules.then : rules.else);

  if (typeof value === "number") {
    yield* checkBounds(value, "minimum", "maximum");
    if (value <= (schema.exclusiveMinimum as number)) yield must(`be above ${schema.exclusiveMinimum}`);
    if (value >= (schema.exclusiveMaximum as number)) yield must(`be below ${schema.exclusiveMaximum}`);
    // Fifteen digits, so that 0.3 is a multiple of 0.1.
    if (rules.multipleOf && +(value / rules.multipleOf).toPrecision(15) % 1)
      yield must(`be a multiple of ${rules.multipleOf}`);
  } else if (typeof value === "string") {
    if ("minLength" in rules || "maxLength" in rules)
      yield* checkBounds([...value].length, "minLength", "maxLength", " characters");
    if (rules.pattern && !matches(rules.pattern, value)) yield must(`match ${rules.pattern}`);
  } else if (Array.isArray(value)) {
    yield* checkBounds(value.length, "minItems", "maxItems", " items");
    const tuple = Array.isArray(rules.items) ? rules.items : rules.prefixItems; // A list in items is draft 7's form.
    for (const [i, item] of value.entries()) yield* check(tuple?.[i] ?? rules.items, item, `${path}.${i}`);
    if (rules.uniqueItems && new Set(value.map(canonical)).size < value.length) yield must("have no two equal items");
    if ("contains" in rules) {
      const found = value.filter((item) => fits(rules.contains, item)).length;
      if (!found && schema.minContains !== 0) yield must(`contain ${canonical(rules.contains)}`);
      yield* checkBounds(found, "minContains", "maxContains", " matching items");
    }
  } else if (isObject(value)) {
    const keys = Object.keys(value).filter((key) => value[key] !== undefined);
    yield* checkBounds(keys.length, "minProperties", "maxProperties", " properties");
    for (const key of [
      ...(rules.required ?? []),
      ...keys.flatMap((key) => ownValue(rules.dependentRequired, key) ?? []),
    ]) {
      if (ownValue(value, key) === undefined) yield `${path}.${key}: is required`;
    }
    for (const key of keys) {
      const patterned = Object.entries(rules.patternProperties ?? {}).filter(([pattern]) => matches(pattern, key));
      const subschemas = [ownValue(rules.properties, key), ...patterned.map(([, subschema]) => subschema)].filter(
        (subschema) => subschema !== undefined,
      );
      for (const subschema of subschemas.length ? subschemas : [rules.additionalProperties])
        yield* check(subschema, value[key], `${path}.${key}`);
      yield* check(rules.propertyNames, key, `${path}.${key}`);
      yield* check(ownValue(rules.dependentSchemas, key));
    }
  }
}

/** Follows a reference within the schema. */
export function resolve(ref: string, root: unknown): unknown {
  const [start, ...steps] = decodeURIComponent(ref).split("/");
  const step = (from: unknown, key: string) => ownValue(from as Json, key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const found = start === "#" ? steps.reduce(step, root) : undefined;
  if (found === undefined) throw new Error(`The schema refers to ${ref}, which is not in it.`);
  return found;
}
