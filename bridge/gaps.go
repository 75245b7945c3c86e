package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpbridge/mcpbridge/internal/home"
	"github.com/mcpbridge/mcpbridge/internal/relay"
	"github.com/mcpbridge/mcpbridge/internal/streamable"
	"github.com/mcpbridge/mcpbridge/internal/wire"
)

// statuses are those of the reasons that are not a bad request.
var statuses = map[string]int{
	"unknown_gap": http.StatusNotFound, "unknown_pattern": http.StatusNotFound,
	"stale_revision": http.StatusConflict, "repaired": http.StatusConflict,
	"too_large": http.StatusRequestEntityTooLarge, "busy": http.StatusTooManyRequests,
	"storage": http.StatusServiceUnavailable, "draining": http.StatusServiceUnavailable,
}

// answer sends a result as JSON, or else the error. It returns nil unless sending fails.
func answer(c echo.Context, result any, err error) error {
	c.Response().Header().Set("Cache-Control", "no-store")
	if err == nil {
		return c.JSON(http.StatusOK, result)
	}
	own, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return refuse(c, http.StatusBadRequest, "bad_request", err.Error())
	}
	status, ok := statuses[own.Reason]
	if !ok {
		status = http.StatusBadRequest
	}
	streamable.Refuse(c.Response(), status, own)
	return nil
}

func (b *Bridge) gap(c echo.Context) error {
	view, err := b.view(c.Request(), "")
	if err != nil {
		return answer(c, nil, err)
	}
	gap, err := b.node.Default.Home.FindGap(c.Request().Context(), c.Param("id"), view.Query().Session)
	return answer(c, gap, err)
}

func (b *Bridge) repair(c echo.Context) error {
	view, body, err := b.readPost(c.Request())
	if err != nil {
		return answer(c, nil, err)
	}
	revision, ok := body.Get("expectedCompletenessRevision").Int()
	if !ok || !body.Get("events").IsArray() {
		return answer(c, nil, errors.New("a repair needs expectedCompletenessRevision, an integer, and events, a list that is empty if none were missed"))
	}
	gap, err := b.node.Default.Home.Repair(c.Request().Context(), home.Repair{Gap: c.Param("id"), Session: view.Query().Session, Revision: revision, Events: body.Get("events").Items()})
	return answer(c, gap, err)
}

// readPost returns whom a request acts as, and its body.
func (b *Bridge) readPost(r *http.Request) (*relay.View, wire.Object, error) {
	view, err := b.view(r, "")
	if err != nil {
		return nil, nil, err
	}
	body, err := b.readObject(r)
	return view, body, err
}

// readObject reads a JSON body under the limits of a message.
func (b *Bridge) readObject(r *http.Request) (wire.Object, error) {
	limit := b.node.Host.MaxMessage
	body, err := io.ReadAll(io.LimitReader(transform.NewReader(r.Body, unicode.BOMOverride(transform.Nop)), int64(limit)+1))
	if err != nil {
		return nil, err
	} else if len(body) > limit {
		return nil, wire.TooLarge(limit)
	}
	var object json.RawMessage
	if err := json.Unmarshal(body, &object); err != nil || !wire.Raw(object).IsObject() {
		return nil, errors.New("the body must be a JSON object")
	}
	if _, err := wire.Parse(wire.New("check", wire.Object{{Key: "body", Value: wire.Raw(object)}}).Encode()); err != nil {
		return nil, fmt.Errorf("the body: %w", err)
	}
	return wire.Raw(object).Object(), nil
}
