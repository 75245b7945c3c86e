import type { Json } from "./protocol.js";
type Issue = {
    readonly message: string;
    readonly path?: readonly (PropertyKey | {
        readonly key: PropertyKey;
    })[];
};
type Outcome = {
    readonly value?: unknown;
    readonly issues?: readonly Issue[];
};
/** The part of https://standardschema.dev that is used here. */
interface StandardSchema<Output = unknown> {
    readonly "~standard": {
        readonly validate: (value: unknown) => Outcome | Promise<Outcome>;
        readonly types?: {
            readonly output: Output;
        };
        readonly jsonSchema?: Record<"input" | "output", (options: {
            target: "draft-2020-12";
        }) => Json>;
    };
}
export type Schema = StandardSchema | {
    readonly [keyword: string]: unknown;
};
/** The type of the arguments that a schema lets through. */
export type Infer<S> = Schema extends S ? Record<string, unknown> : S extends StandardSchema<infer Output> ? Output : Described<S & {
    type: "object";
}>;
type Described<S> = S extends {
    const: infer Value;
} ? Value : S extends {
    enum: readonly (infer Value)[];
} ? Value : S extends {
    anyOf: readonly (infer Choice)[];
} | {
    oneOf: readonly (infer Choice)[];
} ? Described<Choice> : S extends {
    type: infer Type;
} ? OfType<Type extends readonly (infer Each)[] ? Each : Type, S> : unknown;
type OfType<Type, S> = Type extends "array" ? (S extends {
    items: infer Item;
} ? Described<Item> : unknown)[] : Type extends "object" ? S extends {
    properties: infer Fields;
} ? Members<Fields, S extends {
    required: readonly (infer Name)[];
} ? Name : never> : Record<string, unknown> : Type extends keyof Scalars ? Scalars[Type] : unknown;
type Scalars = {
    string: string;
    number: number;
    integer: number;
    boolean: boolean;
    null: null;
};
type Members<Fields, Required> = {
    -readonly [Key in keyof Fields & Required]: Described<Fields[Key]>;
} & {
    -readonly [Key in Exclude<keyof Fields, Required>]?: Described<Fields[Key]>;
};
export declare function toJsonSchema(schema: Schema, side: "input" | "output"): Json;
/** Returns the value as the schema gives it out, or throws an error that tells a model what to put right. */
export declare function validate(schema: Schema, value: unknown, what: string): Promise<unknown>;
export {};
