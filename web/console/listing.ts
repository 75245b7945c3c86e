import type { Json } from "../src/protocol.ts";
import { type Agent, agentOf, pause } from "./agent.ts";
import { bridge, type Host } from "./feed.ts";
import type { Offer } from "./job.ts";
import { asList, asObject, asText } from "./json.ts";

/** Limits on each list. */
const MAX_ENTRIES = 10_000;
const MAX_PAGES = 100;

/** The lists are fetched at most this often, however many changes the host announces. */
const REFETCH_MS = 250;

const METHOD_NOT_FOUND = -32601;

const lists = [
  { kind: "resource", capability: "resources", method: "resources/list", field: "resources", key: "uri" },
  {
    kind: "template",
    capability: "resources",
    method: "resources/templates/list",
    field: "resourceTemplates",
    key: "uriTemplate",
  },
  { kind: "prompt", capability: "prompts", method: "prompts/list", field: "prompts", key: "name" },
] as const;

/** A host's resources, templates and prompts. They are fetched as an agent would, and again whenever they change. */
export class Listing {
  /** Undefined until the host has first answered. */
  offers: Offer[] | undefined;
  /** Says what is missing from the offers, and why. */
  problems: string[] = [];
  readonly #changed: () => void;
  #following = new AbortController();
  #connection = "";
  #agent: Agent | undefined;

  constructor(changed: () => void) {
    this.#changed = changed;
  }

  /** Begins to follow the host, and begins again once it or the bridge has come back. */
  update(host: Host): void {
    const session = host.sessions?.[0] ?? "";
    const connection = JSON.stringify([host.since, host.state, session]);
    const wasCut = this.#agent?.ended.aborted && !this.problems.length;
    if (bridge.link !== "live" || host.state === "reloading" || (connection === this.#connection && !wasCut)) return;
    this.close();
    this.#connection = connection;
    this.#following = new AbortController();
    this.#agent = agentOf(host, session);
    this.#follow(this.#agent, this.#following.signal);
  }

  close(): void {
    this.#following.abort();
    this.#connection = "";
  }

  #follow(agent: Agent, signal: AbortSignal): void {
    let [isStale, isFetching] = [false, false];
    // Changes that are announced during a fetch lead to one more fetch, however many they are.
    const refresh = async () => {
      isStale = true;
      if (isFetching) return;
      isFetching = true;
      while (isStale) {
        isStale = false;
        const fetched = await fetchOffers(agent, signal);
        if (signal.aborted) return;
        Object.assign(this, fetched);
        this.#changed();
        await pause(REFETCH_MS, signal);
      }
      isFetching = false;
    };
    const notified = (method: string) => /^notifications\/(resources|prompts)\/list_changed$/.test(method) && refresh();
    agent.listen({ notified }, signal);
    void refresh();
  }
}

async function fetchOffers(agent: Agent, signal: AbortSignal): Promise<{ offers: Offer[]; problems: string[] }> {
  const { result, error } = await agent.opened;
  if (error) return { offers: [], problems: [error.message] };
  const capabilities = asObject(asObject(result).capabilities);
  const offered = lists.filter(({ capability }) => capabilities[capability]);
  const fetched = await Promise.all(offered.map((list) => fetchList(agent, list, capabilities, signal)));
  return { offers: fetched.flatMap(({ offers }) => offers), problems: fetched.flatMap(({ problem }) => problem ?? []) };
}

async function fetchList(agent: Agent, list: (typeof lists)[number], capabilities: Json, signal: AbortSignal) {
  const { kind, method, field, key } = list;
  const offers: Offer[] = [];
  let cursor: string | undefined;
  for (let page = 0; page < MAX_PAGES && offers.length < MAX_ENTRIES; page++) {
    const { result, error } = await agent.request(method, { cursor }, signal);
    if (error?.code === METHOD_NOT_FOUND) return { offers }; // Many servers with resources have no templates.
    if (error) return { offers, problem: `Its ${kind}s cannot be listed: ${asText(error.message)}` };
    for (const definition of asList(asObject(result)[field]).map(asObject)) {
      offers.push({ kind, name: asText(definition[key]), definition, capabilities });
    }
    cursor = asText(asObject(result).nextCursor);
    if (!cursor) return { offers };
  }
  return { offers, problem: `Only its first ${offers.length} ${kind}s were fetched.` };
}
