// Package sharedfile adds servers to the file that the background bridge publishes, and removes them.
//
// Begin with [File.Add]. copy.go takes servers from another client's config, and await.go asks the running
// bridge what became of an edit.
package sharedfile

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/mcpbridge/mcpbridge/internal/base/datadir"
	"github.com/mcpbridge/mcpbridge/internal/cli/background"
	"github.com/mcpbridge/mcpbridge/internal/client/agentconfig"
	"github.com/mcpbridge/mcpbridge/internal/client/config"
)

// lockWait is how long an edit waits for others to end.
const lockWait = 10 * time.Second

// File is the file of one data directory. It need not exist.
type File struct {
	Path   string
	data   string
	source config.Source
}

// Of returns the file that a background bridge publishes. No entry in it may point at base.
func Of(bridge background.Bridge, base *url.URL) File {
	f := File{Path: bridge.ServersFile(), data: bridge.Dir, source: config.Shared(bridge.ServersFile())}
	f.source.Bridge = base
	return f
}

// Change is what [File.Add] has done with a server.
type Change string

// The changes.
const (
	Added    Change = "added to"
	Replaced Change = "replaced in"
	Kept     Change = "already in"
)

// Anchor ties a server's command to this process's directory and PATH, unless it has its own. The bridge has those of
// whichever agent or service manager has started it.
func Anchor(server *config.Server) (err error) {
	if server.Command == nil && server.HeadersHelper == "" {
		return nil
	}
	server.Dir, err = filepath.Abs(server.Dir)
	if err != nil || server.Command == nil {
		return err
	}
	for name := range server.Env {
		if strings.EqualFold(name, "PATH") {
			return nil
		}
	}
	var folders []string
	for _, folder := range filepath.SplitList(os.Getenv("PATH")) {
		if filepath.IsAbs(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	env := map[string]string{"PATH": strings.Join(folders, string(filepath.ListSeparator))}
	maps.Copy(env, server.Env)
	server.Env = env
	return nil
}

// Check returns a server as the bridge would read it from the file, or why it would skip it.
func (f File) Check(server *config.Server) (*config.Server, error) { return f.source.Reread(server) }

// Add writes all the servers or none, and says what it did with each. Only with replace may one take the place of another
// server of its name.
func (f File) Add(ctx context.Context, servers []config.Server, replace bool) (changes []Change, err error) {
	err = f.edit(ctx, func(file *agentconfig.Servers) error {
		var taken []string
		for _, server := range servers {
			before := file.Text()
			key, exists := keyOf(file, server.Name)
			if err := file.Set(key, server.Entry()); err != nil {
				return err
			}
			switch {
			case !exists:
				changes = append(changes, Added)
			case file.Text() == before:
				changes = append(changes, Kept)
			default:
				changes, taken = append(changes, Replaced), append(taken, server.Name)
			}
		}
		if len(taken) > 0 && !replace {
			return fmt.Errorf("%s has another entry for %s; choose another name, or give --force to replace it with its rules",
				f.Path, strings.Join(taken, ", "))
		}
		_, err := f.source.LoadDraft(file.Text())
		return err
	})
	return changes, err
}

// Remove takes out all the servers of these names, or none.
func (f File) Remove(ctx context.Context, names []string) error {
	return f.edit(ctx, func(file *agentconfig.Servers) error {
		for _, name := range names {
			key, exists := keyOf(file, name)
			if !exists {
				return fmt.Errorf(`%s has no server named %q under "mcpServers"; it has %q`, f.Path, name, file.Names())
			}
			if err := file.Remove(key); err != nil {
				return err
			}
		}
		return nil
	})
}

// Names returns the names of the servers in the file.
func (f File) Names() ([]string, error) {
	file, err := agentconfig.OpenServers(f.Path)
	if err != nil {
		return nil, err
	}
	return file.Names(), nil
}

// keyOf returns the key of the entry that is published under a name, or the name itself if there is none.
func keyOf(file *agentconfig.Servers, name string) (key string, exists bool) {
	for _, key := range file.Names() {
		if config.Normalize(key) == config.Normalize(name) {
			return key, true
		}
	}
	return name, false
}

// edit saves what change does to the file, unless that fails. No other edit runs meanwhile.
func (f File) edit(ctx context.Context, change func(*agentconfig.Servers) error) error {
	if err := datadir.MakePrivate(f.data); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	lock := flock.New(f.Path + ".lock")
	if _, err := lock.TryLockContext(ctx, pollEvery); err != nil {
		return fmt.Errorf("waiting for another edit of %s: %w", f.Path, err)
	}
	defer func() { _ = lock.Unlock() }()
	file, err := agentconfig.OpenServers(f.Path)
	if err == nil {
		err = change(file)
	}
	if err != nil {
		return fmt.Errorf("%w; nothing was changed", err)
	}
	return file.Save()
}
