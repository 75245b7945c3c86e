package mcphttp

import (
	"net/http"
	"testing"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

func TestMethodCannotHideFromAGatewayInBase64(t *testing.T) {
	if Check(http.Header{"Mcp-Method": {"=?base64?dG9vbHMvY2FsbA==?="}}, Standard(wire.New(wire.MethodCallTool, nil))) == nil {
		t.Fatal("it was accepted")
	}
}
