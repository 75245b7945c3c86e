package catalog

import (
	"bytes"
	"encoding/json"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// bytesPerToken is the usual rule of thumb for English and JSON. Each model has a tokenizer of its own.
const bytesPerToken = 4

// Cost is what the definitions of some tools add to each request that an agent sends its model.
type Cost struct {
	Tools  int `json:"tools"`
	Bytes  int `json:"bytes"`  // as compact JSON
	Tokens int `json:"tokens"` // an estimate
}

// Add counts one more definition.
func (c *Cost) Add(definition wire.Raw) {
	var compact bytes.Buffer
	_ = json.Compact(&compact, definition) // A Raw is valid JSON.
	c.Tools++
	c.Bytes += compact.Len()
	c.Tokens = (c.Bytes + bytesPerToken - 1) / bytesPerToken
}
