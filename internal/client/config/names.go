package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

var (
	notName = regexp.MustCompile(`[^a-z0-9]+`)
	accents = regexp.MustCompile(`\pM`)
)

// Normalize turns the name of an entry into that of a host: "My Files" into "my-files".
func Normalize(given string) string {
	name := strings.Trim(notName.ReplaceAllString(accents.ReplaceAllString(strings.ToLower(norm.NFKD.String(given)), ""), "-"), "-")
	if name == "" || len(name) > ident.MaxName {
		return withHash(cmp.Or(name, "server"), given)
	}
	return name
}

func withHash(name, of string) string {
	sum := sha256.Sum256([]byte(of))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), ident.MaxName-7)], "-"), sum[:3])
}

// derived is a name for an entry that has none. It never depends on the entry's position.
func (e *entry) derived() string {
	name := cmp.Or(e.hint, publish.NameOf(e.written.command))
	if u, err := url.Parse(e.URL); err == nil && name == "" {
		name = strings.TrimPrefix(u.Hostname(), "mcp.")
	}
	return cmp.Or(name, "server")
}

// add names the entries, and sorts them into those to publish and those to skip.
func (c *Config) add(entries []*entry) error {
	var unique []*entry
	rivals := map[string]int{}
	for _, e := range entries {
		e.Name = Normalize(cmp.Or(e.given, e.derived()))
		if e.off == "" && e.file.Bridge != nil && e.pointsAt(e.file.Bridge) {
			e.off = e.file.at(e.node) + ": it points at this bridge"
		}
		// Several agents of one file may well use the same server.
		if e.off != "" || e.v.err != nil || !slices.ContainsFunc(unique, func(other *entry) bool {
			return other.off == "" && other.given == e.given && other.Equal(&e.Server)
		}) {
			unique = append(unique, e)
			rivals[e.Name]++
		}
	}
	taken := map[string]*entry{}
	for _, e := range unique {
		if e.given == "" && rivals[e.Name] > 1 {
			e.Name = withHash(e.Name, fmt.Sprint(e.written, e.Env, e.Headers, e.Allow, e.Deny))
		}
		if e.Name == "bridge" {
			e.v.fail(e.node, `the name "bridge" is the bridge's own; rename the entry`)
		}
		switch other := taken[e.Name]; {
		case e.off != "":
			c.Skipped = append(c.Skipped, Skipped{e.Name, e.off, false})
			continue
		case other != nil:
			return fmt.Errorf("%s: %q and %q at %s would both be published as %q; rename one",
				e.file.at(e.node), e.given, other.given, other.file.at(other.node), e.Name)
		case e.v.err != nil:
			c.Skipped = append(c.Skipped, Skipped{e.Name, e.v.err.Error(), true})
		default:
			c.Servers = append(c.Servers, e.Server)
		}
		taken[e.Name] = e
	}
	return nil
}

// Remote returns the remote server of this name, as it is written or as it is published.
func (c *Config) Remote(given string) (*Server, error) {
	name := Normalize(given)
	var others []string
	for i, s := range c.Servers {
		if s.URL != "" && s.Name == name {
			return &c.Servers[i], nil
		} else if s.URL != "" {
			others = append(others, s.Name)
		}
	}
	for _, s := range c.Skipped {
		if s.Name == name {
			return nil, fmt.Errorf("%s is skipped: %s", name, s.Reason)
		}
	}
	return nil, fmt.Errorf("no remote server is named %q; there are %q", name, others)
}

// Guard has every call to the servers of these names approved first. The name * is all. A name that
// no entry has is an error, since a slip in it would leave a server open.
func (c *Config) Guard(names []string) (err error) {
	for _, given := range names {
		name := Normalize(given)
		found := given == "*" || slices.ContainsFunc(c.Skipped, func(s Skipped) bool { return s.Name == name })
		for i, s := range c.Servers {
			if given == "*" || s.Name == name {
				c.Servers[i].Approve, c.Servers[i].AutoApprove, found = []string{"*"}, nil, true
			}
		}
		if !found {
			err = fmt.Errorf("--approve: no server is named %q", given)
		}
	}
	return err
}
