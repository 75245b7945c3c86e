import type { Json } from "../src/protocol.ts";
import type { Host, Tool } from "./feed.ts";

export type Kind = "tool" | "event" | "resource" | "template" | "prompt";

/** Anything that a host offers. The name of a resource is its URI, and that of a template its URI template. */
export interface Offer extends Omit<Tool, "event"> {
  kind: Kind;
  /** The capabilities of its host. Only resources, templates and prompts have them. */
  capabilities?: Json;
}

export const sameOffer = (a: Offer, b: Offer) => a.name === b.name && a.kind === b.kind;

/** What one press of a panel's button has started: a call, a read, a watch or a subscription. */
export interface Job {
  /** Changes when the host restarts as another instance. */
  host: Host;
  session: string;
  offer: Offer;
  /** The arguments, as the text of a JSON object. */
  arguments: string;
  output: HTMLElement;
  /** Cancels or stops the job. */
  control: AbortController;
  /** Is aborted when the job's output is no longer shown. */
  shown: AbortSignal;
  /** A job that goes on at the new instance sets this, to be told of a change of host. */
  onMove?(): void;
}
