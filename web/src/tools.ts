import type { Confirm } from "./confirm.ts";
import { messageOf } from "./error.ts";
import { isObject, type Json, textResult, toolError } from "./protocol.ts";
import { type Infer, type Schema, toJsonSchema, validate } from "./schema.ts";

/** Describes a tool. Whatever else MCP allows in a tool is passed on as it is. */
export interface Tool<Input extends Schema = Schema> {
  name: string;
  title?: string;
  description?: string;
  /** A JSON Schema of an object, or a Standard Schema such as Zod's. The default takes any arguments. */
  inputSchema?: Input;
  outputSchema?: Schema;
  annotations?: Record<string, unknown>;
  icons?: readonly Record<string, unknown>[];
  _meta?: Record<string, unknown>;
  /** Whether to ask the user first. The default is the host's `confirm`. */
  confirm?: Confirm<Infer<Input>>;
}

/** @internal A tool whose arguments may be of any type. */
export type AnyTool = Omit<Tool, "confirm"> & { confirm?: Confirm<never> };

/** @internal Returns what agents are shown of a tool. */
export function describeTool({ confirm: _, inputSchema = {}, outputSchema, ...rest }: AnyTool): Json {
  return {
    ...rest,
    inputSchema: toJsonSchema(inputSchema, "input"),
    outputSchema: outputSchema && toJsonSchema(outputSchema, "output"),
  };
}

/** @internal Turns what a handler returned into the tool's result, and checks it if the tool has a schema for that. */
export async function toolResult(value: unknown, outputSchema: Schema | undefined): Promise<Json> {
  const result = wrap(value);
  if (!outputSchema || result.isError) return result;
  const structuredContent = await validate(outputSchema, result.structuredContent, "result");
  // The schema may have added or removed fields, and a text that was made from the value must say the same.
  const wasWrapped = result.structuredContent === value;
  return { ...(wasWrapped ? textResult(JSON.stringify(structuredContent)) : result), structuredContent };
}

/** @internal */
export const notJson = (cause: unknown) => toolError(`The tool ran, but its result is not JSON: ${messageOf(cause)}`);

const isContentBlock = (item: unknown) =>
  isObject(item) && /^(text|image|audio|resource(_link)?)$/.test(`${item.type}`);

function wrap(value: unknown): Json {
  if (value === undefined) return { content: [] };
  if (typeof value === "string") return textResult(value);
  // The blocks are checked because a document of the page's own may have a list called content too.
  if (isObject(value) && Array.isArray(value.content) && value.content.every(isContentBlock)) return { ...value };
  try {
    const json = JSON.stringify(value);
    if (!json) return notJson(typeof value);
    return { ...textResult(json), structuredContent: json[0] === "{" ? value : undefined };
  } catch (thrown) {
    return notJson(thrown);
  }
}
