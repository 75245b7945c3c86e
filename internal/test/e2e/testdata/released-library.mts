// This compiles only if the library's types still have all that the last release gave a program.
import type * as before from "./before/mcpbridge.js";
import type * as now from "./now/mcpbridge.js";

/** Whatever a program passed in then is still accepted. */
type Accepts<Now, _Before extends Now> = true;
/** Every member that a program could use then is still there. */
type Keeps<Now, _Members extends keyof Now> = true;

export type Checks = [
  Keeps<typeof now, keyof typeof before>,
  Keeps<now.Host, keyof before.Host>,
  Keeps<now.BridgeTransport, keyof before.BridgeTransport>,
  Keeps<now.BridgeError, keyof before.BridgeError>,
  Keeps<now.Options, keyof before.Options>,
  Keeps<now.Tool, keyof before.Tool>,
  Accepts<now.Options, before.Options>,
  Accepts<now.Tool, before.Tool>,
  Accepts<now.EventType, before.EventType>,
  Accepts<now.Schema, before.Schema>,
  Accepts<now.Confirm, before.Confirm>,
  Accepts<now.State, before.State>,
  // What the library hands to a program still fits the old types.
  Accepts<before.Context, now.Context>,
  Accepts<before.ConfirmRequest, now.ConfirmRequest>,
  Accepts<before.Pairing, now.Pairing>,
  Accepts<before.Emitter<object>, now.Emitter<object>>,
  Accepts<before.Infer<before.Schema>, now.Infer<now.Schema>>,
];
