package relay

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/glob"
	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
)

// Limits on a filter of tools.
const (
	MaxGlobs    = 256
	MaxGlobSize = 256
)

// View is what an agent asks to see, and who it is. Views cross between nodes as JSON, so fields keep their names.
type View struct {
	Host     string // the one host that it talks to, with names untouched; empty for the shared endpoint
	Instance string // the one instance of Host, whatever the session has pinned; empty for the usual choice
	Location string // its workspace; empty to see the hosts of every location
	Session  string // its conversation, unless a request names another

	Project      []string `json:",omitzero"` // in place of a location: the directory that it works in, in each spelling
	Conversation string   `json:",omitzero"` // the session for its process, if nothing else names one
	Directory    string   `json:",omitzero"` // where it runs, only for the list of conversations

	Tools    []string // the filter: globs for the tools that it can list and call; empty for all
	Dispatch bool     // whether it gets bridge_list_tools and the tools that call
	Own      string   `json:",omitzero"` // which of the bridge's other tools it gets: OwnAll, OwnAuto or OwnNone
	Search   bool     `json:",omitzero"` // whether it is shown a search tool in the place of all others
	Keep     []string `json:",omitzero"` // globs for the tools that stay listed beside the search tool

	Principal string      // who holds its credential
	User      string      `json:",omitzero"` // whom its credential belongs to; empty for nobody
	Scope     access.Call // what its credential allows
	Expires   time.Time   // when its credential expires; zero for never
	// OperatorKey is set for the bridge's own token, whose principal stays the same when the token is replaced.
	// It differs between tokens, so that a stored session is revived only for the token that opened it.
	OperatorKey string `json:",omitzero"`
}

// Check says what is wrong with a view, if anything.
func (v *View) Check() error {
	if v.Host != "" {
		if err := ident.CheckName(v.Host); err != nil {
			return err
		}
	}
	if len(v.Tools) > MaxGlobs {
		return fmt.Errorf("the filter of tools has more patterns than the limit of %d", MaxGlobs)
	}
	for _, pattern := range v.Tools {
		if len(pattern) > MaxGlobSize {
			return fmt.Errorf("a pattern of tools is longer than the limit of %d bytes", MaxGlobSize)
		}
	}
	return cmp.Or(v.checkShown(), v.checkProject(), ident.CheckSession(v.Session), ident.CheckSession(v.Conversation),
		ident.CheckLocation(v.Location), ident.CheckLocation(v.Directory), ident.CheckInstance(v.Instance))
}

// shared reports whether this is a view of the shared endpoint, and not of one host.
func (v *View) shared() bool { return v.Host == "" }

// allows reports whether the filter lets the agent see and call the tool that it knows as name.
func (v *View) allows(name string) bool { return len(v.Tools) == 0 || glob.Any(v.Tools, name) }

// digest derives an ID that hosts may see from a secret that they may not.
func digest(kind, secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return kind + "-" + hex.EncodeToString(sum[:12])
}
