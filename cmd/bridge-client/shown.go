package main

import (
	"errors"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
)

// shownTools holds the flags that choose which tools the model is shown.
type shownTools struct {
	own    ownFlag
	search bool
	keep   []string
}

func (s *shownTools) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&s.own, "own", "which of the bridge's own tools to list: all (the default), auto (those of use now) or none")
	cmd.Flags().BoolVar(&s.search, "search", false, "list only a search tool and the tools that call what it finds")
	cmd.Flags().StringSliceVar(&s.keep, "keep", nil, "keep the tools that match these `globs` listed beside the search tool; implies --search")
}

func (s *shownTools) searches() bool { return s.search || len(s.keep) > 0 }

// addTo puts the flags into the query of /mcp.
func (s *shownTools) addTo(query url.Values) {
	if s.own != "" {
		query.Set("own", string(s.own))
	}
	if s.searches() {
		query.Set("search", "1")
	}
	if len(s.keep) > 0 {
		query.Set("keep", strings.Join(s.keep, ","))
	}
}

// ownFlag is the value of --own. It is checked here, since stdio may start long before the bridge does.
type ownFlag string

func (o *ownFlag) Type() string   { return "which" }
func (o *ownFlag) String() string { return string(*o) }

func (o *ownFlag) Set(text string) error {
	if text != "all" && text != "auto" && text != "none" {
		return errors.New("it must be all, auto or none")
	}
	*o = ownFlag(text)
	return nil
}
