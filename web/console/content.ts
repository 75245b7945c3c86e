import type { Json } from "../src/protocol.ts";
import type { Reply } from "./agent.ts";
import { button, type Child, fill, h, pre } from "./dom.ts";
import { asList, asObject, asText, pretty } from "./json.ts";
import { indent, sourceAt } from "./source.ts";

/** Longer text is cut on the page, which would otherwise hang while it is laid out. */
const MAX_TEXT = 200_000;
const MAX_BLOCKS = 1000;
/** JSON on one line that is longer than this can be indented. */
const SHORT_LINE = 80;

const cut = (text: string) =>
  text.length > MAX_TEXT ? `${text.slice(0, MAX_TEXT)}\n… and ${text.length - MAX_TEXT} more characters` : text;

const longText = (text: string) => pre(cut(text));

function isLongLineOfJson(text: string): boolean {
  try {
    return text.length > SHORT_LINE && !text.includes("\n") && typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/** Shows text as it was sent. */
function sentText(text: string): HTMLElement {
  const shown = longText(text);
  if (!isLongLineOfJson(text)) return shown;
  let indented = false;
  const flip = () => {
    indented = !indented;
    fill(shown, cut(indented ? indent(text) : text));
    fill(toggle, indented ? "Show as sent" : "Indent");
  };
  const toggle = button("Indent", flip, "quiet small");
  return h("div", "indentable", shown, toggle);
}

/** Media come only from data: URLs, in which an SVG can run no script and load nothing. */
function media(mimeType: unknown, data: unknown): Child {
  const [type, kind] = /^(image|audio)\/[\w.+-]+/.exec(asText(mimeType)) ?? [];
  const src = `data:${type};base64,${asText(data)}`;
  if (kind === "image") return h("img", { src, alt: "An image from the host" });
  if (kind === "audio") return h("audio", { src, controls: true });
  const base64 = h("details", "", h("summary", "", `Binary data of type ${asText(mimeType) || "unknown"}, in Base64`));
  base64.addEventListener("toggle", () => base64.append(longText(asText(data))), { once: true });
  return base64;
}

const figure = (caption: Child, body: Child) => h("figure", "", h("figcaption", "muted", caption), body);

function resource({ uri, mimeType, text, blob }: Json): Child {
  const caption = h("span", "", h("code", "", asText(uri)), asText(mimeType) && ` · ${mimeType}`);
  return figure(caption, text === undefined ? media(mimeType, blob) : sentText(asText(text)));
}

/** Shows one block of MCP content. */
export function block(item: unknown): Child {
  const content = asObject(item);
  switch (content.type) {
    case "text":
      return sentText(asText(content.text));
    case "image":
    case "audio":
      return media(content.mimeType, content.data);
    case "resource":
      return resource(asObject(content.resource));
    case "resource_link":
      return h("p", "", `${asText(content.name)} `, h("code", "", asText(content.uri)));
    default:
      return longText(pretty(item));
  }
}

const listed = ({ result }: Reply, field: string) => asList(asObject(result)[field]).slice(0, MAX_BLOCKS);
const orNothing = (shown: Child[]) => (shown.some(Boolean) ? shown : [h("p", "muted", "No content.")]);

/** Shows the result of tools/call. */
export function toolResult(reply: Reply): Child[] {
  const structured = sourceAt(reply.source, "result", "structuredContent");
  const blocks = listed(reply, "content").map(block);
  return orNothing([...blocks, structured && figure("Structured output", longText(indent(structured)))]);
}

/** Shows the result of resources/read. */
export const contents = (reply: Reply) => orNothing(listed(reply, "contents").map(asObject).map(resource));

/** Shows the result of prompts/get. */
export function messages(reply: Reply): Child[] {
  const description = asText(asObject(reply.result).description);
  const turns = listed(reply, "messages").map(asObject);
  return orNothing([
    description && h("p", "prose", description),
    ...turns.map(({ role, content }) => figure(asText(role), block(content))),
  ]);
}

/** Shows a URL that a host wants the user to visit. Only one of the web becomes a link. */
export const urlToVisit = (url: string) =>
  h("p", "mono", /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noreferrer" }, url) : url);

/** Shows an error, with the URLs that it says must be visited first. */
export function failure({ error }: Reply): Child[] {
  const visits = asList(asObject(error?.data).elicitations).slice(0, MAX_BLOCKS).map(asObject);
  return [
    h("p", "notice bad", cut(asText(error?.message))),
    ...visits.map(({ message, url }) => h("div", "", h("p", "", asText(message)), urlToVisit(asText(url)))),
  ];
}

/** JSON that is laid out only when the user opens it. */
export function folded(summary: string, json: () => string): HTMLElement {
  const details = h("details", "", h("summary", "", summary));
  details.addEventListener("toggle", () => details.append(longText(json())), { once: true });
  return details;
}

export const rawResponse = ({ source, error }: Reply) =>
  source ? folded("Raw response", () => indent(sourceAt(source, error ? "error" : "result") ?? source)) : "";
