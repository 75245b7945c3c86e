package ident

import "testing"

// FuzzSessionKey checks that a key gives its user and ID back, from which it follows that no two pairs share one.
func FuzzSessionKey(f *testing.F) {
	for _, seed := range [][2]string{{"", "c"}, {"ada", ""}, {"a/b", "c"}, {"a", "b/c"}, {"*", "*"}, {"", "@user/ada/c"}, {"a%2F +", "é"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, user, id string) {
		key := SessionKey(user, id)
		if gotUser, gotID := SplitSession(key); gotUser != user || gotID != id {
			t.Fatalf("the key %q of %q and %q splits into %q and %q", key, user, id, gotUser, gotID)
		}
		if CheckUser(user) == nil && CheckSession(id) == nil && CheckSessionKey(key) != nil {
			t.Fatalf("the key %q is refused", key)
		}
	})
}

func TestKeysKeepTheirStoredForm(t *testing.T) {
	if got := SessionKey("ada *", "c") + " " + SessionKey("", "user:ada/c"); got != "@user/ada+%2A/c user:ada/c" {
		t.Fatal(got)
	}
}
