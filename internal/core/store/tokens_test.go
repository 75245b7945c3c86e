//go:build unix

package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var keptToken = Token{
	Principal: "token:kept", Kind: "mcpb", Tenant: "default", Parent: "default", SHA256: "00ff", Label: "é", Scope: `{"metrics":true}`,
	Created: noon, Expires: noon.AddDate(100, 0, 0), Change: 1,
}

func changeTokens(t *testing.T, db *DB, revoke, add *Token) {
	t.Helper()
	change := TokenChange{Check: func() error { return nil }, Revoke: revoke}
	if add != nil {
		change.Add = []*Token{add}
	}
	equal(t, db.ChangeTokens(change), nil)
}

func TestTokensOfTheThirdFormatComeBack(t *testing.T) {
	const fixture = "testdata/format-3.db"
	file := filepath.Join(t.TempDir(), File)
	equal(t, os.WriteFile(file, must(os.ReadFile(fixture)), 0o600), nil)
	db := must(Open(t.Context(), filepath.Dir(file)))
	if *writeFixture && len(migrations) == 3 && len(must(db.Tokens(-1)).Tokens) == 0 { // the test of all formats has just written it
		changeTokens(t, db, nil, &keptToken)
		changeTokens(t, db, &Token{Principal: "app:acme:ada", Tenant: "acme"}, nil)
		equal(t, errors.Join(db.Close(), os.WriteFile(fixture, must(os.ReadFile(file)), 0o600)), nil)
		db = must(Open(t.Context(), filepath.Dir(file)))
	}
	defer db.Close()
	equal(
		t,
		must(db.Tokens(-1)),
		TokenNews{[]Token{keptToken, {Principal: "app:acme:ada", Tenant: "acme", Revoked: true, Change: 2}}, true, 2},
	)
}

func init() { suite["changes of tokens reach every reader"] = changesOfTokensReachEveryReader }

func changesOfTokensReachEveryReader(t *testing.T, reopen func() *DB) {
	db := reopen()
	news := func(after int64) (text string) {
		n := must(db.Tokens(after))
		for _, token := range n.Tokens {
			text += token.Principal + map[bool]string{true: "-", false: "+"}[token.Revoked]
		}
		return text + map[bool]string{true: " whole"}[n.Whole]
	}
	acme := db.Tenant("acme")
	for _, pair := range []string{"ao", "ba", "cb", "do"} {
		changeTokens(t, db, nil, &Token{Principal: pair[:1], Parent: pair[1:], Tenant: "acme"})
		equal(t, acme.PutWebhook(Webhook{ID: pair[:1], Principal: pair[:1]}), nil)
	}
	changeTokens(t, db, nil, &Token{Principal: "e", Expires: time.Now().Add(-time.Hour)})
	refusal := errors.New("no")
	equal(t, db.ChangeTokens(TokenChange{Check: func() error { return refusal }, Add: []*Token{{Principal: "f"}}}), refusal)
	equal(t, []string{news(3), news(5), news(6)}, []string{"d+e+", "", "a+b+c+d+e+ whole"})

	changeTokens(t, db, &Token{Principal: "a", Tenant: "acme"}, nil)
	equal(t, []any{len(must(db.Tokens(5)).Tokens), len(must(acme.Webhooks())), must(acme.Webhooks())[0].Principal}, []any{3, 1, "d"})
	equal(t, db.SweepTokens(time.Now().Add(-time.Minute)), nil)
	equal(t, len(news(-1)), len("d+a-b-c- whole"))
	equal(t, db.SweepTokens(time.Now().Add(time.Minute)), nil)
	equal(t, []string{news(5), news(6)}, []string{"d+ whole", ""}) // whoever missed the revocation learns it from the whole
}
