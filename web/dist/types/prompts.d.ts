/** Describes a prompt, which an agent offers to its user as a command. */
export interface Prompt {
    name: string;
    title?: string;
    description?: string;
    arguments?: readonly {
        name: string;
        title?: string;
        description?: string;
        required?: boolean;
    }[];
    _meta?: Record<string, unknown>;
}
type ArgumentOf<P extends Prompt> = NonNullable<P["arguments"]>[number];
/** The type of the arguments that a prompt's handler gets. */
export type PromptArguments<P extends Prompt> = Record<string, string | undefined> & {
    [Argument in ArgumentOf<P> as Argument extends {
        required: true;
    } ? Argument["name"] : never]: string;
};
export {};
