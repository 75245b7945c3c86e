/** React bindings: a provider that attaches the page, and hooks that offer things to agents while they are mounted. */
import {
  createContext,
  createElement,
  type ReactNode,
  useCallback,
  useContext,
  useEffect,
  useInsertionEffect,
  useMemo,
  useRef,
  useState,
  useSyncExternalStore,
} from "react";
import { describeEventType } from "./events.ts";
import {
  type BridgeError,
  type Context,
  connect,
  type Emitter,
  type EventType,
  type Host,
  type HostOptions,
  type Infer,
  type PageState,
  type ResourceHandle,
  type Schema,
  type State,
  type Tool,
} from "./index.ts";
import { describeTool } from "./tools.ts";

const NO_PROVIDER = Symbol();
const HostContext = createContext<Host | undefined | typeof NO_PROVIDER>(NO_PROVIDER);

/** Returns a ref to the value of the latest render that React has committed. */
function useLatest<Value>(value: Value): { readonly current: Value } {
  const latest = useRef(value);
  useInsertionEffect(() => {
    latest.current = value;
  });
  return latest;
}

/** Returns an object that reads each field from the latest render, so that no function in it goes stale. */
function useLive<Fields extends object>(fields: Fields): () => Fields {
  const latest = useLatest(fields);
  return useCallback(
    () => new Proxy({ ...latest.current }, { get: (_, key) => latest.current[key as keyof Fields] }),
    [latest],
  );
}

/**
 * Attaches the page for as long as it is mounted. Its props are the options of `connect`. It connects again when one
 * of them changes, unless that is a function. On a server it renders its children and does nothing else.
 */
export function BridgeProvider({ children, ...options }: HostOptions & { children?: ReactNode }): ReactNode {
  const [host, setHost] = useState<Host>();
  const liveOptions = useLive(options);
  const key = JSON.stringify(options);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the key stands for the options
  useEffect(() => {
    const connected = connect(liveOptions());
    setHost(connected);
    return () => void connected.close();
  }, [key, liveOptions]);
  return createElement(HostContext.Provider, { value: host }, children);
}

/** Returns the provider's host, for what has no hook. It is undefined on a server and in the first render. */
export function useHost(): Host | undefined {
  const host = useContext(HostContext);
  if (host === NO_PROVIDER) throw new Error("The hooks of mcpbridge/react need a <BridgeProvider> above them.");
  return host;
}

/**
 * Offers a tool while the component is mounted and `enabled` is not false. The handler sees the props and state of
 * the latest render. The tool is registered again only when what agents are shown of it changes.
 */
export function useTool<const Input extends Schema = Schema>(
  { enabled = true, ...tool }: Tool<Input> & { enabled?: boolean },
  handler: (args: Infer<Input>, context: Context) => unknown,
): void {
  const host = useHost();
  const liveTool = useLive(tool);
  const latestHandler = useLatest(handler);
  const key = JSON.stringify(describeTool(tool));
  // biome-ignore lint/correctness/useExhaustiveDependencies: the key stands for the tool
  useEffect(() => {
    if (!enabled) return undefined;
    return host?.tool(liveTool(), (args, context) => latestHandler.current(args, context));
  }, [host, key, enabled, liveTool, latestHandler]);
}

/** Lets agents read a JSON value while the component is mounted. Subscribers are told when it changes. */
export function usePageState({ name, description }: PageState, value: unknown): void {
  const host = useHost();
  const latest = useLatest(value);
  const handle = useRef<ResourceHandle | undefined>(undefined);
  useEffect(() => {
    handle.current = host?.pageState({ name, description }, () => latest.current);
    return handle.current?.remove;
  }, [host, name, description, latest]);

  // An object that is made anew in each render has not changed unless its JSON has.
  const json = useMemo(() => JSON.stringify(value), [value]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: a change of the JSON is the cause of the update
  useEffect(() => handle.current?.updated(), [json]);
}

/**
 * Offers a type of event while the component is mounted, and returns a function that emits one: for all subscribers,
 * or for those of one session. The function is the same in every render, and may be called from the first effect on.
 */
export function useEvent<const Input extends Schema = Schema, const Payload extends Schema = Schema>(
  type: EventType<Input, Payload>,
): (data: Infer<Payload>, session?: string) => void {
  const host = useHost();
  const latest = useLatest(type);
  const emitter = useRef<Emitter<Infer<Payload>> | undefined>(undefined);
  /** The events that were emitted while the type was not registered. */
  const early = useRef<[data: Infer<Payload>, session?: string][]>([]);
  const emit = useCallback((data: Infer<Payload>, session?: string) => {
    if (!emitter.current) early.current.push([structuredClone(data), session]);
    else if (session === undefined) emitter.current.emit(data);
    else emitter.current.emitTo(session, data);
  }, []);

  const key = JSON.stringify([describeEventType(type as unknown as EventType), type.replay, !type.match]);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the key stands for the type
  useEffect(() => {
    if (!host) return undefined;
    const match: typeof type.match = (args, data) => !!latest.current.match?.(args, data);
    emitter.current = host.event({ ...latest.current, match: latest.current.match && match });
    for (const event of early.current.splice(0)) emit(...event);
    return () => {
      emitter.current?.remove();
      emitter.current = undefined;
    };
  }, [host, key, latest, emit]);
  return emit;
}

/** What {@link useConnection} returns. */
export interface ConnectionStatus {
  state: State;
  /** What led to the state, if it was a failure. */
  error: BridgeError | undefined;
  /** Names this tab. Send it with a chat's message, so that the chat's calls come here. */
  instance: string | undefined;
  /** Dials again after a failure has stopped the host. */
  retry(): void;
}

/** Returns how far the page is attached, and renders the component again when that changes. */
export function useConnection(): ConnectionStatus {
  const host = useHost();
  const subscribe = useCallback(
    (onChange: () => void) => {
      host?.addEventListener("statechange", onChange);
      return () => host?.removeEventListener("statechange", onChange);
    },
    [host],
  );
  const readState = (): State => host?.state ?? "connecting";
  const readError = () => host?.error;
  const state = useSyncExternalStore(subscribe, readState, readState);
  const error = useSyncExternalStore(subscribe, readError, readError);
  const retry = useCallback(() => host?.retry(), [host]);
  return { state, error, instance: host?.instance, retry };
}
