package patternrun_test

import (
	"testing"
	"time"
)

func TestAPollsAnswerThatWasLongOnItsWayProvesNoAbsence(t *testing.T) {
	play(t, "poll", func(_ *testing.T, w *world) {
		w.create(`"name":"p",`+aThenNoB).emit("a", 0).at(50)
		time.Sleep(20 * time.Second) // the host has answered "nothing" at 51, and b happens at 55
		w.at(70).gives("")
		w.missed["b"] = []string{"{" + w.occurrence("b", 55) + "}"}
		w.at(80).gives("")
	})
}
