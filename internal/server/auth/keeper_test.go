package auth

import (
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/core/store"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestNodeThatWasAwayUntilARevocationWasSweptStillEndsTheToken(t *testing.T) {
	k := openKeeper(t, "")
	var secrets []string
	var held []*Credential
	for range 2 {
		made, err := k.Mint(t.Context(), &Credential{Tenant: "acme", Scope: access.Administrator}, Order{Scope: access.Scope{Administer: true}})
		if err != nil {
			t.Fatal(err)
		}
		who, _ := k.Find(t.Context(), made.Token)
		secrets, held = append(secrets, made.Token), append(held, who)
	}
	revoked, release := k.Bind(t.Context(), held[0], ErrUnknown)
	defer release()
	kept, release := k.Bind(t.Context(), held[1], ErrUnknown)
	defer release()

	db, elsewhere := k.node.DB, store.TokenChange{
		Check:  func() error { return nil },
		Revoke: &store.Token{Principal: held[0].Principal, Tenant: "acme"},
	}
	if err := errors.Join(db.ChangeTokens(elsewhere), db.SweepTokens(time.Now().Add(time.Minute)), k.read()); err != nil {
		t.Fatal(err)
	}
	if _, err := k.Find(t.Context(), secrets[0]); !errors.Is(err, ErrUnknown) || revoked.Err() == nil || kept.Err() != nil {
		t.Fatalf("the revoked token: %v, with its socket %v; the other's socket: %v", err, revoked.Err(), kept.Err())
	}
}
