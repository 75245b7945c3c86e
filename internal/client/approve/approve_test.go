package approve

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/test/testkit"
)

func ask(ctx context.Context, g *Gate, session, key string) chan error {
	done := make(chan error, 1)
	go func() { done <- g.Ask(ctx, Request{Caller: Caller{Session: session}, Key: key}) }()
	synctest.Wait()
	return done
}

func denied(t *testing.T, err error, why string) {
	t.Helper()
	testkit.Equal(t, errors.Is(err, ErrDenied), true)
	testkit.Contains(t, err.Error(), why)
}

func TestAnswersCoverNoMoreThanTheySay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, ctx := &Gate{Changed: func() {}}, t.Context()
		once := ask(ctx, g, "s1", "a")
		g.Waiting()[0].Answer(Once)
		testkit.Check(t, <-once)

		again := ask(ctx, g, "s1", "a")
		g.Waiting()[0].Answer(Deny)
		denied(t, <-again, "by the user")

		first, second, otherKey, otherSession := ask(ctx, g, "s1", "a"), ask(ctx, g, "s1", "a"), ask(ctx, g, "s1", "b"), ask(ctx, g, "s2", "a")
		started := time.Now()
		g.Waiting()[0].Answer(ForSession)
		testkit.Check(t, errors.Join(<-first, <-second, <-ask(ctx, g, "s1", "a")))
		denied(t, <-otherKey, "did not answer within 2m")
		denied(t, <-otherSession, "did not answer")
		testkit.Equal(t, time.Since(started), DefaultTimeout)
	})
}

func TestWithdrawnQuestionIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Changed: func() {}}
		ctx, cancel := context.WithCancel(t.Context())
		var last chan error
		for range MaxWaiting {
			last = ask(ctx, g, "s", "a")
		}
		denied(t, <-ask(ctx, g, "s", "a"), "limit of 64")
		denied(t, g.Ask(ctx, Request{Text: strings.Repeat("x", MaxText+1)}), "longer than the limit")
		cancel()
		synctest.Wait()
		testkit.Equal(t, <-last, context.Canceled)
		testkit.Equal(t, len(g.Waiting()), 0)
		denied(t, new(Gate).Ask(ctx, Request{}), "nobody to ask")
	})
}

func TestRuleAllowsNoSecondCommandAndNoOtherDirectory(t *testing.T) {
	base, err := filepath.EvalSymlinks(t.TempDir())
	testkit.Check(t, errors.Join(err, os.Mkdir(base+"/sub", 0o700)))
	rule := Rule{Command: "git log *", Input: []string{"q", "echo *\n"}}
	testkit.Equal(t, rule.Opens("git log -n 3 --format=short ./é", base+"/sub", base), true)
	tails := []string{"; id", "&& id", "| id", "$(id)", "`id`", "\nid", "\rid", "> f", "'", `\`, "%A%", "!!", "\t", "\x15id", "~", "*"}
	for _, tail := range tails {
		testkit.Equal(t, rule.Opens("git log x"+tail, base, base), false)
		testkit.Equal(t, rule.Types("echo x"+tail+"\n"), false)
	}
	testkit.Equal(t, rule.Opens("git log x", base+"-other", base), false)
	testkit.Equal(t, rule.Opens("git log x", base, base+"/sub"), false)
	testkit.Equal(t, Rule{Command: "**", Dir: base}.Opens("a; b\n", base, "/elsewhere"), true)
	testkit.Equal(t, []bool{rule.Types("q"), rule.Types("qq"), rule.Types("echo hi\r")}, []bool{true, false, true})
}

func TestNoAnswerHoldsForASessionThatConversationsShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Gate{Changed: func() {}}
		first := ask(t.Context(), g, "credential-1", "a")
		g.Waiting()[0].Answer(ForSession)
		testkit.Check(t, <-first)
		denied(t, <-ask(t.Context(), g, "credential-1", "a"), "did not answer")
	})
}
