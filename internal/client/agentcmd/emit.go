package agentcmd

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Emit sends events of one type. Each has an Idempotency-Key, so a retry never stores one twice.
type Emit struct {
	API  API
	Name string
	// Query addresses the events to one session, if it names one.
	Query url.Values
	// Key is the key of a single event, and the start of those of lines. If it is empty, keys are random.
	Key string
	// Patience is for how long one event is tried.
	Patience time.Duration
	// Sent gets the bridge's answer to each event.
	Sent func(receipt wire.Raw) error
}

// One sends an event with this data.
func (e *Emit) One(ctx context.Context, data []byte) error {
	client := e.API.client()
	defer client.CloseIdleConnections()
	return e.send(ctx, client, data, e.Key)
}

// Lines sends an event for each line that is not blank, in order, and stops at the first that fails.
func (e *Emit) Lines(ctx context.Context, input io.Reader) error {
	client := e.API.client()
	defer client.CloseIdleConnections()
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, wire.MaxEvent)
	for number := 1; ; number++ {
		more, err := scan(ctx, lines)
		if !more && err == nil {
			return nil
		}
		if err == nil {
			err = e.sendLine(ctx, client, lines.Bytes(), number)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
	}
}

// scan is [bufio.Scanner.Scan] that gives up when ctx ends. After an error, lines must not be used again.
func scan(ctx context.Context, lines *bufio.Scanner) (more bool, err error) {
	done := make(chan bool, 1)
	go func() { done <- lines.Scan() }() // a read of standard input cannot be interrupted
	select {
	case more = <-done:
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return false, fmt.Errorf("it is larger than the limit of %d KiB", wire.MaxEvent>>10-1)
	}
	return more, lines.Err()
}

func (e *Emit) sendLine(ctx context.Context, client *http.Client, line []byte, number int) error {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
	if len(line) == 0 {
		return nil
	}
	key := ""
	if e.Key != "" {
		key = e.Key + "." + strconv.Itoa(number)
	}
	return e.send(ctx, client, bytes.Clone(line), key)
}

func (e *Emit) send(ctx context.Context, client *http.Client, data []byte, key string) error {
	var object json.RawMessage
	if json.Unmarshal(data, &object) != nil || !wire.Raw(object).IsObject() {
		return errors.New(`an event must be a JSON object, such as {"id": 7}`)
	}
	if key == "" {
		key = rand.Text()
	}
	request := apiRequest{method: http.MethodPost, path: []string{"events", e.Name}, query: e.Query, body: data, key: key}
	deadline := time.Now().Add(e.Patience)
	var backoff syncx.Backoff
	for {
		receipt, err := e.API.do(ctx, client, request)
		if err == nil {
			return e.Sent(receipt)
		}
		if _, mayPass := errors.AsType[passing](err); !mayPass {
			return err
		}
		left := time.Until(deadline)
		if left > 0 && ctx.Err() == nil {
			e.API.Options.Log.Warn("the event will be sent again", "cause", err)
		}
		if left <= 0 || !syncx.Sleep(ctx, min(left, backoff.Next(0))) {
			return fmt.Errorf("%w; to be sure that the event is stored once, send it again with --idempotency-key %s", err, key)
		}
	}
}

// Receipt prints the bridge's answer to an event as a line of JSON, if JSON is asked for.
func (p Printer) Receipt(receipt wire.Raw) error {
	if !p.JSON {
		return nil
	}
	return p.print(string(receipt) + "\n")
}

// EventTypes prints the event types that senders have made.
func (p Printer) EventTypes(ctx context.Context, api API) error {
	list, err := api.get(ctx, "events")
	switch {
	case err != nil:
		return err
	case p.JSON:
		return p.printJSON(list)
	case len(list.Get("types").Items()) == 0:
		return p.print("No sender has made an event type.\n")
	}
	rows := []string{row("NAME", "USER", "SCHEMA", "DESCRIPTION")}
	for _, t := range list.Get("types").Items() {
		schema := "no"
		if t.Get("payloadSchema").Exists() {
			schema = "yes"
		}
		rows = append(rows, row(t.Get("name").Text(), cmp.Or(t.Get("user").Text(), "-"), schema, t.Get("description").Text()))
	}
	return p.table(rows)
}

// DeclareEventType makes an event type, or replaces its definition.
func (p Printer) DeclareEventType(ctx context.Context, api API, name string, definition wire.Raw) error {
	declared, err := api.once(ctx, apiRequest{method: http.MethodPut, path: []string{"events", name}, body: definition})
	return p.report(declared, name+" is declared", err)
}

// RemoveEventType removes an event type.
func (p Printer) RemoveEventType(ctx context.Context, api API, name string, query url.Values) error {
	removed, err := api.once(ctx, apiRequest{method: http.MethodDelete, path: []string{"events", name}, query: query})
	return p.report(removed, name+" is removed", err)
}

// report prints the answer to a request that has succeeded, or a line in its place.
func (p Printer) report(answer wire.Raw, line string, err error) error {
	switch {
	case err != nil:
		return err
	case p.JSON:
		return p.printJSON(answer)
	}
	return p.table([]string{row(line)})
}
