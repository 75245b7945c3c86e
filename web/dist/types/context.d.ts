/** What a handler knows of its call. All that it sends through this reaches the agent that called. */
export interface Context {
    /** The agent's conversation. If the agent names none, the bridge derives one. */
    session: string;
    /** The agent's workspace, if it has one. */
    location?: string;
    /** Names the credential that the agent used. */
    principal: string;
    /** Whom that credential belongs to, if anyone. */
    user?: string;
    /** What the agent calls itself. Nothing checks this. */
    agent?: string;
    /** Aborted when the agent cancels, the call times out or the socket drops. */
    signal: AbortSignal;
    /** Reports progress, which also restarts the call's timeout. */
    progress(progress: number, total?: number, message?: string): void;
    log(level: "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency", data: unknown): void;
    /** Asks the agent's user, with the params of `elicitation/create`. */
    elicit(params: {
        message: string;
        [key: string]: unknown;
    }): Promise<{
        action: "accept" | "decline" | "cancel";
        content?: Record<string, unknown>;
    }>;
    /** Asks the agent's model, with the params of `sampling/createMessage`. */
    sample(params: {
        messages: readonly unknown[];
        maxTokens: number;
        [key: string]: unknown;
    }): Promise<{
        role: string;
        model: string;
        content: {
            type: string;
            text?: string;
            [key: string]: unknown;
        };
    }>;
}
