// The controls of a form. Their values are the text of JSON, so that no digit is lost on the way.
import type { Json } from "../src/protocol.ts";
import { numberSource } from "./checks.ts";
import { h } from "./dom.ts";
import { asList, asObject, asText, parse } from "./json.ts";
import { compact, indent } from "./source.ts";

export interface Control {
  element: HTMLElement;
  /** What it sends if it is required and left empty, if that is a value. */
  blank?: string;
  /** Returns undefined if it is left empty, and throws if its text is no value. */
  read(): string | undefined;
}

export interface Choice {
  label: string;
  json: string;
}

export function choicesOf(schema: Json): Choice[] {
  const choice = (value: unknown, title: unknown) => {
    const json = JSON.stringify(value);
    return { label: asText(title) || asText(value) || json, json };
  };
  const titled = asList(schema.oneOf ?? schema.anyOf).map(asObject);
  if (titled.length && titled.every((each) => "const" in each))
    return titled.map((each) => choice(each.const, each.title));
  const values = "const" in schema ? [schema.const] : (schema.enum ?? (schema.type === "boolean" && [true, false]));
  return asList(values).map((value, i) => choice(value, asList(schema.enumNames)[i]));
}

export function select(choices: Choice[], json: string | undefined, hint: string): Control {
  const options = choices.map(({ label }, i) => h("option", { value: String(i) }, label));
  const element = h("select", "", h("option", { value: "" }, hint || "—"), ...options);
  element.selectedIndex = 1 + choices.findIndex((choice) => choice.json === json);
  return { element, read: () => choices[element.selectedIndex - 1]?.json };
}

export function checkboxes(choices: Choice[], json = "[]"): Control {
  const given = asList(parse(json)).map((value) => JSON.stringify(value));
  const boxes = choices.map((choice) => h("input", { type: "checkbox", checked: given.includes(choice.json) }));
  return {
    element: h("div", "choices", ...choices.map(({ label }, i) => h("label", "", boxes[i], label))),
    blank: "[]",
    read() {
      const chosen = choices.filter((_, i) => boxes[i]?.checked).map((choice) => choice.json);
      return chosen.length ? `[${chosen.join(",")}]` : undefined;
    },
  };
}

export function textInput(json: string | undefined, placeholder: string): Control {
  const element = h("textarea", { rows: 1, value: asText(JSON.parse(json ?? '""')), placeholder, spellcheck: false });
  element.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    element.form?.requestSubmit();
  };
  return { element, blank: '""', read: () => (element.value ? JSON.stringify(element.value) : undefined) };
}

export function numberInput(title: string, json: string | undefined, placeholder: string): Control {
  const value = numberSource(json ?? "") ?? "";
  const element = h("input", { className: "mono", value, placeholder, spellcheck: false, autocomplete: "off" });
  return {
    element,
    read() {
      const number = numberSource(element.value);
      if (element.value.trim() && !number) throw new Error(`${title} is not a number, such as 12.5`);
      return number;
    },
  };
}

export function jsonInput(title: string, json: string | undefined, placeholder: string): Control {
  const props = { className: "mono", rows: 2, value: indent(json ?? ""), placeholder, spellcheck: false };
  const element = h("textarea", props);
  return {
    element,
    read() {
      if (!element.value.trim()) return undefined;
      try {
        JSON.parse(element.value);
      } catch (thrown) {
        throw new Error(`${title} is not JSON: ${(thrown as Error).message}`);
      }
      return compact(element.value);
    },
  };
}
