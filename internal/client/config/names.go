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
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
	accents   = regexp.MustCompile(`\pM`)
)

// Normalize turns the name of an entry into that of a host: "My Files" into "my-files".
func Normalize(given string) string {
	plain := accents.ReplaceAllString(strings.ToLower(norm.NFKD.String(given)), "")
	name := strings.Trim(notInName.ReplaceAllString(plain, "-"), "-")
	if name == "" || len(name) > ident.MaxName {
		return withHash(cmp.Or(name, "server"), given)
	}
	return name
}

// withHash ends a name with a short hash of a text, and shortens it to fit.
func withHash(name, of string) string {
	sum := sha256.Sum256([]byte(of))
	return fmt.Sprintf("%s-%x", strings.TrimRight(name[:min(len(name), ident.MaxName-7)], "-"), sum[:3])
}

// preferredName is the name that an entry gets unless another wants it too. It never depends on the
// entry's position.
func (e *entry) preferredName() string {
	host := ""
	if u, err := url.Parse(e.URL); err == nil {
		host = strings.TrimPrefix(u.Hostname(), "mcp.")
	}
	return Normalize(cmp.Or(e.shortName, e.givenName, e.nameHint, publish.NameOf(e.written.command), host, "server"))
}

// fallbackName is the name for an entry whose preferred name another entry wants too.
func (e *entry) fallbackName() string {
	if e.givenName != "" {
		return Normalize(e.givenName)
	}
	// Agents and pins know the name that this hash gives, so the text must stay as it is.
	w := e.written
	target := fmt.Sprintf("{%v %s %s}", w.command, w.url, w.dir)
	return withHash(e.Name, fmt.Sprintf("%s %v %v %v %v", target, e.Env, e.Headers, e.Allow, e.Deny))
}

// repeats reports whether e is the same server as an earlier entry, as when two clients' files or two
// agents of one file have it. Their clients may have different rules for it.
func (e *entry) repeats(earlier *entry) bool {
	if e.offReason != "" || e.err != nil || earlier.offReason != "" || earlier.err != nil || e.givenName != earlier.givenName {
		return false
	}
	withSameRules := e.Server
	withSameRules.RuleSets = earlier.RuleSets
	return earlier.Equal(&withSameRules)
}

// add names the entries, and sorts them into those to publish and those to skip.
func (c *Config) add(entries []*entry) error {
	var unique []*entry
	wantedBy := map[string]int{}
	for _, e := range entries {
		e.Name = e.preferredName()
		if e.file.Bridge != nil && e.pointsAt(e.file.Bridge) {
			e.turnOff(e.node, "it points at this bridge")
		}
		if i := slices.IndexFunc(unique, e.repeats); i >= 0 {
			for _, set := range e.RuleSets {
				unique[i].addRules(set...)
			}
		} else {
			unique = append(unique, e)
			wantedBy[e.Name]++
		}
	}

	taken := map[string]*entry{}
	for _, e := range unique {
		if wantedBy[e.Name] > 1 {
			e.Name = e.fallbackName()
		}
		if e.Name == "bridge" {
			e.fail(e.node, `the name "bridge" is the bridge's own; rename the entry`)
		}
		other := taken[e.Name]
		switch {
		case e.offReason != "":
			c.Skipped = append(c.Skipped, Skipped{Name: e.Name, Reason: e.offReason})
			continue
		case other != nil:
			return fmt.Errorf("%s: %q and %q at %s would both be published as %q; rename one",
				e.node.at(), e.givenName, other.givenName, other.node.at(), e.Name)
		case e.err != nil:
			c.Skipped = append(c.Skipped, Skipped{Name: e.Name, Reason: e.err.Error(), Fault: true})
		default:
			e.addClientsVariables()
			c.Servers = append(c.Servers, e.Server)
		}
		taken[e.Name] = e
	}
	return nil
}

// isNamed reports whether a server has this name, in its file or as it is published.
func (s *Server) isNamed(given string) bool {
	name := Normalize(given)
	return s.Name == name || s.written.name != "" && Normalize(s.written.name) == name
}

// Remote returns the remote server of this name, as it is written or as it is published.
func (c *Config) Remote(given string) (*Server, error) {
	var others []string
	for i, s := range c.Servers {
		if s.URL == "" {
			continue
		}
		if s.isNamed(given) {
			return &c.Servers[i], nil
		}
		others = append(others, s.Name)
	}
	name := Normalize(given)
	for _, s := range c.Skipped {
		if s.Name == name {
			return nil, fmt.Errorf("%s is skipped: %s", name, s.Reason)
		}
	}
	return nil, fmt.Errorf("no remote server is named %q; there are %q", name, others)
}

// Guard has every call to the servers of these names approved first. The name * means all. A name that
// no entry has is an error, since a typo in it would leave a server open.
func (c *Config) Guard(names []string) (err error) {
	for _, given := range names {
		found := given == "*" || slices.ContainsFunc(c.Skipped, func(s Skipped) bool { return s.Name == Normalize(given) })
		for i := range c.Servers {
			if s := &c.Servers[i]; given == "*" || s.isNamed(given) {
				s.Approve, s.AutoApprove = []string{"*"}, nil
				found = true
			}
		}
		if !found {
			err = fmt.Errorf("--approve: no server is named %q", given)
		}
	}
	return err
}
