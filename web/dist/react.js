"use client";

// src/react.ts
import {
  createContext,
  createElement,
  useCallback,
  useContext,
  useEffect,
  useInsertionEffect,
  useMemo,
  useRef,
  useState,
  useSyncExternalStore
} from "react";

// src/schema.ts
var standardOf = (schema) => schema["~standard"];
function toJsonSchema(schema, side) {
  const standard = standardOf(schema);
  if (standard && !standard.jsonSchema) {
    throw new TypeError("The schema must implement Standard JSON Schema, as Zod 4.2 does.");
  }
  const described = { type: "object", ...standard?.jsonSchema?.[side]({ target: "draft-2020-12" }) ?? schema };
  if (described.type !== "object") throw new TypeError(`The schema of ${side} must describe an object.`);
  return described;
}

// src/events.ts
function describeEventType(type) {
  const { match: _match, replay: _replay, inputSchema = {}, payloadSchema = {}, ...rest } = type;
  return {
    ...rest,
    inputSchema: toJsonSchema(inputSchema, "input"),
    payloadSchema: toJsonSchema(payloadSchema, "output"),
    delivery: ["push", "poll"]
  };
}

// src/react.ts
import {
  connect
} from "./mcpbridge.js";

// src/tools.ts
function describeTool({ confirm: _, inputSchema = {}, outputSchema, ...rest }) {
  return {
    ...rest,
    inputSchema: toJsonSchema(inputSchema, "input"),
    outputSchema: outputSchema && toJsonSchema(outputSchema, "output")
  };
}

// src/react.ts
var NO_PROVIDER = /* @__PURE__ */ Symbol();
var HostContext = createContext(NO_PROVIDER);
function useLatest(value) {
  const latest = useRef(value);
  useInsertionEffect(() => {
    latest.current = value;
  });
  return latest;
}
function useLive(fields) {
  const latest = useLatest(fields);
  return useCallback(
    () => new Proxy({ ...latest.current }, { get: (_, key) => latest.current[key] }),
    [latest]
  );
}
function BridgeProvider({ children, ...options }) {
  const [host, setHost] = useState();
  const liveOptions = useLive(options);
  const key = JSON.stringify(options);
  useEffect(() => {
    const connected = connect(liveOptions());
    setHost(connected);
    return () => void connected.close();
  }, [key, liveOptions]);
  return createElement(HostContext.Provider, { value: host }, children);
}
function useHost() {
  const host = useContext(HostContext);
  if (host === NO_PROVIDER) throw new Error("The hooks of mcpbridge/react need a <BridgeProvider> above them.");
  return host;
}
function useTool({ enabled = true, ...tool }, handler) {
  const host = useHost();
  const liveTool = useLive(tool);
  const latestHandler = useLatest(handler);
  const key = JSON.stringify(describeTool(tool));
  useEffect(() => {
    if (!enabled) return void 0;
    return host?.tool(liveTool(), (args, context) => latestHandler.current(args, context));
  }, [host, key, enabled, liveTool, latestHandler]);
}
function usePageState({ name, description }, value) {
  const host = useHost();
  const latest = useLatest(value);
  const handle = useRef(void 0);
  useEffect(() => {
    handle.current = host?.pageState({ name, description }, () => latest.current);
    return handle.current?.remove;
  }, [host, name, description, latest]);
  const json = useMemo(() => JSON.stringify(value), [value]);
  useEffect(() => handle.current?.updated(), [json]);
}
function useEvent(type) {
  const host = useHost();
  const latest = useLatest(type);
  const emitter = useRef(void 0);
  const early = useRef([]);
  const emit = useCallback((data, session) => {
    if (!emitter.current) early.current.push([structuredClone(data), session]);
    else if (session === void 0) emitter.current.emit(data);
    else emitter.current.emitTo(session, data);
  }, []);
  const key = JSON.stringify([describeEventType(type), type.replay, !type.match]);
  useEffect(() => {
    if (!host) return void 0;
    const match = (args, data) => !!latest.current.match?.(args, data);
    emitter.current = host.event({ ...latest.current, match: latest.current.match && match });
    for (const event of early.current.splice(0)) emit(...event);
    return () => {
      emitter.current?.remove();
      emitter.current = void 0;
    };
  }, [host, key, latest, emit]);
  return emit;
}
function useConnection() {
  const host = useHost();
  const subscribe = useCallback(
    (onChange) => {
      host?.addEventListener("statechange", onChange);
      return () => host?.removeEventListener("statechange", onChange);
    },
    [host]
  );
  const readState = () => host?.state ?? "connecting";
  const readError = () => host?.error;
  const state = useSyncExternalStore(subscribe, readState, readState);
  const error = useSyncExternalStore(subscribe, readError, readError);
  const retry = useCallback(() => host?.retry(), [host]);
  return { state, error, instance: host?.instance, retry };
}
export {
  BridgeProvider,
  useConnection,
  useEvent,
  useHost,
  usePageState,
  useTool
};
