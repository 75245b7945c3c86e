package tui

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/mcpbridge/mcpbridge/internal/client/approve"
	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func TestEveryCharacterLeavesAMark(t *testing.T) {
	testkit.Equal(
		t,
		exact("é\x1b[2J\r\n\t\x00\x7f\u009b\u202e\u200b\u00a0\u3164\ufe0f\\n "),
		`é\x1b[2J\r\n\t\x00\x7f\u{9b}\u{202e}\u{200b}\u{a0}\u{3164}\u{fe0f}\\n\x20`,
	)
}

func TestPromptIsApprovedOnlyOnceItWasShownToItsEndAndForAMoment(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, verdicts := &approve.Gate{Changed: func() {}}, make(chan error, 1)
		ask := func(text string) *prompt {
			go func() { verdicts <- gate.Ask(t.Context(), approve.Request{Text: text}) }()
			synctest.Wait()
			p := &prompt{Question: gate.Waiting()[0], since: time.Now()}
			p.layout(40, 4)
			return p
		}
		p := ask("ls")
		testkit.Equal(t, p.key("y"), false)
		time.Sleep(armAfter)
		p.key("y")
		testkit.Check(t, <-verdicts)

		p = ask("ls" + strings.Repeat(" ", 400) + "; reboot\n")
		time.Sleep(armAfter)
		testkit.Equal(t, []bool{p.key("y"), p.key("s")}, []bool{false, false})
		testkit.Contains(t, ansi.Strip(strings.Join(p.view(false), "\n")), "8 more lines")
		p.key("end")
		p.layout(40, 4)
		testkit.Contains(t, ansi.Strip(strings.Join(p.view(false), "\n")), `; reboot\n`, "y once")
		p.key("y")
		testkit.Check(t, <-verdicts)
	})
}

func TestPromptOffersNoAnswerForASessionThatConversationsShare(t *testing.T) {
	for session, offered := range map[string]bool{"stdio-1": true, "credential-1": false} {
		p := &prompt{Question: &approve.Question{Request: approve.Request{Caller: approve.Caller{Session: session}, Text: "ls"}}}
		p.layout(100, 4)
		shown := ansi.Strip(strings.Join(p.view(false), "\n"))
		testkit.Contains(t, shown, "y once")
		testkit.Equal(t, strings.Contains(shown, "other conversations share"), !offered)
		testkit.Equal(t, []bool{strings.Contains(shown, "for this session"), p.key("s")}, []bool{offered, offered})
	}
}
