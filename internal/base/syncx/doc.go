// Package syncx holds the small concurrency tools that the rest of the code shares. It knows
// nothing of MCP.
//
// [Sleep] and [Every] wait until a context ends. [Backoff] spaces out retries. [Queue] is a queue
// that is bounded by bytes and never blocks its producer. [Refresher] keeps a copy of something
// current, at a rate that its callers cannot raise.
package syncx
