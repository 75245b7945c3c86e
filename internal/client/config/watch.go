package config

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"time"
)

// WatchEvery is how often the files are looked at. Unlike notifications, polling also works through
// links, for editors that save by renaming, and on network drives.
const WatchEvery = 500 * time.Millisecond

// stamp changes when a file does, or when a directory gains or loses a file. It is zero for one that is missing.
type stamp struct {
	size, modified int64
	mode           os.FileMode
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() && !info.IsDir() { // A pipe can be read only once.
		return stamp{}
	}
	return stamp{info.Size(), info.ModTime().UnixNano(), info.Mode()}
}

func (s stamp) String() string { return fmt.Sprintf("%d-%d", s.modified, s.size) }

// VersionOf returns a text that changes when a file does. It is never empty.
func VersionOf(path string) string { return stampOf(path).String() }

// Versions returns the [VersionOf] each of the files as it was when c was loaded, by its absolute path.
func (s Source) Versions(c *Config) map[string]string {
	versions := map[string]string{}
	for _, path := range s.Files {
		if absolute, err := filepath.Abs(path); err == nil {
			versions[absolute] = c.stamps[path].String()
		}
	}
	return versions
}

// watch notes the state of a file or a directory before it is first read, so that no later change is missed.
func (c *Config) watch(path string) {
	if _, watched := c.stamps[path]; !watched {
		c.stamps[path] = stampOf(path)
	}
}

// Watch loads again whenever a file that went into c has changed and then come to rest, until ctx
// ends. Unlike at the start, an empty list is no error: its last server was removed.
func (s Source) Watch(ctx context.Context, c *Config, loaded func(*Config, error)) {
	tick := time.NewTicker(WatchEvery)
	defer tick.Stop()
	previous := c.stamps
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		now := map[string]stamp{}
		for path := range c.stamps {
			now[path] = stampOf(path)
		}
		changed, atRest := !maps.Equal(now, c.stamps), maps.Equal(now, previous)
		previous = now
		if !changed || !atRest {
			continue
		}
		var err error
		c, err = s.Load()
		if errors.Is(err, ErrEmpty) {
			err = nil
		}
		loaded(c, err)
	}
}
