package mcphttp

import (
	"net/url"
	"strings"
)

// Origin returns a URL's scheme, host and port in one spelling: in lower case, and without a
// default port. Credentials are sent only where the origin is the same.
func Origin(u *url.URL) string {
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort)
}
