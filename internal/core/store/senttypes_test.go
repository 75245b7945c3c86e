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
	equal(t, s.MarkAccepting(fixtureSentType.Created), nil)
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

func init() { suite["sent types are each tenant's and user's own"] = sentTypesAreKeptApart }

func sentTypesAreKeptApart(t *testing.T, reopen func() *DB) {
	db := reopen()
	s, other := db.Tenant("default"), db.Tenant("acme")
	earlier := fixtureSentType
	earlier.Definition = "{}"
	equal(t, s.PutSentType(earlier), nil)
	equal(t, s.MarkAccepting(fromMillis(1)), nil)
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
