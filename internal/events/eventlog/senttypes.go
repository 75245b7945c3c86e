package eventlog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/schema"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Limits on the types that senders make.
const (
	MaxSentTypes = 1000 // of a tenant
	// MaxTypesPerSender counts the shared types under one name, or all the types of one user.
	MaxTypesPerSender = 100
	MaxDescription    = 4 << 10 // in bytes of JSON
)

// TypeName names a sent type.
type TypeName struct {
	User string `json:"user,omitempty"` // the only one who sees it, or empty if it is shared
	Name string `json:"name"`           // as on the shared endpoint
}

var sentEventName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$`)

// Check says what is wrong with the name, if anything.
func (n TypeName) Check() error {
	sender, event, _ := catalog.SplitEventName(n.Name)
	if ident.CheckName(sender) != nil || !sentEventName.MatchString(event) {
		return wire.Errorf(wire.CodeInvalidParams, wire.ReasonBadEventType, "%s is not a name such as ci.deploy.started: "+
			"1 to %d characters of a-z, 0-9 and -, then a dot, then 1 to 128 letters, digits, dots, - and _", wire.Quote(n.Name), ident.MaxName)
	}
	return nil
}

// Sender is the part of the name that stands where a host's name would.
func (n TypeName) Sender() string {
	sender, _, _ := catalog.SplitEventName(n.Name)
	return sender
}

// key returns the key of the type's source. It has no arguments, which the key of a host's source always has.
func (n TypeName) key() store.Key {
	sender, event, _ := catalog.SplitEventName(n.Name)
	return store.Key{Host: sender, Name: event, Session: ident.SessionKey(n.User, "")}
}

// isSent reports whether a key is that of a sent type's source.
func isSent(key store.Key) bool { return key.Arguments == "" }

// senderName is a name under which events are sent, by one user or for everyone.
type senderName struct{ user, name string }

// SentType describes a type that senders post.
type SentType struct {
	TypeName
	Description   string    `json:"description,omitempty"`
	PayloadSchema wire.Raw  `json:"payloadSchema,omitzero"`
	Created       time.Time `json:"created"`
}

// DescribeSentType reads a stored type.
func DescribeSentType(stored store.SentType) SentType {
	definition := wire.Raw(stored.Definition)
	return SentType{TypeName{stored.User, stored.Name}, definition.Get("description").Text(), definition.Get("payloadSchema"), stored.Created}
}

var anyObject = wire.Raw(`{"type":"object"}`)

// Entry returns the type as events/list gives it, less its modes of delivery.
func (t SentType) Entry() wire.Object {
	payload := t.PayloadSchema
	if !payload.Exists() {
		payload = anyObject
	}
	return wire.Object{}.WithText("name", t.Name).WithText("description", t.Description).
		With("inputSchema", wire.Raw(`{"type":"object","description":"Only the events whose data has these values."}`)).
		With("payloadSchema", payload)
}

// sentType is a type in use. A declaration replaces it, so its plain fields never change.
type sentType struct {
	store.SentType
	entry       *catalog.Entry
	source      *source
	rate        *rate.Limiter
	interrupted atomic.Bool // since the last proof, an event was or would have been turned away
}

// compile checks a definition, and returns a type that has no source yet.
func compile(stored store.SentType) (*sentType, error) {
	bad := func(problem string) error {
		return wire.Errorf(wire.CodeInvalidParams, wire.ReasonBadEventType, "%s", problem)
	}
	definition := wire.Raw(stored.Definition).Object()
	if unknown := definition.Without("description", "payloadSchema"); len(unknown) > 0 {
		return nil, bad("a type has only a description and a payloadSchema, and no " + wire.Quote(unknown[0].Key))
	}
	if text := definition.Get("description"); text.Exists() && (!text.IsString() || len(text) > MaxDescription) {
		return nil, bad(fmt.Sprintf("the description must be a string of at most %d KiB", MaxDescription>>10))
	}
	payload, err := schema.Compile(definition.Get("payloadSchema"))
	if err != nil {
		return nil, bad("payloadSchema: " + err.Error())
	}
	entry := &catalog.Entry{Event: &catalog.EventType{Payload: payload.Check}}
	return &sentType{SentType: stored, entry: entry, rate: rate.NewLimiter(SendRate, SendRate)}, nil
}

func newInbox(h *Hub) *Inbox {
	return &Inbox{hub: h, asked: make(chan struct{}, 1), byName: map[senderName]map[string]*sentType{}}
}

// resume takes up the stored types. Nothing accepted their events since the last stored proof, so each gets a gap.
func (in *Inbox) resume() error {
	h := in.hub
	types, err := h.store.SentTypes()
	if err != nil {
		return err
	}
	proven, err := h.store.AcceptingUntil()
	if err != nil {
		return err
	}
	for _, stored := range types {
		t, err := compile(stored)
		if err != nil {
			h.log.Error("a stored event type cannot be read; declare it again", "name", stored.Name, "error", err)
			continue
		}
		t.source, err = h.acquire(h.ctx, t.typeName().key(), false)
		if err != nil {
			return err
		}
		t.source.prove(proven)
		t.interrupted.Store(true)
		in.list(t)
	}
	if len(in.all()) == 0 { // otherwise the stored proof counts as retracted, as it may have been since the last inbox looked
		in.proven = proven
	}
	in.prove()
	h.spawn(in.keepProving)
	return nil
}

func (t *sentType) typeName() TypeName { return TypeName{t.User, t.Name} }

func (in *Inbox) find(name TypeName) *sentType {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.byName[senderName{name.User, name.Sender()}][name.Name]
}

// findFor returns the type that a session reads under a name: its user's own, or else the shared one.
func (in *Inbox) findFor(session, sender, event string) *sentType {
	name := catalog.EventName(sender, event)
	return cmp.Or(in.find(TypeName{ident.UserOf(session), name}), in.find(TypeName{Name: name}))
}

// hasName reports whether, for a user, a name is a sender's. No host's events are then read under it.
func (in *Inbox) hasName(user, name string) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.byName[senderName{user, name}] != nil || in.byName[senderName{"", name}] != nil
}

func (in *Inbox) all() (types []*sentType) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, ofSender := range in.byName {
		types = slices.AppendSeq(types, maps.Values(ofSender))
	}
	return types
}

// Types describes all types.
func (in *Inbox) Types() (types []SentType) {
	for _, t := range in.all() {
		types = append(types, DescribeSentType(t.SentType))
	}
	return types
}

// list puts a type into use.
func (in *Inbox) list(t *sentType) {
	sender := senderName{t.User, t.typeName().Sender()}
	t.source.report(nil, false)
	in.mu.Lock()
	if in.byName[sender] == nil {
		in.byName[sender] = map[string]*sentType{}
	}
	in.byName[sender][t.Name] = t
	in.mu.Unlock()
	in.hub.table.SentTypesChanged(sender.name, sender.user)
}

// Declaration gives a type its definition, which is an object with a description and a payloadSchema, both optional.
type Declaration struct {
	Type       TypeName `json:"Type"`
	Definition wire.Raw `json:"Definition"`
}

// Declare makes a type, or replaces its definition. Its subscriptions go on.
func (in *Inbox) Declare(ctx context.Context, d Declaration) (*SentType, error) {
	if err := in.hub.enter(); err != nil {
		return nil, err
	}
	defer in.hub.users.Done()
	in.gate.Lock()
	defer in.gate.Unlock()
	t, err := in.find(d.Type), error(nil)
	if t == nil {
		t, err = in.makeLocked(ctx, d.Type, d.Definition)
	} else {
		t, err = in.redefineLocked(t, d.Definition)
	}
	if err != nil {
		return nil, err
	}
	return new(DescribeSentType(t.SentType)), nil
}

// redefineLocked replaces a type's definition. Inbox.gate is held for writing.
func (in *Inbox) redefineLocked(old *sentType, definition wire.Raw) (*sentType, error) {
	stored := old.SentType
	stored.Definition = string(definition)
	t, err := compile(stored)
	if err != nil {
		return nil, err
	}
	if err := in.hub.store.PutSentType(stored); err != nil {
		return nil, in.hub.storageError(err)
	}
	t.source, t.rate = old.source, old.rate
	t.interrupted.Store(old.interrupted.Load())
	in.list(t)
	return t, nil
}

// makeLocked makes a type, whose log begins with a gap for the time before. Inbox.gate is held for writing.
func (in *Inbox) makeLocked(ctx context.Context, name TypeName, definition wire.Raw) (*sentType, error) {
	h := in.hub
	t, err := compile(store.SentType{User: name.User, Name: name.Name, Definition: string(definition), Created: nowInMillis()})
	if err := cmp.Or(err, in.checkFree(name), in.checkRoom(name)); err != nil {
		return nil, err
	}
	t.source, err = h.acquire(ctx, name.key(), true)
	if err != nil {
		return nil, err
	}
	t.Start = t.source.state().head
	if err := t.source.commitGap(GapNotSubscribed, t.source.state().covered, t.Created); err != nil {
		h.release(t.source)
		return nil, err
	}
	if err := h.store.PutSentType(t.SentType); err != nil {
		h.release(t.source)
		return nil, h.storageError(err)
	}
	in.list(t)
	syncx.Wake(in.asked) // the prover may have had nothing to do until now
	return t, nil
}

// checkFree refuses a new type under a name that is a host's, or a user's own type under a shared sender's name.
func (in *Inbox) checkFree(name TypeName) error {
	sender := name.Sender()
	refusal := func(whose string) error {
		return wire.Errorf(wire.CodeForbidden, wire.ReasonNameOwned, "the name %s is %s; send under another", wire.Quote(sender), whose)
	}
	switch {
	case name.User != "" && in.hasName("", sender):
		return refusal("that of a shared sender")
	case in.hasName(name.User, sender):
		return nil
	case in.hub.table.HasHost(sender, name.User) || in.hub.followsHost(sender, name.User):
		return refusal("that of a host")
	}
	return nil
}

// followsHost reports whether a host of a name, though it may be away, has served a subscription that still runs.
// With a user, other users' subscriptions do not count.
func (h *Hub) followsHost(name, user string) bool {
	h.mu.Lock()
	sources := slices.Collect(maps.Values(h.byID))
	h.mu.Unlock()
	return slices.ContainsFunc(sources, func(s *source) bool {
		concerns := user == "" || s.key.Session == "" || ident.UserOf(s.key.Session) == user
		return s.key.Host == name && !isSent(s.key) && concerns && !s.state().covered.IsZero()
	})
}

func (in *Inbox) checkRoom(name TypeName) error {
	types := in.all()
	if len(types) >= MaxSentTypes {
		return wire.Exhausted("sent event types", MaxSentTypes)
	}
	ofSender := slices.DeleteFunc(types, func(t *sentType) bool {
		return t.User != name.User || t.User == "" && !strings.HasPrefix(t.Name, name.Sender()+".")
	})
	if len(ofSender) >= MaxTypesPerSender {
		return wire.Exhausted("event types of one sender", MaxTypesPerSender)
	}
	return nil
}

// Remove deletes a type. Its subscribers get the rest of its log, and are then ended.
func (in *Inbox) Remove(name TypeName) error {
	h := in.hub
	if err := h.enter(); err != nil {
		return err
	}
	defer h.users.Done()
	in.gate.Lock()
	defer in.gate.Unlock()
	t := in.find(name)
	if t == nil {
		return wire.UnknownEvent(name.Name, "no sender has made it")
	}
	if err := h.store.DeleteSentType(name.User, name.Name); err != nil {
		return h.storageError(err)
	}
	sender := senderName{name.User, name.Sender()}
	in.mu.Lock()
	delete(in.byName[sender], name.Name)
	if len(in.byName[sender]) == 0 {
		delete(in.byName, sender)
	}
	in.mu.Unlock()
	t.source.report(errRemoved(name.key()), true)
	h.release(t.source)
	h.table.SentTypesChanged(sender.name, sender.user)
	return nil
}

// errRemoved is the problem of a sent type's source while there is no such type.
func errRemoved(key store.Key) *wire.Error {
	return wire.UnknownEvent(catalog.EventName(key.Host, key.Name), "it was removed")
}

// wanted reports whether an entry passes a subscription's arguments. A host applies those before it sends an event, so only
// the events of sent types are filtered here.
func wanted(key store.Key, arguments wire.Raw, e store.Entry) bool {
	return !isSent(key) || !e.IsEvent() || wire.Raw(e.Body).Get("data").HasFields(arguments.Object())
}
