package supervise

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/proc"
)

// Limits of a headers helper, which is a command that prints the headers for a remote server.
const (
	HelperTimeout   = 10 * time.Second
	maxHelperOutput = 64 << 10
)

// runHelper returns the headers that an entry's helper prints. No error quotes its output.
func runHelper(entry *config.Server, timeout time.Duration) (map[string]string, error) {
	cmd, err := proc.Shell(entry.HeadersHelper, nil, entry.Dir)
	if err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	family, err := proc.Start(cmd, cmd.Start)
	if err != nil {
		return nil, err
	}
	defer family.Kill()
	timer := time.AfterFunc(timeout, func() {
		family.Kill()
		_ = output.Close()
	})

	// Reading stops after one JSON value, since a process that the helper started may hold the pipe open.
	var headers map[string]string
	limited := &io.LimitedReader{R: output, N: maxHelperOutput}
	text := transform.NewReader(limited, unicode.BOMOverride(transform.Nop)) // PowerShell may print a byte order mark, or UTF-16
	decodeErr := json.NewDecoder(text).Decode(&headers)
	tooLong := decodeErr != nil && limited.N == 0
	if tooLong {
		family.Kill()
	}
	exitErr := cmd.Wait()
	inTime := timer.Stop()

	switch {
	case tooLong:
		return nil, errors.New("it printed more than the limit of 64 KiB")
	case exitErr != nil && !inTime:
		return nil, fmt.Errorf("it did not end within %v", timeout)
	case exitErr != nil:
		return nil, exitErr
	case decodeErr != nil:
		return nil, errors.New(`it must print a JSON object such as {"Authorization": "…"}`)
	}
	return headers, nil
}
