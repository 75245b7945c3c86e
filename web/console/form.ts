import { resolve } from "../src/jsonschema.ts";
import { isObject, type Json } from "../src/protocol.ts";
import { h } from "./dom.ts";
import { asList, asObject, asText, parse, pretty } from "./json.ts";

/** Deeper objects, and objects past this many fields in all, are edited as JSON. */
const MAX_DEPTH = 3;
const MAX_FIELDS = 200;

export interface Field {
  element: HTMLElement;
  /** Returns undefined for a field that is left empty, and throws if its text is no value. */
  read(): unknown;
}

interface Place {
  root: Json;
  budget: { fields: number };
  depth: number;
  required: boolean;
}

let lastId = 0;

export const namesOf = (schema: Json) => Object.keys(asObject(simplify(schema, schema).properties));

/** Makes a form's fields from the schema of an object, filled with initial or else the defaults. */
export function fieldsOf(schema: Json, initial?: unknown): Field {
  const place = { root: schema, budget: { fields: MAX_FIELDS }, depth: 0, required: true };
  const plain = simplify(schema, schema);
  return hasFields(plain, place) ? group(plain, initial, place) : jsonField("JSON", initial ?? {});
}

export const jsonField = (name: string, value: unknown): Field =>
  labelled(name, "", "", false, jsonInput(name, value, "{}"));

/** Looks through a reference, and through a choice between one schema and null. */
function simplify(schema: unknown, root: Json): Json {
  let plain = asObject(schema);
  for (let step = 0; step < 8; step++) {
    const { $ref, anyOf, ...rest } = plain;
    const choices = asList(anyOf).filter((choice) => asObject(choice).type !== "null");
    try {
      if (typeof $ref === "string") plain = { ...asObject(resolve($ref, root)), ...rest };
      else if (choices.length === 1) plain = { ...asObject(choices[0]), ...rest };
      else break;
    } catch {
      break; // it is then edited as JSON
    }
  }
  const types = [plain.type].flat().filter((type) => type !== "null");
  return { ...plain, type: types.length === 1 ? types[0] : undefined };
}

const hasFields = (schema: Json, { depth, budget }: Place) =>
  depth === 0
    ? !(schema.anyOf || schema.oneOf || schema.allOf) &&
      Object.keys(asObject(schema.properties)).length <= budget.fields
    : depth < MAX_DEPTH && isObject(schema.properties) && Object.keys(schema.properties).length <= budget.fields;

function group(schema: Json, initial: unknown, place: Place): Field {
  const properties = Object.entries(asObject(schema.properties));
  const given = new Map(Object.entries(asObject(initial)));
  place.budget.fields -= properties.length;
  const fields = properties.map(([name, sub]) => {
    const required = place.required && asList(schema.required).includes(name);
    const inner = { ...place, depth: place.depth + 1, required };
    return [name, field(name, simplify(sub, place.root), given.get(name), inner)] as const;
  });
  // What was typed as JSON and has no field is kept.
  const extra = [...given].filter(([name]) => !properties.some(([known]) => known === name));
  return {
    element: h("div", "fields", ...fields.map(([, { element }]) => element)),
    read() {
      const filled = [...fields.map(([name, { read }]) => [name, read()]), ...extra].filter(([, v]) => v !== undefined);
      return filled.length || place.required ? Object.fromEntries(filled) : undefined;
    },
  };
}

function field(name: string, schema: Json, initial: unknown, place: Place): Field {
  const { required } = place;
  const value = initial === undefined && required ? schema.default : initial;
  const hint = "default" in schema ? `Default: ${JSON.stringify(schema.default)}` : "";
  const [title, about] = [asText(schema.title) || name, asText(schema.description)];
  const several = schema.type === "array" ? choicesOf(simplify(schema.items, place.root)) : [];
  if (several.length || (schema.type === "object" && hasFields(schema, place))) {
    const inner = several.length ? checkboxes(several, value, required) : group(schema, value, place);
    const element = h("fieldset", "", h("legend", "", title), about && h("p", "hint", about), inner.element);
    return { element, read: inner.read };
  }
  const choices = choicesOf(schema);
  const kind = asText(schema.type);
  const control = choices.length
    ? select(choices, value, hint)
    : kind === "string"
      ? textInput(value, hint)
      : jsonInput(title, value, hint || { array: "[ ]", object: "{ }" }[kind] || "", /^(number|integer)$/.test(kind));
  return labelled(title, asText(schema.format).slice(0, 16) || kind, about, required, control);
}

type Choice = { label: string; value: unknown };

function choicesOf(schema: Json): Choice[] {
  const label = (value: unknown) => asText(value) || JSON.stringify(value);
  const titled = asList(schema.oneOf ?? schema.anyOf).map(asObject);
  if (titled.length && titled.every((choice) => "const" in choice)) {
    return titled.map((choice) => ({ label: asText(choice.title) || label(choice.const), value: choice.const }));
  }
  const values = "const" in schema ? [schema.const] : (schema.enum ?? (schema.type === "boolean" && [true, false]));
  return asList(values).map((value, i) => ({ label: asText(asList(schema.enumNames)[i]) || label(value), value }));
}

type Control = Field & { element: HTMLSelectElement | HTMLTextAreaElement | HTMLInputElement };

function labelled(title: string, kind: string, about: string, required: boolean, { element, read }: Control): Field {
  element.id = `field-${++lastId}`;
  element.required = required;
  const hint = about && h("p", { className: "hint", id: `${element.id}-hint` }, about);
  if (hint) element.setAttribute("aria-describedby", hint.id);
  const note = h("span", "kind", [kind, required && "required"].filter(Boolean).join(", "));
  const head = h("div", "field-head", h("label", { htmlFor: element.id }, title), note);
  return { element: h("div", "field", head, element, hint), read };
}

function select(choices: Choice[], value: unknown, hint: string): Control {
  const options = choices.map(({ label }, i) => h("option", { value: String(i) }, label));
  const element = h("select", "", h("option", { value: "" }, hint || "—"), ...options);
  element.selectedIndex = 1 + choices.findIndex((choice) => pretty(choice.value) === pretty(value));
  return { element, read: () => choices[element.selectedIndex - 1]?.value };
}

function checkboxes(choices: Choice[], value: unknown, required: boolean): Field {
  const boxes = choices.map((choice) =>
    h("input", { type: "checkbox", checked: asList(value).includes(choice.value) }),
  );
  return {
    element: h("div", "choices", ...choices.map(({ label }, i) => h("label", "", boxes[i], label))),
    read() {
      const chosen = choices.filter((_, i) => boxes[i]?.checked).map((choice) => choice.value);
      return chosen.length || required ? chosen : undefined;
    },
  };
}

function textInput(value: unknown, placeholder: string): Control {
  const element = h("textarea", { rows: 1, value: asText(value), placeholder, spellcheck: false });
  element.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.form?.requestSubmit();
  };
  return { element, read: () => element.value || undefined };
}

function jsonInput(title: string, value: unknown, placeholder: string, number = false): Control {
  const props = { className: "mono", value: pretty(value), placeholder, spellcheck: false };
  const element = number ? h("input", { ...props, autocomplete: "off" }) : h("textarea", { ...props, rows: 2 });
  return {
    element,
    read() {
      try {
        return element.value.trim() ? parse(element.value) : undefined;
      } catch (thrown) {
        element.focus();
        throw new Error(`${title} is not ${number ? "a number, such as 12.5" : `JSON: ${(thrown as Error).message}`}`);
      }
    },
  };
}
