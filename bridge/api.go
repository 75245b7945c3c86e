package bridge

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/base/textfile"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
	"github.com/mcpbridge/mcpbridge/internal/server/node"
	"github.com/mcpbridge/mcpbridge/internal/server/streamable"
)

// statuses gives the HTTP status for each reason of an error. Any other reason is a bad request.
var statuses = map[string]int{
	wire.ReasonUnauthorized:    http.StatusUnauthorized,
	wire.ReasonForbidden:       http.StatusForbidden,
	wire.ReasonCredentialEnded: http.StatusGone,
	wire.ReasonUnknownGap:      http.StatusNotFound,
	wire.ReasonUnknownPattern:  http.StatusNotFound,
	wire.ReasonUnknownToken:    http.StatusNotFound,
	wire.ReasonStaleRevision:   http.StatusConflict,
	wire.ReasonAlreadyRepaired: http.StatusConflict,
	wire.ReasonNameOwned:       http.StatusConflict,
	wire.ReasonUnknownEvent:    http.StatusNotFound,
	wire.ReasonKeyReused:       http.StatusConflict,
	wire.ReasonConnectionLost:  http.StatusServiceUnavailable,
	wire.ReasonTooLarge:        http.StatusRequestEntityTooLarge,
	wire.ReasonBusy:            http.StatusTooManyRequests,
	wire.ReasonRateLimited:     http.StatusTooManyRequests,
	wire.ReasonStorage:         http.StatusServiceUnavailable,
	wire.ReasonDraining:        http.StatusServiceUnavailable,
	wire.ReasonUnavailable:     http.StatusServiceUnavailable,
}

// handler serves a request whose sender is known.
type handler func(echo.Context, *auth.Credential) error

// inTenant adapts a function that works in the sender's tenant to a handler. It keeps the tenant in memory while
// serve runs, and sends serve's result as JSON.
func (b *Bridge) inTenant(serve func(echo.Context, *auth.Credential, *node.Tenant) (any, error)) handler {
	return func(c echo.Context, who *auth.Credential) error {
		t, err := b.node.Visit(c.Request().Context(), who.Tenant)
		if err != nil {
			return answer(c, nil, err)
		}
		defer t.Leave()
		result, err := serve(c, who, t)
		return answer(c, result, err)
	}
}

// answer sends a result as JSON, or else the error. It returns nil unless sending fails.
func answer(c echo.Context, result any, err error) error {
	c.Response().Header().Set("Cache-Control", "no-store")
	if err == nil {
		return c.JSON(http.StatusOK, result)
	}
	own, ok := errors.AsType[*wire.Error](err)
	if !ok {
		return refuse(c, http.StatusBadRequest, wire.ReasonBadRequest, err.Error())
	}
	status, ok := statuses[own.Reason]
	if !ok {
		status = http.StatusBadRequest
	} else if status == http.StatusServiceUnavailable {
		c.Response().Header().Set("Retry-After", "1")
	}
	streamable.Refuse(c.Response(), status, own)
	return nil
}

// refuse answers with a JSON-RPC error, which any client of the bridge can show. It returns nil.
func refuse(c echo.Context, status int, reason, message string) error {
	streamable.Refuse(c.Response(), status, wire.Errorf(wire.CodeInvalidRequest, reason, "%s", message))
	return nil
}

// readObject reads a JSON body of at most limit bytes, under the other limits of a message.
func readObject(r *http.Request, limit int) (wire.Object, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, int64(limit)+1))
	if err != nil {
		return nil, err
	}
	if len(body) > limit {
		return nil, wire.TooLarge(limit)
	}
	body, err = textfile.Decode(body)
	if err != nil {
		return nil, fmt.Errorf("the body: %w", err)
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
