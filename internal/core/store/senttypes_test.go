package store

import (
	"testing"
	"time"
)

var fixtureSentType = SentType{
	User: "ada", Name: "ci.deploy.started", Created: fromMillis(1_700_000_000_000), Start: 3,
	Definition: `{"description":"A deploy has started.","payloadSchema":{"required":["id"]}}`,
}

func addFixtureSentType(t *testing.T, s *Store) {
	equal(t, s.PutSentType(fixtureSentType), nil)
	equal(t, must(s.MarkAccepting(must(s.AcceptingUntil()), fixtureSentType.Created)), true)
}

func checkFixtureSentType(t *testing.T, s *Store, version int) {
	var want []SentType
	var until time.Time
	if version >= 6 {
		want, until = []SentType{fixtureSentType}, fixtureSentType.Created
	}
	equal(t, must(s.SentTypes()), want)
	equal(t, must(s.AcceptingUntil()), until)
}

func init() {
	suite["sent types are each tenant's and user's own"] = sentTypesAreKeptApart
	suite["a proof cannot pass a retraction unseen"] = proofCannotPassARetraction
}

func proofCannotPassARetraction(t *testing.T, reopen func() *DB) {
	db := reopen()
	s, other := db.Tenant("default"), db.Tenant("acme")
	equal(t, s.PutSentType(fixtureSentType), nil)
	equal(t, other.RetractAccepting(fromMillis(100)), nil)
	equal(t, must(other.AcceptingUntil()), time.Time{})
	for _, step := range []struct{ since, left int64 }{{100, 100}, {150, 99}, {50, 50}} {
		previous := must(s.AcceptingUntil())
		equal(t, s.RetractAccepting(fromMillis(step.since)), nil)
		equal(t, must(s.MarkAccepting(previous, fromMillis(200))), false)
		equal(t, must(s.AcceptingUntil()), fromMillis(step.left))
	}
	equal(t, must(s.MarkAccepting(fromMillis(50), fromMillis(200))), true)
	equal(t, must(s.AcceptingUntil()), fromMillis(200))
}

func sentTypesAreKeptApart(t *testing.T, reopen func() *DB) {
	db := reopen()
	s, other := db.Tenant("default"), db.Tenant("acme")
	earlier := fixtureSentType
	earlier.Definition = "{}"
	equal(t, s.PutSentType(earlier), nil)
	equal(t, must(s.MarkAccepting(time.Time{}, fromMillis(1))), true)
	addFixtureSentType(t, s)
	equal(t, s.DeleteSentType("", earlier.Name), nil)
	equal(t, other.DeleteSentType("ada", earlier.Name), nil)
	checkFixtureSentType(t, other, 0)
	checkFixtureSentType(t, s, 6)
	equal(t, s.DeleteSentType("ada", earlier.Name), nil)
	equal(t, must(s.SentTypes()), nil)

	source := must(s.Activate(Key{Host: "ci", Name: "done"})).ID
	must(s.Append(source, Progress{}, []Entry{{EventID: "k", Body: []byte(`{}`)}}))
	equal(t, must(s.Event(source, "k")).Position, 1)
	equal(t, must(s.Event(source, "other")), nil)
}
