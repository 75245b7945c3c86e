package pattern

import (
	"fmt"
	"strings"
	"testing"
)

func TestOperators(t *testing.T) {
	tell(t, `"event":"A","where":"event.data.n > 1.5"`).event("A", 0, `{"n":1}`).event("A", 1, `{"n":2}`).gives("matched A1")
	tell(t, `"sequence":["A","B"],"within":"10s"`).event("B", 0).event("A", 1).event("A", 2).event("B", 12).gives("matched A2 B12")
	tell(t, `"allOf":{"steps":["A","B"],"within":"10s"}`).event("B", 0).gives().event("A", 10).gives("matched B0 A10")
	tell(t, `"notPresent":{"first":"A","before":"B","within":"10s"}`).event("B", 0).event("A", 9).event("A", 11).gives().
		heartbeat(12).gives("matched A11")
	tell(t, `"notNext":{"first":"A","then":"B","sources":["B","C"]}`).event("A", 0).event("B", 1).event("C", 2).
		event("A", 3).event("C", 4).event("B", 5).heartbeat(6).gives("matched A3 C4").waits()
	tell(t, `"notNext":{"first":"A","then":"B"}`).event("A", 0).event("A", 1).event("B", 2).heartbeat(3).gives("matched A0 A1")
	tell(t, `"absence":{"of":"B","within":"10s"}`).heartbeat(-89).gives("matched").event("B", 0).event("B", 9).
		heartbeat(19).gives().heartbeat(20).gives("matched B9").heartbeat(100).gives()
	tell(t, `"sequence":["A",{"absence":{"of":"A","within":"10s"}}],"within":"10s"`).event("A", 0).heartbeat(11).gives("matched A0")
}

func TestWhatAConditionSees(t *testing.T) {
	const data = `{"s":"x","s":"\u00e9", "\u006e":9007199254740993,"f":0.5,"z":null,"o":{"l":[1,{"b":true}]}}`
	for _, where := range []string{
		"event.data.s == 'é' && event.data.n == 9007199254740993 && event.data.n != 9007199254740992",
		"event.data.f < 1 && event.data.z == null && has(event.data.z) && !has(event.data.y) && 'f' in event.data",
		"event.data.o == {'l': [1, {'b': true}]} && {'l': [1, {'b': true}]} == event.data.o && event.data.o.l[1].b",
		"size(event.data) == 5 && event.data.all(k, event.data[k] != 7) && type(event.data) == map && size(event) == 4",
		"event.name == 'A' && event.eventId == 'A0' && event.timestamp == timestamp('2030-01-01T00:00:00Z')",
		"(event.data.s + '/b').split('/')[1] == 'b' && string(event.data.f).replace('.', ',') == '0,5' && [event.name].join('') in ['A']",
		"event.data.o.l.exists(x, event.data.o.l.exists(y, x == y)) && '%s'.format([event.name]).trim().substring(0, 1) == 'A'",
		"event.data.?y.orValue(3) == 3 && event.data.s.upperAscii().matches('^.$')",
	} {
		tell(t, `"event":"A","where":"`+where+`"`).event("A", 0, data).gives("matched A0")
	}
}

func TestANameThatEveryBranchBindsIsThatOfTheBranchThatMatched(t *testing.T) {
	tell(
		t,
		`"sequence":[{"anyOf":[{"event":"A","as":"x"},{"event":"B","as":"x"}]},{"event":"C","where":"event.data.n == x.data.n"}],"within":"10s"`,
	).
		event("A", 0, `{"n":1}`).
		event("B", 1, `{"n":2}`).
		event("C", 2, `{"n":2}`).
		gives("matched B1 C2").
		event("C", 3, `{"n":1}`).
		gives("matched A0 C3")
}

func TestLateEventsWhoseSpansOverlapLeaveAllOfThemInDoubt(t *testing.T) {
	s := tell(t, aThenNoB).heartbeat(10).event("B", 0).event("A", 20).heartbeat(30)
	s.event("B", 5).heartbeat(90).gives("inconclusive A20 B:late_event").event("A", 100).heartbeat(161).gives("matched A100")
}

func TestCountUsesUpItsEvents(t *testing.T) {
	s := tell(t, `"count":{"of":"A","times":3,"within":"10s"}`)
	for _, second := range []float64{0, 11, 12, 13, 14, 15, 16, 17} {
		s.event("A", second)
	}
	s.gives("matched A11 A12 A13", "matched A14 A15 A16").waits("pending A17 A:not_covered")
}

func TestUnknownCombinesByThreeValuedLogic(t *testing.T) {
	const all = `"allOf":[{` + aThenNoB + `},"C"],"within":"60s"`
	tell(t, all).event("A", 0).gap("B", 20, 40).heartbeat(61).gives().waits()
	tell(t, all).event("A", 0).event("C", 10).gap("B", 20, 40).heartbeat(200).gives("inconclusive A0 C10 B:truncated")
	tell(t, `"sequence":["A","B"],"within":"60s"`).event("A", 0).gap("B", 20, 40).heartbeat(61).gives("inconclusive A0 B:truncated").
		repair("B", 20, 30).gives("matched A0 B30")
}

