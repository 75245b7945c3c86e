package bridge

import (
	"crypto/sha256"
	"net"
	"net/http"
	"os"
	"path/filepath"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
)

// localSetup is what a command on the bridge's own machine needs to know, besides the address.
type localSetup struct {
	// Data is the data directory, unless that is the default one.
	Data string `json:"data,omitempty"`
	// TokenFile says whether a command finds the operator's token there.
	TokenFile bool `json:"tokenFile"`
}

// describeSetup lets the console write commands that work as they are pasted. It asks for no pass, since one of them
// is the command that logs in. It therefore tells only a browser on this machine, whose user could see the same in
// the list of processes.
func (b *Bridge) describeSetup(c echo.Context) error {
	if b.node.Data == "" || !isFromThisMachine(c.Request()) {
		return answer(c, localSetup{}, nil)
	}
	dir, err := filepath.Abs(b.node.Data)
	if err != nil {
		return answer(c, nil, err)
	}
	setup := localSetup{TokenFile: b.guard.hasTokenIn(dir)}
	// The user's shell may not have the variable that moves the default.
	if usual, _ := datadir.Path("", ""); dir != usual || os.Getenv("MCPBRIDGE_DATA") != "" {
		setup.Data = dir
	}
	return answer(c, setup, nil)
}

// isFromThisMachine reports whether a request came over loopback, to a loopback name, and shows no sign of a proxy.
func isFromThisMachine(r *http.Request) bool {
	sender, _, _ := net.SplitHostPort(r.RemoteAddr)
	proxied := r.Header.Get("Forwarded") != "" || r.Header.Get("X-Forwarded-For") != ""
	return tokenfile.IsLoopback(sender) && tokenfile.IsLoopback(ownURL(r).Hostname()) && !proxied
}

// hasTokenIn reports whether the token file of a directory holds the operator's token.
func (g *guard) hasTokenIn(dir string) bool {
	path, err := tokenfile.File(dir)
	if err != nil {
		return false
	}
	token, err := tokenfile.Read(path)
	return err == nil && sha256.Sum256([]byte(token)) == g.token
}
