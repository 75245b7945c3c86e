package dial_test

import (
	"net/url"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
)

func TestAnAddressMayNameOnlyATenantAndAUser(t *testing.T) {
	bridge, err := dial.ParseBridge("ws://bridge.example/base?tenant=acme&as-user=ada+l")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := dial.Query(bridge, url.Values{"name": {"fs"}}), "as-user=ada+l&name=fs&tenant=acme"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, query := range []string{"token=secret", "tenant=", "as-user", "tenant=a&tenant=b", "tenant=%zz", "tenant=a;as-user=b"} {
		if _, err := dial.ParseBridge("http://bridge.example?" + query); err == nil {
			t.Errorf("%s was accepted", query)
		}
	}
}
