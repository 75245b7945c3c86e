package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// Lengths of a namespaced tool or prompt name.
const (
	MaxNameLength     = 64 // the most that model APIs accept
	DefaultNameLength = MaxNameLength - len("mcp__bridge__")
	MinNameLength     = ident.MaxName + len("_x_") + hashLength

	hashLength = 8
)

var notAllowedInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// Namespace returns the name of a host's tool or prompt on the shared endpoint. It depends on
// nothing but its arguments, so it is the same after every restart.
func Namespace(host, name string, length int) string {
	full := host + "_" + name
	if len(full) <= length && !notAllowedInName.MatchString(name) {
		return full
	}
	sum := sha256.Sum256([]byte(name))
	clean := notAllowedInName.ReplaceAllString(full, "_")
	return clean[:min(len(clean), length-hashLength-1)] + "_" + hex.EncodeToString(sum[:hashLength/2])
}

// SplitName takes a namespaced name or task ID apart. No host name has an underscore.
func SplitName(namespaced string) (host, rest string, ok bool) {
	return strings.Cut(namespaced, "_")
}

const (
	scheme   = "mcpbridge://"
	uiScheme = "ui://" // MCP Apps requires this scheme, so it is kept.
)

// NamespaceURI returns the URI, or URI template, of a host's resource on the shared endpoint.
func NamespaceURI(host, uri string) string {
	if rest, ok := strings.CutPrefix(uri, uiScheme); ok {
		return uiScheme + host + "/" + rest
	}
	return scheme + host + "/" + uri
}

// SplitURI undoes [NamespaceURI].
func SplitURI(namespaced string) (host, uri string, ok bool) {
	if rest, found := strings.CutPrefix(namespaced, uiScheme); found {
		host, uri, ok = strings.Cut(rest, "/")
		return host, uiScheme + uri, ok
	}
	if rest, found := strings.CutPrefix(namespaced, scheme); found {
		return strings.Cut(rest, "/")
	}
	return "", "", false
}

// URIEdit is [NamespaceURI] as an edit of a JSON string.
func URIEdit(host string) func(wire.Raw) wire.Raw {
	return func(uri wire.Raw) wire.Raw {
		if !uri.IsString() {
			return uri
		}
		return wire.String(NamespaceURI(host, uri.Text()))
	}
}

// NamespaceAppLinks rewrites the MCP Apps links in a _meta object.
func NamespaceAppLinks(host string, meta wire.Object) wire.Object {
	edit := URIEdit(host)
	return meta.Edit(edit, "ui", "resourceUri").Edit(edit, "ui/resourceUri").Edit(edit, "openai/outputTemplate")
}
