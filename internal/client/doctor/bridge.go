package doctor

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/mcpbridge/mcpbridge/internal/base/tokenfile"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/httpconn"
	"github.com/mcpbridge/mcpbridge/internal/client/publish"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
	"github.com/mcpbridge/mcpbridge/internal/hosting/dial"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

const seeTheLog = "look at the bridge's log; for one in the background, run bridge-server logs"

// get returns the status and the body of a route of the bridge. It follows no redirect.
func (d *doctor) get(ctx context.Context, path string, header http.Header) (int, string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.Bridge.JoinPath(path).String(), nil)
	if err != nil {
		return 0, "", err
	}
	maps.Copy(request.Header, header)
	response, err := d.Transport.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, int64(d.Limit)))
	return response.StatusCode, string(body), err
}

func (d *doctor) authorization() (http.Header, error) {
	return dial.Authorization(d.Bridge, "", d.Data)
}

// checkBridge reports whether the bridge is ready. With start, it first starts one that is not running.
func (d *doctor) checkBridge(ctx context.Context, start bool) bool {
	const subject = "bridge"
	local, noData := background.In(d.Data)
	_, remote := background.Address(d.Bridge)
	state := " is ready"
	if start && noData == nil && !background.Serving(ctx, d.Bridge) {
		if err := local.Request(ctx, d.Bridge); err != nil {
			d.fail(subject, err.Error(), "put that right, and try it with bridge-server start")
			return false
		}
		state = " was not running, so it was started as an agent would start it"
	}
	status, body, err := d.get(ctx, "readyz", nil)
	verdict, warnings, _ := strings.Cut(body, "\n")
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case untrusted:
		d.fail(subject, err.Error(), "give its authority's certificate with --ca-file, or use the name that its certificate is for")
	case err != nil && remote == nil:
		d.fail(subject, fmt.Sprintf("nothing answers at %s: %v", d.Bridge, err),
			"run bridge-server start, or name another bridge with --bridge")
	case err != nil:
		d.fail(subject, fmt.Sprintf("nothing answers at %s: %v", d.Bridge, err), "check --bridge, your network and any HTTPS_PROXY")
	case status == http.StatusServiceUnavailable:
		d.fail(subject, fmt.Sprintf("%s is not ready: %s", d.Bridge, verdict), "wait for it; if this lasts, "+seeTheLog)
	case status != http.StatusOK || verdict != "ok":
		d.fail(subject, fmt.Sprintf("%s answers HTTP %d, but not as a bridge does", d.Bridge, status),
			"give the bridge's base URL with --bridge; if another program has the port, choose another one there")
		return false
	default:
		if pid, _ := local.Process(); pid != 0 && remote == nil {
			state += fmt.Sprintf("; the background bridge is process %d, and logs to %s", pid, local.LogFile())
		}
		d.pass(subject, d.Bridge.String()+state)
	}
	if !strings.HasPrefix(verdict, "<") { // A proxy's error page has no warnings.
		for warning := range strings.Lines(warnings) {
			d.fail("storage", warning, seeTheLog)
		}
	}
	return err == nil && status == http.StatusOK
}

// checkToken reports whether the bridge lets this user call tools.
func (d *doctor) checkToken(ctx context.Context) bool {
	const subject = "token"
	source, _ := tokenfile.File(d.Data)
	cure := "give the bridge's own --data, or set " + tokenfile.Variable + " to its token"
	if os.Getenv(tokenfile.Variable) != "" {
		source, cure = tokenfile.Variable, "correct "+tokenfile.Variable+", or unset it for a bridge on this machine"
	}
	header, err := d.authorization()
	if err != nil {
		d.fail(subject, err.Error(), cure)
		return false
	}
	sent := header.Get("Authorization") != ""
	status, _, err := d.get(ctx, "api/hosts", header)
	switch {
	case err != nil:
		d.fail(subject, err.Error(), seeTheLog)
	case status == http.StatusOK && sent:
		d.pass(subject, "the one in "+source+" is accepted")
	case status == http.StatusOK:
		d.pass(subject, "the bridge asks for none")
	case status == http.StatusUnauthorized && sent:
		d.fail(subject, "the one in "+source+" is refused", cure)
	case status == http.StatusUnauthorized:
		d.fail(subject, "none was found", cure)
	case status == http.StatusForbidden:
		d.fail(subject, "the one in "+source+" may not call tools", "make one that may, with bridge-server token create --tool '*'")
	default:
		d.fail(subject, fmt.Sprintf("the bridge answers HTTP %d", status), seeTheLog)
	}
	return err == nil && status == http.StatusOK
}

