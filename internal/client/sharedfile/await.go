package sharedfile

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/base/syncx"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
	"github.com/mcpbridge/mcpbridge/internal/client/supervise"
)

const (
	// StartWait is how long [File.Await] waits for servers to start.
	StartWait = 30 * time.Second

	pollEvery = 50 * time.Millisecond
)

// ErrNotPublished says that no running process publishes the file.
var ErrNotPublished = errors.New("no running bridge publishes the file")

// Await waits until the process that publishes the file has read it as it is now, and the servers of these names are attached
// or have failed. It returns their statuses, of which some are still starting if [StartWait] has passed.
func (f File) Await(ctx context.Context, names []string) ([]supervise.Status, error) {
	for deadline := time.Now().Add(StartWait); ; {
		reports, err := supervise.Ask(ctx, f.data, "")
		i := slices.IndexFunc(reports, func(r supervise.Report) bool { return r.Files[f.Path] != "" })
		if i < 0 {
			return nil, errors.Join(ErrNotPublished, err)
		}
		report, late := reports[i], time.Now().After(deadline)
		current := report.Files[f.Path] == config.VersionOf(f.Path)
		statuses := slices.DeleteFunc(report.Servers, func(s supervise.Status) bool { return !slices.Contains(names, s.Name) })
		switch {
		case current && report.Problem != "":
			return nil, errors.New("the bridge cannot read its servers: " + report.Problem)
		case current && (late || !slices.ContainsFunc(statuses, supervise.Status.IsStarting)):
			return statuses, nil
		case late:
			return nil, errors.New("the bridge has not read the file again; see bridge-server logs")
		case !syncx.Sleep(ctx, pollEvery):
			return nil, context.Cause(ctx)
		}
	}
}
