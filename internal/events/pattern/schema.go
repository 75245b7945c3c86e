package pattern

import "github.com/mcpbridge/mcpbridge/internal/protocol/wire"

// Schema describes a document to a model. It has no references, unions or recursion, which some
// providers refuse, so it only says that an operand is an object; [Parse] checks the rest.
var Schema = objectOf("",
	text("name", "Letters, digits, dots, hyphens and underscores."),
	text("description", "What it is for."),
	text(opEvent, "Operator: one event of this type. arguments and where go beside it."),
	field("arguments", `{"type":"object","additionalProperties":true,`+
		`"description":"Of a step: arguments that fit its event type's inputSchema."}`),
	text("where", "Of a step: a CEL condition on event.data, event.name, event.timestamp and event.eventId, "+
		"and on earlier steps by their as. "+
		"Reading a field that is absent makes the step unknown, so guard an optional one: "+
		"has(event.data.code) && event.data.code != 0."),
	list(opAnyOf, "Operator: any one of the steps. within is optional.", "steps"),
	list(opAllOf, "Operator: all of the steps, in any order, within the span.", "steps", "within"),
	list(opSequence, "Operator: all of the steps, in order, within the span. Other events may lie between.", "steps", "within"),
	operator(opCount, "Operator: of holds this many times within the span.", []string{"of", "times", "within"},
		operand("of"), field("times", `{"type":"integer","minimum":2}`)),
	operator(opNotFollowedBy, "Operator: first happens, and then does not within the span after it.",
		[]string{"first", "then", "within"},
		operand("first"), operand("then")),
	operator(opNotNext, "Operator: first happens, and the next event is not the step then. The next is taken from sources, by default "+
		"the event types of first and then, and within 24h.", []string{"first", "then"},
		operand("first"), operand("then"), operands("sources")),
	operator(opNotPresent, "Operator: first happens, and before did not in the span before it.", []string{"first", "before", "within"},
		operand("first"), operand("before")),
	operator(opAbsence, "Operator: the step of does not happen for the span, counted from now or from when it last did.",
		[]string{"of", "within"},
		operand("of")),
	text("by", "A CEL key, such as event.data.service. Each key is matched on its own. A step's own by takes its place."),
	field("once", `{"type":"boolean","description":"End after the first match. By default it repeats."}`),
	text("expires", "A span from now, or an RFC 3339 time. By default it never does."),
	text("session", "Wake this session instead of yours."),
	text("lateness", "How long to wait for events that arrive out of order. The default is 5s."),
	text("clockError", "How far a host's clock may be from the bridge's. The default is 1s."),
	text("patience", "How long after a window to wait for a host that is away, before it is inconclusive. The default is 1h."),
).With("required", wire.Raw(`["name"]`)).Raw()

const operandSchema = `{"type":"object","additionalProperties":true,` +
	`"description":"A step, {event, arguments?, where?, as?, by?}, or an operator."}`

func field(key, schema string) wire.Member { return wire.Member{Key: key, Value: wire.Raw(schema)} }
func operand(key string) wire.Member       { return field(key, operandSchema) }
func operands(key string) wire.Member {
	return field(key, `{"type":"array","items":`+operandSchema+`}`)
}

func text(key, description string) wire.Member {
	return wire.Member{Key: key, Value: wire.Object{}.WithText("type", "string").WithText("description", description).Raw()}
}

func objectOf(description string, properties ...wire.Member) wire.Object {
	return wire.Object{}.WithText("type", "object").WithText("description", description).With("properties", wire.Object(properties).Raw())
}

func operator(key, description string, required []string, properties ...wire.Member) wire.Member {
	schema := objectOf(description, append(properties, text("within", ""))...)
	return wire.Member{Key: key, Value: schema.With("required", wire.Marshal(required)).Raw()}
}

func list(key, description string, required ...string) wire.Member {
	return operator(key, description, required, operands("steps"))
}
