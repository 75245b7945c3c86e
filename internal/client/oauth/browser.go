package oauth

import (
	"os"
	"os/exec"
	"runtime"
)

// OpenBrowser shows an http or https URL in $BROWSER, or else the system's own. The browser is the
// person's, so it is left running.
func OpenBrowser(address string) error {
	command := []string{"xdg-open"}
	switch browser := os.Getenv("BROWSER"); {
	case browser != "":
		command = []string{browser}
	case runtime.GOOS == "darwin":
		command = []string{"open"}
	case runtime.GOOS == "windows":
		command = []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	cmd := exec.Command(command[0], append(command[1:], address)...) //nolint:gosec,noctx // no shell reads the URL
	if err := cmd.Start(); err != nil {
		return err
	}
	return cmd.Process.Release()
}
