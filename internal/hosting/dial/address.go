package dial

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
)

// ParseBridge reads a bridge's base URL. Its errors do not quote the URL, which may hold a secret.
//
// The query may have tenant and as-user, which say whom to act as. Every request must carry them, so give a
// request a query of its own only by [Query].
func ParseBridge(base string) (*url.URL, error) {
	u, err := url.Parse(cmp.Or(base, DefaultBridge))
	if err == nil {
		u.Scheme = map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}[u.Scheme]
	}
	if err != nil || u.Scheme == "" || u.Host == "" || u.User != nil || !isBridgeQuery(u.RawQuery) {
		return nil, fmt.Errorf("the bridge's address must be a base URL such as %s, with no credentials or query "+
			"but for one tenant=NAME and one as-user=NAME", DefaultBridge)
	}
	u.RawQuery = u.Query().Encode()
	return u, nil
}

// isBridgeQuery is false for an empty value too, since an unset shell variable must not select the default tenant.
func isBridgeQuery(raw string) bool {
	query, err := url.ParseQuery(raw)
	for key, values := range query {
		if key != "tenant" && key != "as-user" || len(values) > 1 || values[0] == "" {
			return false
		}
	}
	return err == nil
}

// Query returns the encoded query of a request: that of the bridge's address, and the request's own.
func Query(bridge *url.URL, own url.Values) string {
	query := bridge.Query()
	maps.Copy(query, own)
	return query.Encode()
}
