package bridge

import (
	"errors"
	"net/http"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/mcpbridge/mcpbridge/internal/home"
	"github.com/mcpbridge/mcpbridge/internal/patternfile"
)

// routeConsolePatterns serves the console, whose user is the operator and sees every session's patterns.
func (b *Bridge) routeConsolePatterns(path string) {
	patterns, guards := b.node.Default.Home, []echo.MiddlewareFunc{b.guard.checkOwnOrigin, b.checkPass}
	b.router.GET(path, func(c echo.Context) error {
		all, err := patterns.ListPatterns(c.Request().Context(), "")
		return answer(c, all, err)
	}, guards...)
	b.router.POST(path, b.submitPattern, guards...)
	b.router.GET(path+"/:id", func(c echo.Context) error {
		detail, err := patterns.InspectPattern(c.Request().Context(), home.Pattern{ID: c.Param("id")})
		return answer(c, detail, err)
	}, guards...)
	b.router.DELETE(path+"/:id", func(c echo.Context) error {
		return answer(c, struct{}{}, patterns.DeletePattern(c.Request().Context(), home.Pattern{ID: c.Param("id")}))
	}, guards...)
}

func (b *Bridge) checkPass(next echo.HandlerFunc) echo.HandlerFunc {
	return func(c echo.Context) error {
		pass := strings.TrimPrefix(c.Request().Header.Get("Authorization"), "Bearer ")
		if _, ok := b.logins.Check(pass); !ok && b.guard.token != nil {
			return refuse(c, http.StatusUnauthorized, "unauthorized", "log in first")
		}
		return next(c)
	}
}

// submitPattern creates or tries a pattern, as an agent with the token and this query would.
func (b *Bridge) submitPattern(c echo.Context) error {
	view, body, err := b.readPost(c.Request())
	if err != nil {
		return answer(c, nil, err)
	}
	documents, err := patternfile.Read(body.Get("text").Text())
	switch ctx := c.Request().Context(); {
	case err != nil:
		return answer(c, nil, err)
	case len(documents) > 1:
		return answer(c, nil, errors.New("give one pattern at a time"))
	case body.Get("dryRun").IsTrue():
		found, err := b.node.Default.Home.DryRun(ctx, home.Draft{Owner: view.Query(), Document: string(documents[0])})
		return answer(c, found, err)
	default:
		summary, err := b.node.Default.Home.CreatePattern(ctx, home.Draft{Owner: view.Query(), Document: string(documents[0])})
		return answer(c, summary, err)
	}
}
