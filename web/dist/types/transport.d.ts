import { Connection } from "./connection.js";
import type { Options } from "./options.js";
/**
 * A `Transport` for the official TypeScript SDK: `await server.connect(new BridgeTransport({ name }))`.
 * It reconnects by itself. The server sees one connection, on which a dropped socket cancels the calls.
 */
export declare class BridgeTransport extends Connection {
    #private;
    onmessage?: (message: any) => void;
    onerror?: (error: Error) => void;
    onclose?: () => void;
    constructor(options: Options);
    /** Starts to dial, and does not wait for the bridge. The SDK calls it. */
    start(): Promise<void>;
    send(message: object, options?: {
        relatedRequestId?: string | number;
    }): Promise<void>;
}
