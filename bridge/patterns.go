package bridge

import (
	"context"
	"errors"
	"slices"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/events/eventlog"
	"github.com/mcpbridge/mcpbridge/internal/events/patternrun"
	"github.com/mcpbridge/mcpbridge/internal/events/service"
	"github.com/mcpbridge/mcpbridge/internal/protocol/catalog"
	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/patternfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
)

// These handlers serve the console. An administrator sees every session's patterns, and a user their own.

var errNoPattern = wire.Errorf(wire.CodeNotFound, wire.ReasonUnknownPattern, "there is no such pattern")

// patternRow is a pattern in the console's list. Its owner is a plain session ID.
type patternRow struct {
	patternrun.Summary
	User string `json:"user,omitempty"`
}

func patternsOf(ctx context.Context, who *auth.Credential, t *node.Tenant) ([]patternRow, error) {
	all, err := t.Events.ListPatterns(ctx, "")
	rows, may := []patternRow{}, who.Scope.Call
	for _, summary := range all {
		row := patternRow{Summary: summary}
		row.User, row.Owner = ident.SplitSession(summary.Owner)
		inScope := may.Sessions.Allow(row.Owner) && may.Events.Allow(catalog.EventName(eventlog.OwnHost, eventlog.OutcomeName))
		if who.Scope.Administer || row.User == who.User && inScope {
			rows = append(rows, row)
		}
	}
	return rows, err
}

// patternIn returns the pattern that a request names, unless the console's user is not shown it.
func patternIn(c echo.Context, who *auth.Credential, t *node.Tenant) (service.Pattern, error) {
	named := service.Pattern{ID: c.Param("id")}
	if who.Scope.Administer {
		return named, nil
	}
	own, err := patternsOf(c.Request().Context(), who, t)
	if err == nil && !slices.ContainsFunc(own, func(row patternRow) bool { return row.ID == named.ID }) {
		err = errNoPattern
	}
	return named, err
}

func listPatterns(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	return patternsOf(c.Request().Context(), who, t)
}

func inspectPattern(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	named, err := patternIn(c, who, t)
	if err != nil {
		return nil, err
	}
	return t.Events.InspectPattern(c.Request().Context(), named)
}

func deletePattern(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	named, err := patternIn(c, who, t)
	if err != nil {
		return nil, err
	}
	return struct{}{}, t.Events.DeletePattern(c.Request().Context(), named)
}

// submitPattern creates or tries a pattern, as an agent with the credential and this query would. With keepEnded it
// creates none that would replace a pattern that has ended, so that the console can ask first.
func (b *Bridge) submitPattern(c echo.Context, who *auth.Credential, t *node.Tenant) (any, error) {
	view, err := viewOf(c.Request(), who, "")
	if err != nil {
		return nil, err
	}
	body, err := readObject(c.Request(), b.node.Host.MaxMessage)
	if err != nil {
		return nil, err
	}
	documents, err := patternfile.Read(body.Get("text").Text())
	if err != nil {
		return nil, err
	}
	if len(documents) > 1 {
		return nil, errors.New("give one pattern at a time")
	}
	if !who.Scope.Administer {
		if err := t.Relay.CheckPattern(c.Request().Context(), view, documents[0]); err != nil {
			return nil, err
		}
	}
	draft := service.Draft{Owner: view.Query(), Document: string(documents[0])}
	if body.Get("dryRun").IsTrue() {
		return t.Events.DryRun(c.Request().Context(), draft)
	}
	if body.Get("keepEnded").IsTrue() {
		name := documents[0].Get("name").Text()
		own, err := t.Events.ListPatterns(c.Request().Context(), draft.Owner.Session)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(own, func(old patternrun.Summary) bool { return old.Name == name && !old.Ended.IsZero() }) {
			return map[string]string{"wouldReplace": name}, nil
		}
	}
	return t.Events.CreatePattern(c.Request().Context(), draft)
}
