import type { Context } from "./context.ts";
import { checkEntry, Listing } from "./listing.ts";
import { failure, isObject, type Json, type Message, RESOURCE_NOT_FOUND } from "./protocol.ts";

interface Described {
  name: string;
  title?: string;
  description?: string;
  /** The default is a Blob's own type, or application/json for a value that is sent as JSON. */
  mimeType?: string;
  annotations?: Record<string, unknown>;
  _meta?: Record<string, unknown>;
}

/** Describes a resource. */
export interface Resource extends Described {
  uri: string;
}

/** Describes a family of resources. */
export interface ResourceTemplate<Template extends string = string> extends Described {
  /** Such as `notes://{id}`. `{id}` stands for one segment of a path, and `{+path}` for any text. */
  uriTemplate: Template;
}

/** The type of the values that a template's variables take. */
export type Variables<Template extends string> = string extends Template
  ? Record<string, string>
  : Template extends `${string}{${infer Name}}${infer Rest}`
    ? Record<Name extends `+${infer Plain}` ? Plain : Name, string> & Variables<Rest>
    : Record<never, string>;

/** Controls a resource that has been added. */
export interface ResourceHandle {
  /** Tells subscribers to read the resource again. For a template, give the URI that has changed. */
  updated(uri?: string): void;
  remove(): void;
}

type Reader = (variables: never, context: Context) => unknown;

/** @internal A host's resources and templates. */
export class Resources {
  readonly fixed: Listing<{ handler: Reader }>;
  readonly templates: Listing<{ handler: Reader; pattern: RegExp }>;
  /** The URIs to which agents have subscribed on this socket. */
  readonly subscribed = new Set<string>();
  readonly #write: (message: Message) => void;

  constructor(write: (message: Message) => void, announce: () => void) {
    this.#write = write;
    this.fixed = new Listing(announce);
    this.templates = new Listing(announce);
  }

  add(resource: Partial<Resource & ResourceTemplate>, handler: Reader): ResourceHandle {
    const { name, uri, uriTemplate } = resource;
    checkEntry(name && (uri ?? uriTemplate), handler, "A resource is added as resource({ name, uri }, handler).");
    const remove = uri
      ? this.fixed.add(uri, resource, { handler })
      : this.templates.add(uriTemplate as string, resource, { handler, pattern: compile(uriTemplate as string) });
    const updated = (changed = uri) => {
      if (!changed) throw new TypeError("Give the URI that has changed.");
      // A subscription also covers the resources beneath its URI.
      if (![...this.subscribed].some((parent) => changed.startsWith(parent))) return;
      this.#write({ method: "notifications/resources/updated", params: { uri: changed } });
    };
    return { updated, remove };
  }

  /** Answers resources/read. */
  async serve(uri: string, context: Context): Promise<Message> {
    const entry =
      this.fixed.entries.get(uri) ?? [...this.templates.entries.values()].find(({ pattern }) => pattern.test(uri));
    const encoded = Object.entries((entry as { pattern?: RegExp } | undefined)?.pattern?.exec(uri)?.groups ?? {});
    const variables = Object.fromEntries(encoded.map(([name, text]) => [name, decodeURIComponent(text)]));
    const value = await entry?.handler(variables as never, context);
    if (value === undefined) return failure(RESOURCE_NOT_FOUND, "No such resource.", { uri });
    // The items are checked because a document of the page's own may have a list called contents too.
    const isResult = isObject(value) && Array.isArray(value.contents) && value.contents[0]?.uri;
    return { result: isResult ? value : { contents: [{ uri, ...(await encode(value, entry?.json.mimeType)) }] } };
  }
}

async function encode(value: unknown, mimeType: unknown): Promise<Json> {
  if (typeof value === "string") return { mimeType, text: value };
  if (!(value instanceof Blob)) return { mimeType: mimeType ?? "application/json", text: JSON.stringify(value) };
  const bytes = new Uint8Array(await value.arrayBuffer());
  const blob = btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  return { mimeType: mimeType ?? (value.type || undefined), blob };
}

/** Returns a pattern that matches the URIs of a template, with a named group for each variable. */
function compile(template: string): RegExp {
  const source = template.replace(/\{(\+?)([a-z_]\w*)\}|\W/gi, (found, plus, name) => {
    if (name) return `(?<${name}>${plus ? "." : "[^/?#]"}+)`;
    if (found === "{") throw new TypeError("A template's variables are written {name} or {+name}.");
    return `\\${found}`;
  });
  return new RegExp(`^${source}$`);
}
