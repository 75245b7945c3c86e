import type { Confirm } from "./confirm.js";
import type { Host } from "./host.js";
/**
 * Publishes the tools that the page registers on `document.modelContext`, and follows their changes.
 * It returns what withdraws them.
 */
export declare function publishWebMCP(host: Host, { confirm }?: {
    confirm?: Confirm;
}): () => void;
