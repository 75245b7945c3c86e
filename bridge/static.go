package bridge

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/server/authserver"
	"github.com/mcpbridge/mcpbridge/web"
)

// policy is the Content-Security-Policy. It lets the console load only its own files, and forbids turning
// text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; media-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

const script = "text/javascript; charset=utf-8"

// files holds the embedded files by route. Their types are given here because the system's table of types
// may be wrong.
var files = map[string]struct{ name, contentType, preamble string }{
	"/":                      {"console/index.html", "text/html; charset=utf-8", ""},
	"/console/main.js":       {"console/main.js", script, ""},
	authserver.AuthorizePath: {"console/consent.html", "text/html; charset=utf-8", ""},
	"/console/consent.js":    {"console/consent.js", script, ""},
	"/console/style.css":     {"console/style.css", "text/css; charset=utf-8", ""},
	"/console/icon.svg":      {"console/icon.svg", "image/svg+xml", ""},
	// The preamble makes this bridge the default of a page that imports the library from it.
	"/mcpbridge.js": {"mcpbridge.js", script, `const mcpbridgeURL=new URL(".",import.meta.url).href;`},
}

func (b *Bridge) serveFiles(prefix string) error {
	for route, file := range files {
		if !b.hasConsole && strings.HasPrefix(file.name, "console/") {
			continue
		}
		isConsent := route == authserver.AuthorizePath
		if isConsent && b.guard.oauth == nil {
			continue
		}
		content, err := web.Files.ReadFile("dist/" + file.name)
		if err != nil {
			return err
		}
		content = append([]byte(file.preamble), content...)
		tag := fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))
		b.router.Match([]string{http.MethodGet, http.MethodHead}, prefix+route, func(c echo.Context) error {
			header := c.Response().Header()
			header.Set("Content-Type", file.contentType)
			header.Set("Content-Security-Policy", policy)
			// An agent may open the consent page in a pop-up, and needs its link to that window.
			if !isConsent {
				header.Set("Cross-Origin-Opener-Policy", "same-origin")
			}
			header.Set("Referrer-Policy", "same-origin")
			header.Set("Cache-Control", "no-cache")
			header.Set("ETag", tag)
			http.ServeContent(c.Response(), c.Request(), "", time.Time{}, bytes.NewReader(content))
			return nil
		})
	}
	if prefix != "" && b.hasConsole { // the console's own links are relative
		b.router.GET(prefix, func(c echo.Context) error { return c.Redirect(http.StatusFound, prefix+"/") })
	}
	return nil
}
