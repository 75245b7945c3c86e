import { load, store } from "../src/storage.ts";
import { parse } from "./json.ts";
import { base, openSocket } from "./login.ts";

export interface Host {
  key: string;
  name: string;
  location: string;
  instance: string;
  title: string;
  /** Null if it has never claimed. */
  sessions: string[] | null;
  state: "ready" | "reloading" | "unresponsive";
  protocol: string;
  since: string;
  mounted: boolean;
  /** The owner of a personal host. */
  user?: string;
  /** Whether it has resources or prompts. */
  browsable?: boolean;
  /** What its tools add to each request to a model. The tokens are an estimate. */
  cost: { tools: number; bytes: number; tokens: number };
}

/** A tool, or an event type. */
export interface Tool {
  name: string;
  event?: boolean;
  shared?: string;
  definition?: Record<string, unknown>;
  withheld?: string;
}

export interface Call {
  id: number;
  started: string;
  host: string;
  tool: string;
  session: string;
  agent: string;
  user?: string;
  outcome: string;
  millis: number;
  /** The node that took the call, if that is another than the console's. */
  node?: string;
  /** The host that it was routed to. It has a node if that is another than the one that took the call. */
  instance?: { id: string; title?: string; location?: string; node?: string };
  /** Why that host was chosen. */
  why?: string;
  /** When the host was chosen, and when the call was sent to it, from the call's arrival. Zero is left out. */
  routedMillis?: number;
  sentMillis?: number;
  sent?: boolean;
  /** How many questions the host has put to the agent. */
  questions?: number;
  code?: number;
  /** An error of the bridge's. */
  message?: string;
  /** What the tool or its host has said of an error. It is sent only while errors are shown. */
  hostError?: string;
  arguments?: string;
}

export interface Refusal {
  reason: string;
  who: string;
  message: string;
  cure: string;
  count: number;
  last: string;
  user?: string;
}

export interface Request {
  id: string;
  origin: string;
  name: string;
  title: string;
  expires: string;
  browser?: string;
  /** The first letters of its code. */
  codeStart?: string;
  /** Its code, if that was entered in this console to find it. */
  foundBy?: string;
}

export interface Pairing {
  id: string;
  origin: string;
  name: string;
  browser?: string;
  created: string;
  user?: string;
}

/** Something about the bridge's storage that the operator should put right. */
export interface Warning {
  code: string;
  message: string;
}

const MAX_CALLS = 200;
const ERRORS_KEY = `mcpbridge errors ${base}`;

/** The bridge as it was last heard of. */
export const bridge = {
  link: "connecting" as "connecting" | "live" | "lost" | "locked",
  auth: true,
  /** Whether this is a laptop's bridge, where errors are shown by default. */
  local: false,
  /** Whether this login may make tokens. */
  mints: false,
  /** Whether this login is that of whoever runs the bridge. */
  operator: false,
  /** Empty until the bridge has said. */
  tenant: "",
  /** Who has logged in, or empty for an administrator who is no user. */
  user: "",
  /** If false, the bridge sends only what is this user's own or shared. */
  administers: true,
  /** Whether pages can be paired in this console. */
  pairing: true,
  warnings: [] as Warning[],
  hosts: [] as Host[],
  totalHosts: 0,
  tools: new Map<string, Tool[]>(),
  /** Newest first. */
  calls: [] as Call[],
  refusals: [] as Refusal[],
  requests: [] as Request[],
  pairings: [] as Pairing[],
  showArguments: false,
  showErrors: false,
};

interface Update {
  local?: boolean;
  tenant?: string;
  user?: string;
  tools?: Record<string, Tool[]>;
  calls?: Call[];
  answer?: { id: number; error?: string };
}

const waiting = new Map<number, (error?: string) => void>();
let socket: WebSocket | undefined;
let retry: ReturnType<typeof setTimeout> | undefined;
let lastId = 0;
/** Whether the person wants errors shown: "on", "off", or undefined if they have never said. */
let errorsChoice = load("localStorage", ERRORS_KEY);
let announce = () => {};

/** The calls of another node are numbered when they become known here, so the ID only breaks a tie. */
const newestFirst = (a: Call, b: Call) => Date.parse(b.started) - Date.parse(a.started) || b.id - a.id;

/** Follows the bridge, in the place of any earlier socket, and calls changed after each change. */
export function follow(changed: () => void): void {
  announce = changed;
  clearTimeout(retry);
  if (socket) {
    socket.onclose = socket.onmessage = null;
    socket.close();
  }
  socket = openSocket("console");
  let first = true;
  socket.onmessage = ({ data }) => {
    const { tools = {}, calls = [], answer, ...sections } = parse(data) as Update;
    if (first) {
      const sameLogin = sections.tenant === bridge.tenant && sections.user === bridge.user;
      if (bridge.tenant && !sameLogin) return location.reload(); // no view may keep the other's
      first = false;
      Object.assign(bridge, { link: "live", calls: [] }); // a bridge that has restarted numbers its calls anew
      bridge.showErrors = errorsChoice ? errorsChoice === "on" : !!sections.local;
      if (bridge.showErrors) void command({ do: "errors", on: true });
      if (bridge.showArguments) void command({ do: "arguments", on: true });
    }
    Object.assign(bridge, sections);
    bridge.tools = new Map(bridge.hosts.map(({ key }) => [key, tools[key] ?? bridge.tools.get(key) ?? []]));
    const merged = new Map([...bridge.calls, ...calls].map((call) => [call.id, call]));
    bridge.calls = [...merged.values()].sort(newestFirst).slice(0, MAX_CALLS);
    changed();
    if (answer) waiting.get(answer.id)?.(answer.error);
  };
  socket.onclose = ({ code }) => {
    for (const settle of waiting.values()) settle("the connection was lost, so the outcome is unknown");
    bridge.link = code === 4401 ? "locked" : "lost";
    if (bridge.link === "lost") retry = setTimeout(() => follow(changed), 500 + Math.random() * 1000);
    changed();
  };
}

/** Shows or hides what hosts have said of their errors. The browser remembers the choice. */
export function showErrors(on: boolean) {
  bridge.showErrors = on;
  errorsChoice = on ? "on" : "off";
  store("localStorage", ERRORS_KEY, errorsChoice);
  announce();
  return command({ do: "errors", on });
}

/** Has the bridge do something, and returns why it did not, if so. */
export function command(what: { do: string; target?: string; code?: string; on?: boolean }) {
  return new Promise<string | undefined>((resolve) => {
    if (socket?.readyState !== WebSocket.OPEN) return resolve("the bridge cannot be reached");
    const id = ++lastId;
    waiting.set(id, (error) => {
      waiting.delete(id);
      resolve(error);
    });
    socket.send(JSON.stringify({ id, ...what }));
  });
}
