import type { Context } from "./context.ts";
import { failure, INVALID_PARAMS, type Json, type Message } from "./protocol.ts";

/** Describes a prompt, which an agent offers to its user as a command. */
export interface Prompt {
  name: string;
  title?: string;
  description?: string;
  arguments?: readonly { name: string; title?: string; description?: string; required?: boolean }[];
  _meta?: Record<string, unknown>;
}

type ArgumentOf<P extends Prompt> = NonNullable<P["arguments"]>[number];

/** The type of the arguments that a prompt's handler gets. */
export type PromptArguments<P extends Prompt> = Record<string, string | undefined> & {
  [Argument in ArgumentOf<P> as Argument extends { required: true } ? Argument["name"] : never]: string;
};

/** @internal */
export interface PromptEntry {
  prompt: Prompt;
  handler: (args: never, context: Context) => unknown;
}

/** @internal Answers prompts/get. */
export async function getPrompt(entry: PromptEntry | undefined, args: Json, context: Context): Promise<Message> {
  if (!entry) return failure(INVALID_PARAMS, "No such prompt.");
  const { prompt, handler } = entry;
  const missing = prompt.arguments?.find(({ name, required }) => required && !Object.hasOwn(args, name));
  if (missing) return failure(INVALID_PARAMS, `Invalid arguments.${missing.name}: is required`);
  const text = await handler(args as never, context);
  if (typeof text === "string") return { result: { messages: [{ role: "user", content: { type: "text", text } }] } };
  if (!Array.isArray((text as Json | undefined)?.messages)) throw new Error("A prompt is a string or { messages }.");
  return { result: text };
}
