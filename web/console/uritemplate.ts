// URI templates (RFC 6570), for variables whose values are text.

const EXPRESSION = /\{([+#./;?&]?)([^{}]*)\}/g;

/** For each operator: what comes before the first value, and between two values. */
const punctuation: Record<string, [string, string]> = {
  "#": ["#", ","],
  ".": [".", "."],
  "/": ["/", "/"],
  ";": [";", ";"],
  "?": ["?", "&"],
  "&": ["&", "&"],
};

const specsOf = (list: string) =>
  list.split(",").map((spec) => {
    const [name = "", length] = spec.trim().split(/[:*]/);
    return { name, length: Number(length) || undefined, explode: spec.endsWith("*") };
  });

/** Returns a template's variables. Those of a query or a fragment, for example, can be left out. */
export const variablesOf = (template: string) =>
  [...template.matchAll(EXPRESSION)].flatMap(([, operator = "", list = ""]) =>
    specsOf(list).map(({ name }) => ({ name, required: !punctuation[operator] })),
  );

const encodeAll = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (c) => `%${c.charCodeAt(0).toString(16).toUpperCase()}`);

/** Leaves reserved characters alone, and what is encoded already. */
const encodeSome = (text: string) => text.replace(/%(?![\da-f]{2})|[^\w.~:/?#[\]@!$&'()*+,;=%-]/giu, encodeAll);

export function expand(template: string, values: Record<string, unknown>): string {
  return template.replace(EXPRESSION, (_, operator: string, list: string) => {
    const [first, between] = punctuation[operator] ?? ["", ","];
    const encode = operator === "+" || operator === "#" ? encodeSome : encodeAll;
    const parts = specsOf(list).flatMap(({ name, length, explode }) => {
      if (!Object.hasOwn(values, name)) return [];
      const text = [...String(values[name])].slice(0, length).join("");
      if (operator === "/" && explode) return text.split("/").map(encode);
      return [";", "?", "&"].includes(operator) ? `${name}=${encode(text)}` : encode(text);
    });
    return parts.length ? first + parts.join(between) : "";
  });
}
