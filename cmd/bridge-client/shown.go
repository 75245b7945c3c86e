package main

import (
	"errors"
	"net/url"

	"github.com/spf13/cobra"
)

// shownTools holds the flags that choose which tools the model is shown.
type shownTools struct {
	own ownFlag
}

func (s *shownTools) addFlags(cmd *cobra.Command) {
	cmd.Flags().Var(&s.own, "own", "which of the bridge's own tools to list: all (the default), auto (those of use now) or none")
}

// addTo puts the flags into the query of /mcp.
func (s *shownTools) addTo(query url.Values) {
	if s.own != "" {
		query.Set("own", string(s.own))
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
