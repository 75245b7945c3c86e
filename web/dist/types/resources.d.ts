interface Described {
    name: string;
    title?: string;
    description?: string;
    /** The default is a Blob's own type, or application/json for a value that is sent as JSON. */
    mimeType?: string;
    annotations?: Record<string, unknown>;
    _meta?: Record<string, unknown>;
}
/** Describes a resource. */
export interface Resource extends Described {
    uri: string;
}
/** Describes a family of resources. */
export interface ResourceTemplate<Template extends string = string> extends Described {
    /** Such as `notes://{id}`. `{id}` stands for one segment of a path, and `{+path}` for any text. */
    uriTemplate: Template;
}
/** The type of the values that a template's variables take. */
export type Variables<Template extends string> = string extends Template ? Record<string, string> : Template extends `${string}{${infer Name}}${infer Rest}` ? Record<Name extends `+${infer Plain}` ? Plain : Name, string> & Variables<Rest> : Record<never, string>;
/** Controls a resource that has been added. */
export interface ResourceHandle {
    /** Tells subscribers to read the resource again. For a template, give the URI that has changed. */
    updated(uri?: string): void;
    remove(): void;
}
export {};