// checkCall calls a tool over HTTP. It returns the bridge's version, or nothing if the call failed.
func (d *doctor) checkCall(ctx context.Context) string {
	version, err := d.callTestTool(ctx, httpconn.New(httpconn.Options{
		URL: d.Bridge.JoinPath("mcp"), Peer: "the bridge", Limit: d.Limit, Log: slog.New(slog.DiscardHandler),
		Transport: d.Transport, Header: d.authorization,
	}))
	if err != nil {
		d.fail("call", err.Error(), "if there is a proxy, have it pass POSTs to /mcp without buffering; otherwise "+seeTheLog)
		return ""
	}
	d.pass("call", testTool+" answered")
	return version
}

func ownVersion() string { return wire.Implementation.Get("version").Text() }

// versionOf runs one of our commands to learn its version.
func versionOf(ctx context.Context, program string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	out, err := exec.CommandContext(ctx, program, "--version").Output() // It is the user's own program.
	_, version, _ := strings.Cut(strings.TrimSpace(string(out)), " version ")
	return version, err
}

// checkVersions compares this program with the running bridge, if that is known, and with the bridge-server that it would start.
func (d *doctor) checkVersions(ctx context.Context, running string) {
	const subject, reinstall = "versions", "install both commands from one release"
	differs := func(what, version string) string {
		return fmt.Sprintf("%s is %s, and bridge-client is %s", what, version, ownVersion())
	}
	cure := "they work together, but upgrade the older one for all features"
	if _, remote := background.Address(d.Bridge); remote == nil {
		cure = "restart the bridge; for one in the background, run bridge-server stop"
		server, err := background.FindServer()
		var installed string
		if err == nil {
			installed, err = versionOf(ctx, server)
		}
		if err != nil {
			d.warn(subject, "agents cannot start the bridge: "+err.Error(), reinstall)
			return
		}
		if installed != ownVersion() {
			d.warn(subject, differs(server, installed), reinstall)
			return
		}
	}
	if running != "" && running != ownVersion() {
		d.warn(subject, differs("the running bridge", running), cure)
	} else {
		d.pass(subject, ownVersion())
	}
}

// checkPublished asks each process on this machine that publishes servers about them.
func (d *doctor) checkPublished(ctx context.Context) {
	reports, err := supervise.Ask(ctx, d.Data, "")
	if err != nil {
		d.fail("servers", err.Error(), "end that process, and publish its servers again")
	}
	for _, report := range reports {
		if report.Problem != "" {
			d.fail("servers", report.Problem, fmt.Sprintf("correct the file; process %d then reads it again by itself", report.PID))
		}
		for _, server := range report.Servers {
			subject, finding := "server "+server.Name, strings.TrimSuffix(string(server.State)+": "+server.LastError, ": ")
			switch server.State {
			case publish.Attached:
				d.pass(subject, fmt.Sprintf("attached, by process %d", report.PID))
			case publish.Starting:
				d.warn(subject, finding, "wait for it; if this lasts, run its command yourself to see what it waits for")
			case publish.Connecting:
				d.warn(subject, finding,
					"it dials the bridge again by itself; if this lasts, check the --bridge and the token that it was given")
			default:
				d.fail(subject, finding, "put that right, and run bridge-client restart "+server.Name)
			}
		}
	}
}

// checkHosts looks at the hosts as the bridge sees them, which includes pages and those of other machines.
func (d *doctor) checkHosts(ctx context.Context) {
	var answer struct {
		Hosts []struct {
			Name, State string
			Withheld    map[string]string
		}
	}
	header, _ := d.authorization() // checkToken has passed.
	_, body, err := d.get(ctx, "api/hosts", header)
	if err == nil {
		err = json.Unmarshal([]byte(body), &answer)
	}
	switch {
	case err != nil:
		d.fail("hosts", err.Error(), seeTheLog)
	case len(answer.Hosts) == 0:
		d.warn("hosts", "none is attached, so agents have no tools to call yet",
			"run bridge-client tui, or add a server with bridge-client add NAME -- COMMAND")
	default:
		d.pass("hosts", fmt.Sprintf("%d attached", len(answer.Hosts)))
	}
	for _, host := range answer.Hosts {
		if host.State == "unresponsive" {
			d.fail("host "+host.Name, "it is attached, but handles no messages",
				"restart it or, if it is a page, bring its tab to the front")
		}
		for _, tool := range slices.Sorted(maps.Keys(host.Withheld)) {
			d.warn("host "+host.Name, fmt.Sprintf("agents do not get its tool %s: %s", tool, host.Withheld[tool]),
				"correct the tool in its server")
		}
	}
}
