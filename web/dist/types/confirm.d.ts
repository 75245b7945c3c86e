/** A call that waits for the user's consent. */
export interface ConfirmRequest<Args = Record<string, unknown>> {
    name: string;
    /** The tool's title, if it has one. */
    title?: string;
    arguments: Args;
    session: string;
    /** Names the credential that the agent used. */
    principal?: string;
    /** What the agent calls itself. Nothing checks this. */
    agent?: string;
    /** Aborted if the agent gives up first, or the tool is removed or replaced. */
    signal: AbortSignal;
}
/** `true` asks in a dialog. A function asks in its own way, and must return `true` for the tool to run. */
export type Confirm<Args = Record<string, unknown>> = boolean | ((request: ConfirmRequest<Args>) => boolean | Promise<boolean>);
/** Asks the page's user, in a dialog, whether a tool may run. It is what `confirm: true` does. */
export declare function askUser(request: ConfirmRequest): Promise<boolean>;
