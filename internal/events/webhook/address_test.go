package webhook

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
)

// No packet is sent: the resolver and the dialler are the test's own.
func TestOnlyPublicOrAllowedAddressesAreDialled(t *testing.T) {
	for address, want := range map[string]bool{
		"1.2.3.4": true, "2a00::1": true, "::ffff:1.2.3.4": true, "10.9.0.1": true,
		"10.0.0.1": false, "127.0.0.1": false, "0.0.0.0": false, "169.254.1.1": false, "172.16.0.1": false, "192.168.0.1": false,
		"100.64.0.1": false, "198.18.0.1": false, "203.0.113.1": false, "224.0.0.1": false, "255.255.255.255": false,
		"::1": false, "::": false, "fe80::1%eth0": false, "fd00::1": false, "ff02::1": false, "::ffff:10.0.0.1": false,
		"64:ff9b::a00:1": false, "2002:a00:1::": false, "2001::1": false, "2001:db8::1": false, "::10.0.0.1": false,
	} {
		addr := netip.MustParseAddr(address)
		for _, host := range []string{address, "receiver.example"} {
			var dialled string
			_, err := Network{
				Allow:   prefixes("10.9.0.0/16"),
				Resolve: func(context.Context, string, string) ([]netip.Addr, error) { return []netip.Addr{addr}, nil },
				Dial:    func(_ context.Context, _, to string) (net.Conn, error) { dialled = to; return nil, net.ErrClosed },
			}.dial(t.Context(), "tcp", net.JoinHostPort(host, "443"))
			if (dialled == netip.AddrPortFrom(addr.Unmap(), 443).String()) != want || errors.Is(err, errPrivate) == want {
				t.Errorf("%s as %s: dialled %q, %v", address, host, dialled, err)
			}
		}
	}
}
