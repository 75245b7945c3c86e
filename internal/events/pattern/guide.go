package pattern

// Guide teaches a model to write a document. It is too long to stand in a tool's definition, so a
// model gets it when it asks, and with the error for a bad document. Each line that begins with a
// brace is a whole document, and a test parses it.
const Guide = `A pattern is a JSON object with a name (letters, digits, dots, hyphens, underscores) and exactly one operator.
Spans are written like "30s", "5m", "1h30m" or "2d". Event types come from bridge_list_events.

An operand is a step or another operator, such as {"sequence":{...}}. A step is {event, arguments?, where?, as?, by?}:
- event: an event type. arguments must fit its inputSchema.
- where: a CEL condition on event.data, event.name, event.timestamp and event.eventId, and on earlier steps by their as.
  Reading an absent field makes the step unknown, so guard an optional one: has(event.data.code) && event.data.code != 0.
- as: the name under which later steps see this event.
- by: this step's key, in the place of the pattern's.

Operators:
- event: one event. The fields of a step stand beside it.
- anyOf {steps, within?}: any one of the steps.
- allOf {steps, within}: all of the steps, in any order.
- sequence {steps, within}: all of the steps, in order. Other events may lie between.
- count {of, times, within}: of holds that many times, at least 2.
- notFollowedBy {first, then, within}: first happens, and then does not in the span after it.
- notPresent {first, before, within}: first happens, and before did not in the span before it.
- notNext {first, then, sources?, within?}: first happens, and the next event is not the step then.
  The next is taken from the steps in sources, by default the event types of first and then, and within 24h.
- absence {of, within}: the step of does not happen for the span, counted from now or from when it last did.

Optional settings, beside the operator:
- description: what it is for.
- by: a CEL key, such as event.data.service. Each key is matched on its own.
- once: true to end after the first match. By default it repeats.
- expires: a span from now, or an RFC 3339 time. By default it never does.
- session: wake this session instead of yours.
- lateness: how long to wait for events that arrive out of order (5s).
- clockError: how far a host's clock may be from the bridge's (1s).
- patience: how long after a window to wait for a host that is away, before the outcome is inconclusive (1h).

Examples:
{"name":"failed","event":"term.exited","where":"event.data.code != 0","once":true}
{"name":"flaky","by":"event.data.test","count":{"of":{"event":"ci.failed"},"times":3,"within":"1h"}}
{"name":"shipped","sequence":{"steps":[{"event":"ci.built"},{"event":"ci.deployed"}],"within":"30m"}}
{"name":"unhealthy","notFollowedBy":{"first":{"event":"ci.deployed"},"then":{"event":"probe.ok"},"within":"5m"}}
{"name":"silent","absence":{"of":{"event":"probe.ok"},"within":"10m"}}`