func TestARepairCanRefuteOrOpen(t *testing.T) {
	tell(t, aThenNoB).event("A", 0).gap("B", 20, 40).heartbeat(61).gives("inconclusive A0 B:truncated").repair("B", 20, 30).gives()
	tell(t, aThenNoB).gap("A", 0, 40).event("B", 65).heartbeat(5000).repair("A", 0, 1, 10).gives("matched A1")
	tell(t, aThenNoB).gap("A", 0, 40).event("B", 65).heartbeat(2e5).repair("A", 0, 10).gives("inconclusive A10 B:forgotten")
}

func TestKeysAreIndependent(t *testing.T) {
	tell(t, `"notFollowedBy":{"first":{"event":"A","by":"event.data.a"},"then":{"event":"B","by":"event.data.b"},"within":"60s"}`).
		event("A", 0, `{"a":1}`).event("A", 1, `{"a":"1"}`).event("B", 2, `{"b":1.0}`).heartbeat(62).gives(`matched "1" A1`)
}

func TestAnErrorInAnExpressionIsUnknownAndNeverFalse(t *testing.T) {
	const ok = `{"n":1}`
	for _, where := range []string{"event.data.n == 1", "event.data.n == a.data.n", "event.data.other"} {
		tell(t, `"notFollowedBy":{"first":{"event":"A","as":"a"},"then":{"event":"B","where":"`+where+`"},"within":"60s"}`).
			event("A", 0, ok).event("B", 30, `{"other":1}`).heartbeat(61).gives("inconclusive A0 B:cel_error")
	}
	tell(t, `"by":"event.data.n",`+aThenNoB).event("A", 0, ok).event("B", 30).heartbeat(61).gives("inconclusive 1 A0 B:cel_error").
		event("A", 70).gives("inconclusive A70 A:cel_error")
	s := tell(t, `"event":"A","where":"event.data.n > 0"`).event("A", 0).gives("inconclusive A0 A:cel_error")
	equal(t, s.seen[0].Doubts[0].Detail, "where: no such key: n")
}

func TestPatienceRunsOutButAReplayStillDecides(t *testing.T) {
	s := tell(t, `"patience":"100s",`+aThenNoB).event("A", 0).heartbeat(20)
	equal(t, s.Due(), at(160))
	s.clock(159).gives().clock(160).gives("inconclusive A0 B:not_covered").heartbeat(900).gives("matched A0")
}

func TestADeadlineThatPassedWhileDownIsJudgedByCoverage(t *testing.T) {
	tell(t, aThenNoB).event("A", 0).restart(1e6).gives().waits("pending A0 B:not_covered").heartbeat(1e6 + 1).gives("matched A0")
	tell(t, aThenNoB).event("A", 0).restart(1e6).event("B", 30).heartbeat(1e6 + 1).gives().waits()
}

func TestLatenessAndClockError(t *testing.T) {
	const loose = `"lateness":"5s","clockError":"2s",` + aThenNoB
	tell(t, loose).event("A", 0).heartbeat(67).gives().heartbeat(67.1).gives("matched A0")
	tell(t, loose).event("A", 0).event("B", 64).event("B", 60).heartbeat(100).gives()
	tell(t, loose).event("A", 0).gap("B", 66, 70).heartbeat(100).gives("inconclusive A0 B:truncated")

	fast := tell(t, loose).event("A", 0)
	fast.put("B", 3630, 30, "{}", false)
	fast.heartbeat(100).gives().event("A", 101).waits("pending A101 B:not_covered")

	replayed := tell(t, loose).event("A", 0).heartbeat(20)
	replayed.put("B", 3630, 100, "{}", false)
	replayed.heartbeat(110).gives("inconclusive A0 B:clock_ahead")

	tell(t, loose).event("A", 0).heartbeat(30).event("B", -3570).heartbeat(100).gives("inconclusive A0 B:late_event")
	tell(t, loose).heartbeat(3600).event("A", 0).gives("inconclusive A0 B:late_event")
	tell(t, `"event":"A"`).heartbeat(3600).event("A", 0).gives("matched A0")
}

func TestTies(t *testing.T) {
	tell(t, aThenNoB).event("B", 0).event("A", 0).heartbeat(61).gives()
	const oneSource = `"notFollowedBy":{"first":{"event":"A","where":"event.data.on"},"then":{"event":"A","where":"!event.data.on"},"within":"1s"}`
	for order, want := range map[[2]bool][]string{{true, false}: nil, {false, true}: {"matched true"}} {
		s := tell(t, oneSource)
		for i, on := range order {
			s.Event(0, Input{ID: fmt.Sprint(on), Position: int64(i), Time: at(0), Received: at(0), Data: fmt.Appendf(nil, `{"on":%t}`, on)})
		}
		s.heartbeat(2).gives(want...)
	}
}

