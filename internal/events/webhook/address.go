package webhook

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"slices"
)

var errPrivate = errors.New("the address is not public")

// notPublic are the special-purpose ranges that netip does not already know, with those that
// embed an IPv4 address, which could be any.
var notPublic = prefixes(
	"0.0.0.0/8", "100.64.0.0/10", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15",
	"198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
	"2001::/23", "2001:db8::/32", "2002::/16", "3fff::/20",
)

// globalIPv6 is the only part of IPv6 that is given out for the internet.
var globalIPv6 = netip.MustParsePrefix("2000::/3")

func prefixes(texts ...string) []netip.Prefix {
	var all []netip.Prefix
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

// Network is how receivers are reached. The zero value reaches public addresses only.
type Network struct {
	// Allow are ranges that may be reached though they are not public.
	Allow []netip.Prefix

	Resolve func(ctx context.Context, network, host string) ([]netip.Addr, error) // nil for the system's
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)  // likewise
	RootCAs *x509.CertPool                                                        // likewise
}

// allows reports whether an address is public, or in a range that the operator has allowed.
func (n Network) allows(addr netip.Addr) bool {
	within := func(p netip.Prefix) bool { return p.Contains(addr) }
	return slices.ContainsFunc(n.Allow, within) ||
		addr.IsGlobalUnicast() && !addr.IsPrivate() && !slices.ContainsFunc(notPublic, within) && (addr.Is4() || within(globalIPv6))
}

// dial connects to an address that it has checked, so a name cannot point elsewhere in between.
func (n Network) dial(ctx context.Context, network, address string) (net.Conn, error) {
	resolve, dial := net.DefaultResolver.LookupNetIP, new(net.Dialer).DialContext
	if n.Resolve != nil {
		resolve = n.Resolve
	}
	if n.Dial != nil {
		dial = n.Dial
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout) // the transport lets a dial outlive its request
	defer cancel()
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addrs := make([]netip.Addr, 1)
	addrs[0], err = netip.ParseAddr(host)
	if err != nil {
		addrs, err = resolve(ctx, "ip", host)
		if err != nil {
			return nil, err
		}
	}
	err = errPrivate
	for _, addr := range addrs {
		addr = addr.Unmap()
		if !n.allows(addr) {
			continue
		}
		var conn net.Conn
		conn, err = dial(ctx, network, net.JoinHostPort(addr.String(), port))
		if err == nil {
			return conn, nil
		}
	}
	return nil, err
}
