import type { Context } from "./context.ts";
import type { Host } from "./host.ts";
import type { ResourceHandle } from "./resources.ts";

/** Describes a part of the page's current state. */
export interface PageState {
  /** Such as `cart`. */
  name: string;
  /** Tells the model what the value means. */
  description?: string;
}

type Part = PageState & { handler: (context: Context) => unknown };

/** @internal Offers each part of a page's state as a resource, and all of them in one tool. */
export class PageStates {
  readonly #host: Host;
  readonly #parts = new Map<string, Part>();
  #removeTool: (() => void) | undefined;

  constructor(host: Host) {
    this.#host = host;
  }

  add({ name, description }: PageState, handler: Part["handler"]): ResourceHandle {
    const part = { name, description, handler };
    const resource = this.#host.resource(
      { name, description, uri: `state://page/${encodeURIComponent(name)}`, mimeType: "application/json" },
      async (_, context) => JSON.stringify((await handler(context)) ?? null),
    );
    this.#parts.set(name, part);
    this.#offerTool();
    const remove = () => {
      if (this.#parts.get(name) !== part) return;
      this.#parts.delete(name);
      resource.remove();
      this.#offerTool();
    };
    return { ...resource, remove };
  }

  /** Many agents never read resources, but all of them call tools. */
  #offerTool(): void {
    const parts = [...this.#parts.values()];
    this.#removeTool?.();
    if (!parts.length) return;
    const lines = parts.map(({ name, description }) => `\n- ${name}${description ? `: ${description}` : ""}`);
    const description = `Read the current state of the page:${lines.join("")}`;
    const tool = { name: "get_state", description, annotations: { readOnlyHint: true }, confirm: false };
    this.#removeTool = this.#host.tool(tool, async (_, context) => {
      const values = parts.map(async ({ name, handler }) => [name, (await handler(context)) ?? null]);
      return JSON.stringify(Object.fromEntries(await Promise.all(values)));
    });
  }
}