func TestAnAbsenceIsCountedAgainFromTheEndOfAGap(t *testing.T) {
	const absence = `"absence":{"of":"B","within":"60s"}`
	tell(t, absence).gap("B", -1e9, -99).heartbeat(-38).gives("matched")
	tell(t, absence).event("B", -50).gap("B", 0, 100).heartbeat(101).gives("inconclusive B-50 B:truncated").heartbeat(161).gives("matched")
	tell(t, absence).event("B", -50).gap("B", 0, 5).repair("B", 0).heartbeat(161).gives("matched B-50")
	tell(t, `"allOf":[{`+absence+`},{"absence":{"of":"C","within":"60s"}}],"within":"60s"`).gap("", -100, -90).heartbeat(0).gives("matched")
	tell(t, `"by":"event.data.k",`+absence).event("B", 0, `{"k":7}`).gap("B", 10, 100).heartbeat(161).
		gives("matched 7", "inconclusive 7 B0 B:truncated")
}

func TestOnceAndExpiry(t *testing.T) {
	s := tell(t, `"once":true,`+aThenNoB).event("A", 0).event("A", 1).heartbeat(100).gives("matched A0").restart(101)
	equal(t, s.Finished(), true)
	s = tell(t, `"expires":"200s",`+aThenNoB).event("A", 0).heartbeat(61).gives("matched A0").event("A", 62).heartbeat(99)
	equal(t, s.Due(), at(100))
	equal(t, s.heartbeat(500).gives().Finished(), true)
	tell(t, `"expires":"200s",`+aThenNoB).event("A", 0).clock(100).gives().heartbeat(110).gives("matched A0")
}

func TestARetractedMatchIsJudgedAgain(t *testing.T) {
	s := tell(t, `"once":true,`+aThenNoB).event("A", 0)
	s.Proof(1, at(61))
	equal(t, brief(s.Propose(at(61))), []string{"matched A0"})
	s.Retract()
	s.gap("B", 20, 40).gives("inconclusive A0 B:truncated").repair("B", 20).gives("matched A0")

	s = tell(t, `"once":true,`+aThenNoB).event("A", 0).event("A", 50)
	s.Proof(1, at(111))
	s.Propose(at(111))
	s.Retract()
	s.gap("B", 20, 40).gives("matched A50")
}

func TestMuchWorkIsDoneInTurns(t *testing.T) {
	s := tell(t, `"notFollowedBy":{"first":"A","then":{"sequence":["B","B","C"],"within":"60s"},"within":"60s"}`)
	for i := range 20 {
		s.put("A", float64(i)/100, 1, "{}", false)
	}
	for i := range 300 {
		s.put("B", 1+float64(i)/100, 5, "{}", false)
	}
	turns := 1
	for s.heartbeat(1000); s.Busy(); turns++ {
		s.clock(1000)
	}
	equal(t, []any{turns, len(s.seen), s.seen[19].Outcome}, []any{2, 20, Matched})
}

func TestBudgets(t *testing.T) {
	s := tell(t, aThenNoB)
	s.SetRoom(10 * (eventOverhead + 4))
	for i := range 10 {
		s.event("A", float64(i))
	}
	s.gives().event("B", 9.5).gives().heartbeat(100).gives() // these were false, so nothing was lost
	for i := range 10 {
		s.event("A", float64(100+i))
	}
	s.gives("budget_exceeded A100 A:budget").heartbeat(200)
	equal(t, len(s.seen), 1+8)

	s = tell(t, aThenNoB).event("B", 0)
	s.SetRoom(1)
	s.clock(1).gives().SetRoom(MaxMemory)
	s.put("A", 0, 1, "{}", true)
	s.heartbeat(100).gives("budget_exceeded A0 B:budget")

	many := `{"list":[` + strings.Repeat("1,", MaxCost) + `1]}`
	tell(t, `"event":"A","where":"event.data.list.all(x, x == 1)"`).event("A", 0, many).gives("budget_exceeded A0 A:budget")

	s = tell(t, `"notFollowedBy":{"first":"A","then":{"sequence":["B","B","B","B","C"],"within":"60s"},"within":"60s"}`).event("A", 0)
	for i := range 100 {
		s.event("B", float64(i)/10)
	}
	s.heartbeat(200).gives("budget_exceeded A0 A:budget")
}

func TestMoreGapsThanTheLimitStayGaps(t *testing.T) {
	s := tell(t, aThenNoB).event("A", 0).gap("B", 20, 40)
	for i := range MaxGaps {
		s.Gap(1, Gap{ID: fmt.Sprint(i), Cause: "rate", Start: at(100), End: at(101)})
	}
	equal(t, len(s.Holes), MaxGaps)
	s.repair("B", 20).heartbeat(200).gives("inconclusive A0 B:rate")
}

func TestWhatNoAttemptNeedsIsLetGo(t *testing.T) {
	s := tell(
		t,
		`"by":"event.data.k",`+aThenNoB,
	).event("A", 0, `{"k":1}`).
		event("B", 1, `{"k":2}`).
		gap("B", 500, 510).
		event("A", 520, `{"k":3}`)
	equal(t, len(s.heartbeat(1000).lanes), 1)
	s.heartbeat(1e6)
	equal(t, [3]int{len(s.lanes), len(s.Holes), s.Size()}, [3]int{})
}
