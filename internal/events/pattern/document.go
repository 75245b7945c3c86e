package pattern

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpbridge/mcpbridge/internal/protocol/ident"
	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)
	settings  = []string{"name", "description", "session", "once", "expires", "lateness", "clockError", "patience", "by"}
)

// parser keeps the first mistake, and reads on with harmless values.
type parser struct {
	*Pattern
	by      *expression // for the steps that have none of their own
	written int         // how many steps the document has had so far
	mistake *Mistake
}

// Parse checks a JSON document. Its error is a [*Mistake].
func Parse(document []byte) (*Pattern, error) {
	var compact bytes.Buffer
	if len(document) > MaxDocument {
		return nil, &Mistake{Problem: fmt.Sprintf("the pattern is larger than the limit of %d KiB", MaxDocument>>10)}
	}
	if err := json.Compact(&compact, document); err != nil {
		return nil, &Mistake{Problem: "the pattern is not JSON: " + err.Error()}
	}
	p := &parser{Pattern: &Pattern{}}
	p.document(compact.Bytes())
	if p.mistake != nil {
		return nil, p.mistake
	}
	p.root.markEager(true)
	return p.Pattern, nil
}

func (p *parser) fail(path, format string, args ...any) {
	if p.mistake == nil {
		p.mistake = &Mistake{path, fmt.Sprintf(format, args...)}
	}
}

func (p *parser) document(raw wire.Raw) {
	if !raw.IsObject() {
		p.fail("", "a pattern is an object with a name and one operator")
		return
	}
	f := p.fields("", raw)
	p.Name = f.text("name")
	if !validName.MatchString(p.Name) {
		p.fail("name", "give 1 to 64 letters, digits, dots, hyphens or underscores, beginning with a letter or digit")
	}
	f.text("description")
	p.Session = f.text("session")
	if err := ident.CheckSession(p.Session); err != nil {
		p.fail("session", "%v", err)
	}
	p.Once = f.Get("once").IsTrue()
	if f.has("once") && !f.Get("once").IsBool() {
		p.fail("once", "must be true or false")
	}
	p.Lateness = f.span("lateness", DefaultLateness, day)
	p.clockError = f.span("clockError", DefaultClockError, time.Hour)
	p.patience = f.span("patience", DefaultPatience, MaxSpan)
	if at, err := time.Parse(time.RFC3339, f.Get("expires").Text()); err == nil {
		p.deadline = at
	} else if p.lifetime = f.span("expires", 0, MaxLifetime); f.has("expires") && p.lifetime == 0 {
		p.fail("expires", "must be longer than zero")
	}
	p.by = p.expression(f, "by", nil)
	p.root, _ = p.operator(f, nil, 1, settings)
	for _, step := range p.steps {
		p.keyed = p.keyed || step.by != nil
	}
	for _, step := range p.steps {
		if p.keyed && step.by == nil {
			p.fail(join(step.path, "by"), "is missing: once one step has a key, all need one")
		}
	}
}

// fields is an object of the document. A null or "", which models write for nothing, counts as left out.
type fields struct {
	wire.Object
	path   string
	parser *parser
}

func (p *parser) fields(path string, raw wire.Raw) fields {
	f := fields{raw.Object(), path, p}
	seen := map[string]bool{}
	for _, member := range f.Object {
		if seen[member.Key] {
			p.fail(path, "the field %s is given twice", wire.Quote(member.Key))
		}
		seen[member.Key] = true
	}
	return f
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

func (f fields) has(key string) bool { return given(f.Get(key)) }

func given(value wire.Raw) bool { return value.Exists() && string(value) != `""` }

func (f fields) fail(key, format string, args ...any) {
	f.parser.fail(join(f.path, key), format, args...)
}

func (f fields) only(known ...string) {
	for _, member := range f.Object {
		if given(member.Value) && !slices.Contains(known, member.Key) {
			f.parser.fail(f.path, "there is no field %s here; the fields are %s", wire.Quote(member.Key), strings.Join(known, ", "))
		}
	}
}

func (f fields) text(key string) string {
	if f.has(key) && !f.Get(key).IsString() {
		f.fail(key, "must be a string")
	}
	return f.Get(key).Text()
}

func (f fields) span(key string, otherwise, most time.Duration) time.Duration {
	if !f.has(key) {
		return otherwise
	}
	if string(f.Get(key)) == "0" {
		return 0
	}
	span, ok := ParseSpan(f.Get(key).Text())
	if !ok {
		f.fail(key, `must be a span with its unit, such as "500ms", "30s", "5m", "1h30m" or "7d"`)
	} else if span > most {
		f.fail(key, "is longer than the limit of %s", spanText(most))
	}
	return min(span, most)
}

// within reads the span of an operator, which is required unless it has a default.
func (f fields) within(otherwise time.Duration) int64 {
	span := f.span("within", otherwise, MaxSpan)
	if span == 0 {
		f.fail("within", `needs a span longer than zero, such as "5m"`)
	}
	return int64(span)
}

// ParseSpan reads one of Go's durations that is not negative. It may begin with whole days.
func ParseSpan(text string) (time.Duration, bool) {
	text = strings.ReplaceAll(text, " ", "")
	var days uint64
	if count, rest, ok := strings.Cut(text, "d"); ok {
		var err error
		days, err = strconv.ParseUint(count, 10, 16)
		if err != nil {
			return 0, false
		}
		text = "0s" + rest
	}
	span, err := time.ParseDuration(text)
	if err != nil || span < 0 {
		return 0, false
	}
	return min(span, 10*MaxLifetime) + time.Duration(days)*day, true
}

func spanText(span time.Duration) string {
	if span > 0 && span%day == 0 {
		return fmt.Sprintf("%dd", span/day)
	}
	return span.String()
}
