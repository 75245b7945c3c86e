/** React bindings: a provider that attaches the page, and hooks that offer things to agents while they are mounted. */
import { type ReactNode } from "react";
import { type BridgeError, type Context, type EventType, type Host, type HostOptions, type Infer, type PageState, type Schema, type State, type Tool } from "./index.js";
/**
 * Attaches the page for as long as it is mounted. Its props are the options of `connect`. It connects again when one
 * of them changes, unless that is a function. On a server it renders its children and does nothing else.
 */
export declare function BridgeProvider({ children, ...options }: HostOptions & {
    children?: ReactNode;
}): ReactNode;
/** Returns the provider's host, for what has no hook. It is undefined on a server and in the first render. */
export declare function useHost(): Host | undefined;
/**
 * Offers a tool while the component is mounted and `enabled` is not false. The handler sees the props and state of
 * the latest render. The tool is registered again only when what agents are shown of it changes.
 */
export declare function useTool<const Input extends Schema = Schema>({ enabled, ...tool }: Tool<Input> & {
    enabled?: boolean;
}, handler: (args: Infer<Input>, context: Context) => unknown): void;
/** Lets agents read a JSON value while the component is mounted. Subscribers are told when it changes. */
export declare function usePageState({ name, description }: PageState, value: unknown): void;
/**
 * Offers a type of event while the component is mounted, and returns a function that emits one: for all subscribers,
 * or for those of one session. The function is the same in every render, and may be called from the first effect on.
 */
export declare function useEvent<const Input extends Schema = Schema, const Payload extends Schema = Schema>(type: EventType<Input, Payload>): (data: Infer<Payload>, session?: string) => void;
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
export declare function useConnection(): ConnectionStatus;
