package sharedfile

import (
	"errors"
	"fmt"
	"slices"

	"github.com/mcpbridge/mcpbridge/internal/client/config"
)

var errNotTheSame = errors.New("its copy would not be read as the same server, " +
	"as when a value holds a ${…} that is not meant as a variable")

// Copies returns the servers of another client's config as they are to be added, each with the rules that it has there. With
// names, it takes only those. The skipped ones include each server that cannot be copied exactly.
func (f File) Copies(from *config.Config, names []string) (copies []config.Server, skipped []config.Skipped, err error) {
	wanted := func(name string) bool {
		return len(names) == 0 || slices.ContainsFunc(names, func(given string) bool { return config.Normalize(given) == name })
	}
	var known []string
	for _, entry := range from.Skipped {
		known = append(known, entry.Name)
		if wanted(entry.Name) {
			skipped = append(skipped, entry)
		}
	}
	for _, server := range from.Servers {
		known = append(known, server.Name)
		if !wanted(server.Name) {
			continue
		}
		if err := f.prepareCopy(&server); err != nil {
			skipped = append(skipped, config.Skipped{Name: server.Name, Reason: err.Error(), Fault: true})
		} else {
			copies = append(copies, server)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, config.Normalize(name)) {
			return nil, nil, fmt.Errorf("no server there is named %q; there are %q", name, known)
		}
	}
	return copies, skipped, nil
}

// prepareCopy anchors a server, and proves that the bridge would read its entry as that very server, rules and all.
func (f File) prepareCopy(server *config.Server) error {
	if err := Anchor(server); err != nil {
		return err
	}
	reread, err := f.Check(server)
	if err != nil {
		return fmt.Errorf("its copy could not be read: %w", err)
	}
	if !reread.Equal(server) {
		return errNotTheSame
	}
	return nil
}
