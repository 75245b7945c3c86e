package pattern

import "testing"

const aThenNoB = `"notFollowedBy":{"first":"A","then":"B","within":"60s"}`

// The store decides what is left of cases 7, 14 and 16: tenants, revisions and two nodes.
func TestWorkedCases(t *testing.T) {
	const matched, inconclusive, pending = "matched A0", "inconclusive A0 B:truncated", "pending A0 B:not_covered"
	away := func(s *story) *story { return s.heartbeat(20).clock(100).gives() }
	for name, play := range map[string]func(*story){
		"1 a heartbeat after the window": func(s *story) { s.heartbeat(60).gives().heartbeat(61).gives(matched) },
		"2 B":                            func(s *story) { s.event("B", 30).waits().heartbeat(61) },
		"3 a gap":                        func(s *story) { s.gap("B", 20, 40).gives().heartbeat(61).gives(inconclusive) },
		"4 a gap and B":                  func(s *story) { s.gap("B", 20, 40).event("B", 50).heartbeat(61) },
		"5 a gap before":                 func(s *story) { s.gap("B", -30, -10).heartbeat(61).gives(matched) },
		"6 a gap after":                  func(s *story) { s.heartbeat(61).gives(matched).gap("B", 61, 90).heartbeat(91) },
		"7 a gap elsewhere":              func(s *story) { s.gap("A", 20, 40).heartbeat(61).gives(matched) },
		"8 the host leaves":              func(s *story) { away(s).waits(pending).event("B", 21) },
		"9 it replays B":                 func(s *story) { away(s).event("B", 30).heartbeat(101) },
		"10 it replays nothing":          func(s *story) { away(s).heartbeat(101).gives(matched) },
		"11 it cannot replay":            func(s *story) { away(s).gap("B", 20, 100).heartbeat(101).gives(inconclusive) },
		"12 a restart": func(s *story) {
			s.gap("B", 20, 40).restart(45).heartbeat(61).gives(inconclusive).restart(70).heartbeat(80)
		},
		"13 a repair": func(s *story) {
			s.gap("B", 20, 40).heartbeat(61).gives(inconclusive).heartbeat(5000).restart(6000).repair("B", 20).gives(matched).repair("B", 20)
		},
		"14 a second gap": func(s *story) {
			s.gap("B", 20, 40).gap("B", 45, 50).heartbeat(61).gives(inconclusive+" B:truncated").repair("B", 20)
		},
		"16 A twice": func(s *story) { s.event("A", 0).heartbeat(61, "B").gives(matched).event("A", 0) },
	} {
		t.Run(name, func(t *testing.T) {
			s := tell(t, aThenNoB).event("A", 0)
			play(s)
			s.gives().waits().heartbeat(1e6).gives()
		})
	}
	t.Run("15 another branch", func(t *testing.T) {
		tell(t, `"anyOf":[{`+aThenNoB+`},"C"]`).event("A", 0).gap("B", 20, 40).event("C", 45).gives("matched C45").heartbeat(61).gives().waits()
	})
}

func TestAnOutcomeCarriesItsEvidence(t *testing.T) {
	s := tell(t, `"by":"event.data.app","notFollowedBy":{"first":{"event":"A","as":"deploy"},"then":"B","within":"60s"}`)
	s.event("A", 0, `{"app":"shop","n":9007199254740993}`).gap("B", 20, 40).heartbeat(61).repair("B", 20)
	want := Outcome{
		ID: s.seen[0].Attempt + "-inconclusive", Attempt: s.seen[0].Attempt, Pattern: "p", Outcome: Inconclusive,
		Key: []byte(`"shop"`), Start: at(0), End: at(60),
		Events:  []Evidence{{"deploy", 0, "A", "A0", at(0), []byte(`{"app":"shop","n":9007199254740993}`)}},
		Windows: []Window{{1, "B", at(0), at(60)}},
		Doubts:  []Doubt{{Window: Window{1, "B", at(20), at(40)}, Cause: "truncated", Gap: "g20"}},
	}
	equal(t, s.seen[0], want)
	want.ID, want.Outcome, want.Doubts = want.Attempt+"-matched", Matched, nil
	equal(t, s.seen[1], want)
}
