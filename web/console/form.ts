// A form that is made from a JSON Schema. All values in this file are the text of JSON.
import { resolve } from "../src/jsonschema.ts";
import { isObject, type Json } from "../src/protocol.ts";
import { misfit } from "./checks.ts";
import { type Control, checkboxes, choicesOf, jsonInput, numberInput, select, textInput } from "./controls.ts";
import { h } from "./dom.ts";
import { asList, asObject, asText } from "./json.ts";
import { compact, isObjectSource, members, objectSource } from "./source.ts";
import { suggestions } from "./suggest.ts";

/** Deeper objects, and objects past this many fields in all, are edited as JSON. */
const MAX_DEPTH = 3;
const MAX_FIELDS = 200;

export interface Fields {
  element: HTMLElement;
  /** Returns the object that is filled in. It throws if a field's text is no value. */
  read(): string;
  /** Like read, but also throws if a required field is empty or a value goes against its schema. */
  readChecked(): string;
}

/** Returns completions of what is typed in a field. */
export type Suggest = (name: string, typed: string) => Promise<string[]>;

interface Field {
  element: HTMLElement;
  /** Returns undefined for a field that is left out. */
  read(required: boolean, checked: boolean): string | undefined;
}

interface Place {
  root: Json;
  budget: { fields: number };
  depth: number;
  required: boolean;
  suggest?: Suggest;
}

let lastId = 0;

export const namesOf = (schema: Json) => Object.keys(asObject(simplify(schema, schema).properties));

/** Makes a form's fields from the schema of an object, filled with initial or else the defaults. */
export function fieldsOf(schema: Json, initial = "{}", suggest?: Suggest): Fields {
  const place = { root: schema, budget: { fields: MAX_FIELDS }, depth: 0, required: true, suggest };
  const plain = simplify(schema, schema);
  if (!hasFields(plain, place)) return jsonField("JSON", initial);
  const { element, read } = group(plain, initial, place);
  return { element, read: () => read(true, false) ?? "{}", readChecked: () => read(true, true) ?? "{}" };
}

/** One box for the whole object. What is typed there is sent whether or not it fits the schema. */
export function jsonField(name: string, json: string): Fields {
  const field = labelled(name, "", {}, jsonInput(name, json, "{}"), false);
  const read = () => {
    const typed = field.read(false, false) ?? "{}";
    if (!isObjectSource(typed)) throw new Error("The arguments must be a JSON object.");
    return typed;
  };
  return { element: field.element, read, readChecked: read };
}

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

function group(schema: Json, initial: string | undefined, place: Place): Field {
  const properties = Object.entries(asObject(schema.properties));
  const given = members(initial);
  const isNeeded = (name: string) => asList(schema.required).includes(name);
  place.budget.fields -= properties.length;
  const fields = new Map<string, Field>();
  for (const [name, sub] of properties) {
    const inner = { ...place, depth: place.depth + 1, required: place.required && isNeeded(name) };
    fields.set(name, field(name, simplify(sub, place.root), given.get(name), inner));
  }
  for (const [name, json] of given) {
    if (!fields.has(name))
      fields.set(name, labelled(name, "JSON, not in the schema", {}, jsonInput(name, json, ""), false));
  }
  return {
    element: h("div", "fields", ...Array.from(fields.values(), ({ element }) => element)),
    read(required, checked) {
      if (!required && [...fields.values()].every((each) => each.read(false, false) === undefined)) return undefined;
      return objectSource(Array.from(fields, ([name, each]) => [name, each.read(isNeeded(name), checked)]));
    },
  };
}

function field(name: string, schema: Json, initial: string | undefined, place: Place): Field {
  const { required, suggest } = place;
  const json = initial ?? (required ? JSON.stringify(schema.default) : undefined);
  const title = asText(schema.title) || name;
  const isGroup = schema.type === "object" && hasFields(schema, place);
  // The fields of an optional object cannot tell {} from no object.
  if (isGroup && (json === undefined || members(json).size || (required && isObjectSource(json)))) {
    return framed(title, schema, group(schema, json, place));
  }

  const kind = asText(schema.format).slice(0, 16) || asText(schema.type);
  const control = controlFor(title, schema, json, place);
  const shown = control.read() ?? (required ? control.blank : undefined);
  // A value that the usual control cannot hold, such as text for a number, is kept as JSON.
  if (json !== undefined && !isSameValue(shown, json)) {
    return labelled(title, `${kind}, as JSON`, schema, jsonInput(title, json, ""), required);
  }
  if (control.element.matches(".choices")) return framed(title, schema, checking(title, schema, control));
  const made = labelled(title, kind, schema, control, required);
  if (suggest && control.element instanceof HTMLTextAreaElement) {
    made.element.append(suggestions(control.element, title, (typed) => suggest(name, typed)));
  }
  return made;
}

/** A string can be written with or without escapes. */
const isSameValue = (shown: string | undefined, json: string) =>
  shown === compact(json) || (json.startsWith('"') && shown === JSON.stringify(JSON.parse(json)));

function controlFor(title: string, schema: Json, json: string | undefined, { root, required }: Place): Control {
  const hint = "default" in schema ? `Default: ${JSON.stringify(schema.default)}` : "";
  const several = schema.type === "array" ? choicesOf(simplify(schema.items, root)) : [];
  const choices = choicesOf(schema);
  if (several.length) return checkboxes(several, json);
  if (choices.length) return select(choices, json, hint);
  if (schema.type === "string") return textInput(json, required ? "" : hint);
  if (schema.type === "number" || schema.type === "integer") return numberInput(title, json, hint);
  return jsonInput(title, json, hint || { array: "[ ]", object: "{ }" }[asText(schema.type)] || "");
}

/** Makes a field of a control. When its value is refused, the control is marked and gets the focus. */
function checking(title: string, schema: Json, { element, blank, read }: Control): Field {
  const check = (json: string | undefined, required: boolean) => {
    const missing = required && `${title}: is required`;
    const problem = json === undefined ? missing : misfit(title, schema, JSON.parse(json));
    if (problem) throw new Error(problem);
  };
  return {
    element,
    read(required, checked) {
      try {
        const json = read() ?? (required ? blank : undefined);
        if (checked) check(json, required);
        element.classList.remove("refused");
        return json;
      } catch (thrown) {
        element.classList.add("refused");
        (element.querySelector("input") ?? element).focus();
        throw thrown;
      }
    },
  };
}

function framed(title: string, schema: Json, { element, read }: Field): Field {
  const about = asText(schema.description);
  return { element: h("fieldset", "", h("legend", "", title), about && h("p", "hint", about), element), read };
}

function labelled(title: string, kind: string, schema: Json, control: Control, required: boolean): Field {
  const { element, read } = checking(title, schema, control);
  element.id = `field-${++lastId}`;
  element.ariaRequired = String(required);
  const about = asText(schema.description);
  const hint = about && h("p", { className: "hint", id: `${element.id}-hint` }, about);
  if (hint) element.setAttribute("aria-describedby", hint.id);
  const note = h("span", "kind", [kind, required && "required"].filter(Boolean).join(", "));
  const head = h("div", "field-head", h("label", { htmlFor: element.id }, title), note);
  return { element: h("div", "field", head, element, hint), read };
}
