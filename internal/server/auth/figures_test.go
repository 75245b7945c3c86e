package auth

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

var (
	acme       = &Credential{Tenant: "acme", Principal: Operator, Scope: access.Administrator}
	adminOrder = Order{Scope: access.Scope{Administer: true}}
)

// pad adds entries for one token until there are n.
func pad(tokens map[string]*token, n int) {
	filler := &token{kind: kindToken}
	for i := len(tokens); i < n; i++ {
		tokens[tokenPrefix+strconv.Itoa(i)] = filler
	}
}

func TestLimitsAreAtTheFiguresOfTheManual(t *testing.T) {
	mint := func(t *testing.T, k *Keeper) error { _, err := k.Mint(t.Context(), acme, adminOrder); return err }
	link := func(t *testing.T, k *Keeper) error { _, err := k.Logins("").Code(t.Context(), acme); return err }
	for past, limit := range map[string]struct {
		leaveOne func(*Keeper, *tenant)
		use      func(*testing.T, *Keeper) error
	}{
		"1000000 tokens": {func(k *Keeper, _ *tenant) { pad(k.tokens, 1_000_000-1) }, mint},
		"100000 tokens":  {func(_ *Keeper, in *tenant) { pad(in.tokens, 100_000-1) }, mint},
		"32 MiB":         {func(_ *Keeper, in *tenant) { in.size = 32<<20 - len(passTerms(&Credential{})) }, mint},
		"10000 login":    {func(_ *Keeper, in *tenant) { in.consoles = 10_000 - 1 }, link},
		"500 a second": {func(_ *Keeper, in *tenant) {
			in.minting.AllowN(time.Now(), 1000)
			time.Sleep(time.Second)
			in.minting.AllowN(time.Now(), 500-1)
		}, mint},
		"a second": {func(_ *Keeper, in *tenant) { in.minting.AllowN(time.Now(), 1000-1) }, mint},
	} {
		synctest.Test(t, func(t *testing.T) {
			k := openKeeper(t, "")
			k.addLocked(store.Token{Principal: "first", Kind: kindToken, Tenant: "acme", Scope: "{}"})
			limit.leaveOne(k, k.tenants["acme"])
			if under, over := limit.use(t, k), limit.use(t, k); under != nil || !strings.Contains(fmt.Sprint(over), past) {
				t.Errorf("%s: at the limit: %v; past it: %v", past, under, over)
			}
		})
	}
}

func TestAnAnswerListsAThousandTokens(t *testing.T) {
	k := openKeeper(t, "")
	for _, n := range []int{1000, 1001} {
		pad(k.tokens, n)
		for principal := range k.tokens {
			k.tokens[principal] = &token{kind: kindToken, principal: principal}
		}
		if page, more, err := k.List(t.Context(), acme, true, ""); len(page) != 1000 || more != (n > 1000) {
			t.Errorf("of %d tokens %d are listed, with more: %v, and the error %v", n, len(page), more, err)
		}
	}
}

func TestEndedTokenIsDeletedAfter10To22Minutes(t *testing.T) {
	// The first token's end sets the times of the sweeps. The second just makes the first of them, or just misses it.
	for _, later := range []time.Duration{0, time.Minute - time.Millisecond, time.Minute + time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			k := openKeeper(t, "")
			for _, life := range []time.Duration{time.Hour, time.Hour + later} {
				if _, err := k.Mint(t.Context(), acme, Order{Scope: adminOrder.Scope, Life: life}); err != nil {
					t.Fatal(err)
				}
			}
			storedAfter := func(wait time.Duration) bool {
				time.Sleep(wait)
				synctest.Wait()
				news, err := k.node.DB.Tokens(-1)
				if err != nil {
					t.Fatal(err)
				}
				return len(news.Tokens) > 0
			}
			if at10, at22 := storedAfter(time.Hour+later+10*time.Minute), storedAfter(12*time.Minute); !at10 || at22 {
				t.Errorf("a token that ends %v after another is stored at 10 minutes: %v, and at 22: %v", later, at10, at22)
			}
		})
	}
}
