package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// units are each 1,024 times the one before.
var units = []string{"B", "KiB", "MiB", "GiB", "TiB"}

// Bytes is a flag for a positive number of bytes, KiB, MiB, GiB or TiB.
type Bytes int64

// Type implements [pflag.Value].
func (b *Bytes) Type() string { return "size" }

func (b *Bytes) String() string {
	for i := len(units) - 1; i > 0; i-- {
		if *b != 0 && *b%(1<<(10*i)) == 0 {
			return fmt.Sprint(int64(*b)>>(10*i), units[i])
		}
	}
	return fmt.Sprint(int64(*b))
}

// Set implements [pflag.Value].
func (b *Bytes) Set(text string) error {
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	suffix := cmp.Or(text[len(number):], "B")
	unit := slices.IndexFunc(units, func(unit string) bool { return strings.EqualFold(unit, suffix) })
	n, err := strconv.ParseInt(strings.TrimSpace(number), 10, 64)
	if err != nil || unit < 0 || n < 1 || n > math.MaxInt64>>(10*unit) {
		return errors.New("a size is a positive whole number of bytes, KiB, MiB or GiB, such as 64MiB")
	}
	*b = Bytes(n << (10 * unit))
	return nil
}

// Size is a flag for the limit of a message.
type Size int

// Type implements [pflag.Value].
func (s *Size) Type() string { return "size" }

func (s *Size) String() string { return new(Bytes(*s)).String() }

// Set implements [pflag.Value].
func (s *Size) Set(text string) error {
	var b Bytes
	if err := b.Set(text); err != nil {
		return err
	}
	*s = Size(min(b, math.MaxInt32))
	return wire.CheckLimit(int(*s))
}

// Choice is a flag for one of a few words.
type Choice struct {
	Value string
	Of    []string
}

// Type implements [pflag.Value].
func (c *Choice) Type() string { return strings.Join(c.Of, "|") }

func (c *Choice) String() string { return c.Value }

// Set implements [pflag.Value].
func (c *Choice) Set(text string) error {
	if !slices.Contains(c.Of, strings.ToLower(text)) {
		return fmt.Errorf("it takes one of %s", strings.Join(c.Of, ", "))
	}
	c.Value = strings.ToLower(text)
	return nil
}

// Count is a flag for a positive number, written in base ten.
type Count int

// Type implements [pflag.Value].
func (c *Count) Type() string { return "number" }

func (c *Count) String() string { return strconv.Itoa(int(*c)) }

// Set implements [pflag.Value].
func (c *Count) Set(text string) error {
	// Some programs write 5 as 5.0 in JSON. 5.000 is refused, since it may mean five thousand.
	n, err := strconv.Atoi(strings.ReplaceAll(strings.TrimSuffix(text, ".0"), "_", ""))
	if err != nil || n < 1 || n > 1e9 {
		return errors.New("it takes a whole number from 1 to 1000000000")
	}
	*c = Count(n)
	return nil
}
