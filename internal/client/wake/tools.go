package wake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const (
	askTool    = "bridge_wake_me"
	listTool   = "bridge_list_wakes"
	cancelTool = "bridge_cancel_wake"

	// conversationArgument is in no schema. A hook adds it to each call, since the agent does not say who is calling.
	conversationArgument = "mcpbridge_conversation"

	// MaxNote is the size of the longest note.
	MaxNote = 500

	patternEvent = "bridge.pattern"
)

// Tools are the definitions of the tools that [Service.Call] runs.
var Tools = []wire.Raw{
	wire.Raw(`{"name":"` + askTool + `","description":"Be woken in this conversation by an event from bridge_list_events, ` +
		`then end your turn. For a pattern, pass the fields of the wait that bridge_create_pattern returned.",` +
		`"inputSchema":{"type":"object","required":["name"],"properties":{"name":{"type":"string"},` +
		`"arguments":{"type":"object","additionalProperties":true},"cursor":{"type":"string","description":"Default: from now"},` +
		`"repeat":{"type":"boolean","description":"Go on after the first wake"},` +
		`"note":{"type":"string","description":"Given back to you with the wake"}}},` +
		`"annotations":{"destructiveHint":false,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + listTool + `","description":"List what will wake this conversation.",` +
		`"inputSchema":{"type":"object","properties":{}},"annotations":{"readOnlyHint":true,"openWorldHint":false}}`),
	wire.Raw(`{"name":"` + cancelTool + `","description":"Cancel a request of bridge_wake_me.",` +
		`"inputSchema":{"type":"object","required":["id"],"properties":{"id":{"type":"string"}}},` +
		`"annotations":{"destructiveHint":false,"openWorldHint":false}}`),
}

// ToolNames are the names of the [Tools].
var ToolNames = []string{askTool, listTool, cancelTool}

// Call runs one of the [Tools], and returns its result as a JSON object. Its error is for the model to read.
func (s *Service) Call(ctx context.Context, caller Caller, tool string, arguments wire.Object) (wire.Raw, error) {
	id, err := conversationOf(caller, arguments)
	switch {
	case err != nil:
		return nil, err
	case tool == askTool:
		return s.ask(ctx, caller, id, arguments)
	case tool == cancelTool:
		return s.cancel(id, arguments.Get("id").Text())
	}
	return s.list(id), nil
}

// readWatch checks the arguments of bridge_wake_me, but for those that the bridge checks.
func readWatch(arguments wire.Object) (*watch, error) {
	for _, member := range arguments {
		if !slices.Contains([]string{"name", "arguments", "cursor", "repeat", "note", conversationArgument}, member.Key) {
			return nil, fmt.Errorf("there is no argument %s; there are name, arguments, cursor, repeat and note", wire.Quote(member.Key))
		}
	}
	repeat, note := arguments.Get("repeat"), arguments.Get("note")
	if repeat.Exists() && !repeat.IsBool() {
		return nil, errors.New("repeat must be true or false")
	}
	if note.Exists() && !note.IsString() || len(note.Text()) > MaxNote {
		return nil, fmt.Errorf("note must be a text of at most %d bytes", MaxNote)
	}
	w := &watch{Name: arguments.Get("name").Text(), Arguments: arguments.Get("arguments"), Repeat: repeat.IsTrue(), Note: note.Text()}
	if w.Name == "" {
		return nil, errors.New("name must be a type of event, as bridge_list_events gives it")
	}
	if !w.Arguments.Exists() {
		w.Arguments = wire.Empty
	}
	if w.Name == patternEvent && w.Arguments.IsObject() && !w.Arguments.Get("outcomes").Exists() {
		// An agent that sleeps until a match must not take "could not tell" for "all is well".
		w.Arguments = w.Arguments.Object().With("outcomes", wire.Raw(`["matched","inconclusive","budget_exceeded"]`)).Raw()
	}
	w.Arguments = w.Arguments.Clone()
	return w, nil
}

func (s *Service) ask(ctx context.Context, caller Caller, id string, arguments wire.Object) (wire.Raw, error) {
	w, err := readWatch(arguments)
	if err != nil {
		return nil, err
	}
	// The first read has the bridge check the request, and fixes the position before the agent goes on.
	cursor := arguments.Get("cursor")
	first, err := caller.Wait(ctx, w.request(cursor, 0))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c, err := s.openLocked(id, caller)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(c.watches, w.sameAs); i >= 0 {
		c.watches[i].Repeat, c.watches[i].Note = w.Repeat, w.Note
		return accepted(c.watches[i]), nil
	}
	if len(c.watches) >= MaxWatches {
		return nil, fmt.Errorf("this conversation has reached the limit of %d requests to be woken; cancel one first", MaxWatches)
	}
	c.lastID++
	w.ID, w.cursor = fmt.Sprint("w", c.lastID), cursor.Text()
	w.ctx, w.stop = context.WithCancel(c.ctx)
	c.watches = append(c.watches, w)
	c.recordLocked(w, first)
	s.work.Go(func() { c.follow(w, caller) })
	return accepted(w), nil
}

func accepted(w *watch) wire.Raw {
	const next = "You can end your turn. You will be woken here, as long as this agent keeps running."
	return wire.Object{}.WithText("id", w.ID).WithText("next", next).Raw()
}

func (s *Service) list(id string) wire.Raw {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.conversations[id]
	if c == nil {
		c = &conversation{service: s}
	}
	watches := make([]wire.Raw, len(c.watches))
	for i, w := range c.watches {
		watches[i] = wire.Marshal(w).Object().With("undelivered", wire.Int(int64(w.held.count()))).Raw()
	}
	result := wire.Object{}.With("wakes", wire.Array(watches)).With("maxWakesPerHour", wire.Int(int64(s.MaxWakes)))
	if pause := c.pauseLocked(); pause > 0 {
		result = result.WithText("pausedFor", pause.Round(time.Second).String())
	}
	if c.problem != nil {
		result = result.WithText("problem", "the last wake was not delivered, and is being tried again: "+c.problem.Error())
	}
	return result.Raw()
}

func (s *Service) cancel(id, watchID string) (wire.Raw, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.conversations[id]; c != nil {
		if i := slices.IndexFunc(c.watches, func(w *watch) bool { return w.ID == watchID }); i >= 0 {
			c.removeLocked(c.watches[i])
			return wire.Object{}.WithText("cancelled", watchID).Raw(), nil
		}
	}
	return nil, fmt.Errorf("this conversation has no request %s; %s lists those that it has", wire.Quote(watchID), listTool)
}
