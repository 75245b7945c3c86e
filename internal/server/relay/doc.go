// Package relay is the MCP server that agents talk to, on any transport and in any revision. It
// finds the host for each request, and translates where the agent's side and the host's differ.
//
// To follow a request, read exchange.go and then call.go. [Relay.Begin] parses and admits the
// request, and [Exchange.Serve] answers it. A request for a host goes through the stages of
// Exchange.call: authorize, route, translate, forward, and translate back.
//
// The words used here:
//   - A [View] is what an agent asked to see, and what its credential allows.
//   - The shared endpoint is /mcp, where each name begins with that of its host.
//   - An agent or a host is stateful if its revision has sessions (up to 2025-11-25), else stateless.
//   - A round is one request and answer of a call in which the host asks for input (rounds.go).
//   - The bridge's own tools are those named bridge_*, which it answers itself (own.go).
package relay
