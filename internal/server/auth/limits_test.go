package auth

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/metrics"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

// openKeeper returns a keeper whose database is in a directory, or in memory if that is empty.
func openKeeper(t testing.TB, dir string) *Keeper {
	db, err := store.Open(t.Context(), dir)
	if err != nil {
		t.Fatal(err)
	}
	var working sync.WaitGroup
	t.Cleanup(func() {
		working.Wait()
		_ = db.Close()
	})
	k, err := NewKeeper(Node{
		DB: db, Log: slog.New(slog.DiscardHandler), Metrics: metrics.New(), Context: t.Context(), Revoked: func(_, _ string) {},
		Go: func(work func()) bool {
			working.Go(work)
			return true
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestTenantAtALimitCostsOnlyItself(t *testing.T) {
	k := openKeeper(t, "")
	order := Order{Scope: access.Scope{Administer: true}}
	mint := func(by *Credential) error { _, err := k.Mint(t.Context(), by, order); return err }
	for tenant, limit := range map[string]struct {
		fill func(*tenant, *token)
		use  func(*Credential) error
	}{
		"tokens": {func(in *tenant, filler *token) {
			for i := len(in.tokens); i < MaxTokens-1; i++ {
				in.tokens[fmt.Sprint(i)] = filler
			}
		}, mint},
		"bytes": {func(in *tenant, _ *token) { in.size = MaxTenantBytes - len(passTerms(&Credential{})) }, mint},
		"logins": {func(in *tenant, _ *token) { in.consoles = MaxLogins - 1 }, func(by *Credential) error {
			_, err := k.Logins("").Code(t.Context(), by)
			return err
		}},
	} {
		by := &Credential{Tenant: tenant, Principal: Operator, Scope: access.Administrator}
		k.addLocked(store.Token{Principal: tenant, Kind: kindToken, Tenant: tenant, Scope: "{}"})
		limit.fill(k.tenants[tenant], k.tokens[tenant])
		if under, over := limit.use(by), limit.use(by); under != nil || !strings.Contains(fmt.Sprint(over), "reached the limit") {
			t.Errorf("%s: just under: %v; just over: %v", tenant, under, over)
		}
	}
}

func TestMintingHasARateAndListsHavePages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		k, by := openKeeper(t, ""), &Credential{Tenant: "acme", Scope: access.Administrator}
		for i := range PageSize {
			k.addLocked(store.Token{Principal: fmt.Sprint(tokenPrefix, i), Kind: kindToken, Tenant: "acme", Scope: "{}"})
		}
		k.tenants["acme"].minting.AllowN(time.Now(), 2*MintRate-1)
		_, under := k.Mint(t.Context(), by, Order{Scope: access.Scope{Administer: true}})
		_, over := k.Mint(t.Context(), by, Order{Scope: access.Scope{Administer: true}})
		if under != nil || !strings.Contains(fmt.Sprint(over), "a second") {
			t.Errorf("just under: %v; just over: %v", under, over)
		}
		first, more, _ := k.List(t.Context(), by, false, "")
		if rest, still, _ := k.List(t.Context(), by, false, first[len(first)-1].ID); len(first) != PageSize || !more || len(rest) != 1 || still {
			t.Errorf("pages of %d (%v) and %d (%v)", len(first), more, len(rest), still)
		}
	})
}

// BenchmarkMint makes pages' tokens in a data directory.
func BenchmarkMint(b *testing.B) {
	k := openKeeper(b, b.TempDir())
	for i := 0; b.Loop(); i++ {
		by := &Credential{Tenant: fmt.Sprint(i / MintRate), Principal: Operator, Scope: access.Administrator}
		page := &access.Attach{Names: []string{"app"}, Sessions: []string{fmt.Sprint(i)}, Origins: []string{"https://app.example.com"}}
		if _, err := k.Mint(b.Context(), by, Order{Scope: access.Scope{Attach: page}, Share: true}); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkCheck is all that a minted token adds to a request.
func BenchmarkCheck(b *testing.B) {
	k := openKeeper(b, "")
	made, err := k.Mint(
		b.Context(),
		&Credential{Tenant: "a", Scope: access.Administrator},
		Order{Scope: access.Scope{Administer: true}, Life: PageLife},
	)
	for err == nil && b.Loop() {
		var who *Credential
		who, err = k.Find(b.Context(), made.Token)
		if err == nil {
			_, release := k.Bind(b.Context(), who, ErrUnknown)
			release()
		}
	}
	if err != nil {
		b.Fatal(err)
	}
}
