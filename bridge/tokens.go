package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/core/access"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
	"github.com/mcpbridge/mcpbridge/internal/server/auth"
)

func (b *Bridge) createToken(c echo.Context, who *auth.Credential) error {
	return b.mintWith(b.guard.keeper.Mint, c, who)
}

// mintWith reads a request for a token, and has mint make it.
func (b *Bridge) mintWith(mint func(context.Context, *auth.Credential, auth.Order) (*auth.Listed, error),
	c echo.Context, who *auth.Credential,
) error {
	body, err := readObject(c.Request(), 4*access.MaxScopeSize)
	if err != nil {
		return answer(c, nil, err)
	}
	order, err := readOrder(body)
	if err != nil {
		return answer(c, nil, err)
	}
	made, err := mint(c.Request().Context(), who, order)
	// Tokens for web pages are made by the thousand, so they are not logged.
	if err == nil && (made.Scope.Attach == nil || made.Scope.Attach.Origins == nil) {
		b.guard.log.Info("a token was made", "id", made.ID, "tenant", made.Tenant, "label", made.Label, "user", made.User, "by", who.Principal)
	}
	return answer(c, made, err)
}

// readOrder reads a request for a token. It is strict, since a limit on the scope that is misspelt or null
// would otherwise be no limit at all.
func readOrder(body wire.Object) (auth.Order, error) {
	var asked struct {
		Label, TTL, User string
		Scope            access.Scope
		Share            bool
	}
	if err := checkFields(body); err != nil {
		return auth.Order{}, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body.Raw()))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&asked)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return auth.Order{}, fmt.Errorf("%s cannot be a JSON %s", strings.ToLower(wrong.Field), wrong.Value)
	}
	if err != nil {
		cause := strings.TrimPrefix(err.Error(), "json: ")
		return auth.Order{}, fmt.Errorf("%.200s; a token has label, ttl, user, share and scope, and its tenant goes in the query", cause)
	}
	order := auth.Order{Label: asked.Label, Scope: asked.Scope, Share: asked.Share, User: asked.User}
	if body.Get("user") != nil && asked.User == "" { // A name that went missing must not make a token that is shared.
		return order, errors.New("user is empty; give it a name or leave it out")
	}
	if body.Get("ttl") != nil {
		order.Life, err = time.ParseDuration(asked.TTL)
		if err != nil || order.Life < time.Second {
			return order, errors.New(`ttl is a time of at least a second with its unit, such as "15m" or "720h"`)
		}
	}
	return order, nil
}

// checkFields refuses null, repeated and mixed-case fields, which encoding/json would silently accept.
func checkFields(object wire.Object) error {
	seen := map[string]bool{}
	for _, field := range object {
		switch {
		case !field.Value.Exists():
			return fmt.Errorf("the field %s is null; give it a value or leave it out", wire.Quote(field.Key))
		case seen[field.Key] || field.Key != strings.ToLower(field.Key):
			return fmt.Errorf("the field %s must be given once, in lower case", wire.Quote(field.Key))
		}
		seen[field.Key] = true
		if err := checkFields(field.Value.Object()); err != nil {
			return err
		}
	}
	return nil
}

func (b *Bridge) listTokens(c echo.Context, who *auth.Credential) error {
	allTenants := who.IsOperator() && !c.QueryParams().Has("tenant")
	page, more, err := b.guard.keeper.List(c.Request().Context(), who, allTenants, c.QueryParam("after"))
	result := map[string]any{"tokens": page}
	if more {
		result["next"] = page[len(page)-1].ID
	}
	return answer(c, result, err)
}

func (b *Bridge) revokeToken(c echo.Context, who *auth.Credential) error {
	tenant, err := b.guard.keeper.Revoke(c.Request().Context(), who, c.Param("id"))
	if err == nil {
		b.guard.log.Info("a token was revoked", "id", c.Param("id"), "tenant", tenant, "by", who.Principal)
	}
	return answer(c, struct{}{}, err)
}
