package issuer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

// The OAuth scopes. Many providers grant any that is asked for, so each gives only what the
// configuration does.
const (
	ScopeCall       = "mcpbridge:call"
	ScopeAttach     = "mcpbridge:attach"
	ScopeAdminister = "mcpbridge:administer"
)

type claims map[string]any

// texts returns a claim that is a string or a list of strings. Dots lead into objects, unless a
// claim has the whole name.
func (c claims) texts(name string) (texts []string) {
	value, found := c[name]
	if outer, inner, nested := strings.Cut(name, "."); !found && nested {
		object, _ := c[outer].(map[string]any)
		return claims(object).texts(inner)
	}
	list, ok := value.([]any)
	if !ok {
		list = []any{value}
	}
	for _, item := range list {
		if text, _ := item.(string); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// split takes a template apart. The claim is empty if it has none.
func split(template string) (before, claim, after string) {
	before, rest, _ := strings.Cut(template, "{")
	claim, after, _ = strings.Cut(rest, "}")
	return before, claim, after
}

// fill expands templates, each once for every value of its claim. A value may contain neither a * nor the
// character that separates it from one. Otherwise the user "ann/b" would lie within the "ann/*" of another
// user.
func (c claims) fill(templates []string) (access.Patterns, error) {
	filled := access.Patterns{}
	for _, template := range templates {
		before, claim, after := split(template)
		if claim == "" {
			filled = append(filled, template)
			continue
		}
		banned := "*"
		if strings.Contains(after, "*") {
			banned += string([]rune(after)[0])
		}
		for _, value := range c.texts(claim) {
			if strings.ContainsAny(value, banned) {
				return nil, fmt.Errorf("its claim %s has one of the characters %s", claim, banned)
			}
			filled = append(filled, before+value+after)
		}
	}
	return filled, nil
}

func (config *Config) check() error {
	if config.Tenant == "" {
		return errors.New("OIDC needs a tenant for its users: a name, or a claim in braces such as {org}")
	}
	sample := claims{}
	for _, template := range slices.Concat([]string{config.Tenant}, config.Sessions, config.Tools, config.Events, config.Names) {
		before, claim, after := split(template)
		if strings.ContainsAny(template, "{}") && (claim == "" || !strings.Contains(template, "{"+claim+"}") ||
			strings.ContainsAny(before, "*}") || strings.ContainsAny(claim+after, "{}") || strings.HasPrefix(after, "*")) {
			return fmt.Errorf("the OIDC template %s must have one {claim}, with no * before it or right after it", wire.Quote(template))
		}
		sample[claim] = "0"
	}
	if claim, value, _ := strings.Cut(config.Administrators, "="); config.Administrators != "" && (claim == "" || value == "") {
		return errors.New("the OIDC administrators are a claim and its value, such as groups=bridge-admins")
	}
	if strings.ContainsAny(config.User, "{}") {
		return errors.New("the OIDC user is the name of a claim, such as sub, with no braces")
	}
	sample[config.User] = "0"
	sample["scope"] = ScopeCall + " " + ScopeAttach
	if _, err := config.credential("0", sample); err != nil {
		return fmt.Errorf("no JWT could be accepted with these OIDC settings: %w", err)
	}
	return nil
}

func (config *Config) credential(subject string, c claims) (*auth.Credential, error) {
	tenants, err := c.fill([]string{config.Tenant})
	_, claim, _ := split(config.Tenant)
	switch {
	case err != nil:
		return nil, err
	case subject == "" || ident.CheckSession(subject) != nil:
		return nil, fmt.Errorf("its sub must be 1 to %d bytes of text", ident.MaxText)
	case len(tenants) != 1:
		return nil, fmt.Errorf("its claim %s must name one tenant", claim)
	case tenants[0] == access.DefaultTenant && claim != "":
		return nil, errors.New("a claim cannot name the operator's tenant")
	}
	who := &auth.Credential{Tenant: tenants[0], Principal: auth.Subject("oidc", tenants[0], subject)}
	who.User, err = config.user(c)
	if err != nil {
		return nil, err
	}
	who.Scope, err = config.scope(c)
	return who, cmp.Or(ident.CheckTenant(who.Tenant), err)
}

// user returns the user that a JWT names, or the empty string if JWTs belong to no user.
func (config *Config) user(c claims) (string, error) {
	if config.User == "" {
		return "", nil
	}
	names := c.texts(config.User)
	if len(names) != 1 {
		return "", fmt.Errorf("its claim %s must name one user", config.User)
	}
	return names[0], ident.CheckUser(names[0])
}

func (config *Config) scope(c claims) (scope access.Scope, err error) {
	granted := strings.Fields(strings.Join(append(c.texts("scope"), c.texts("scp")...), " "))
	claim, value, named := strings.Cut(config.Administrators, "=")
	if named && slices.Contains(granted, ScopeAdminister) && slices.Contains(c.texts(claim), value) {
		return access.Administrator, nil
	}
	var lists [4]access.Patterns
	for i, templates := range [][]string{config.Sessions, config.Tools, config.Events, config.Names} {
		lists[i], err = c.fill(templates)
		if err != nil {
			return scope, err
		}
	}
	sessions, tools, events, names := lists[0], lists[1], lists[2], lists[3]
	if len(config.Sessions) == 0 {
		sessions = nil
	}
	if len(config.Tools)+len(config.Events) == 0 {
		tools, events = access.Any, access.Any
	}
	if slices.Contains(granted, ScopeCall) && len(tools)+len(events) > 0 {
		scope.Call = &access.Call{Tools: tools, Events: events, Sessions: sessions}
	}
	if slices.Contains(granted, ScopeAttach) && len(names) > 0 {
		scope.Attach = &access.Attach{Names: names, Sessions: sessions}
	}
	if scope == (access.Scope{}) { // It is let in, so that it can be told which scope it lacks.
		return scope, nil
	}
	return scope.Normal()
}
