package agentconfig

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// jsonFormat is JSON, with the comments and trailing commas that most agents allow.
// It edits hujson's syntax tree, which keeps each space and comment as the "extra" before or after a value.
type jsonFormat struct {
	// keepsSection leaves the section in place when its last entry is removed.
	keepsSection bool
}

// parseJSON returns the tree of a text. A text with nothing but spaces and comments stands for an empty object.
func parseJSON(text, newline string) (hujson.Value, error) {
	if hujson.Extra(text).IsValid() {
		text += "{}" + newline
	}
	root, err := hujson.Parse([]byte(text))
	if err != nil {
		var line, column int
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d, column %d:", &line, &column)
		return root, fmt.Errorf("it is not valid JSON at line %d, column %d", line, column)
	}
	if root.Value.Kind() != '{' {
		return root, errors.New("it is not a JSON object")
	}
	return root, nil
}

func (jsonFormat) decode(text string) (values map[string]any, err error) {
	root, err := parseJSON(text, "\n")
	if err != nil {
		return nil, err
	}
	root.Standardize()
	decoder := json.NewDecoder(bytes.NewReader(root.Pack()))
	decoder.UseNumber()
	return values, decoder.Decode(&values)
}

func (j jsonFormat) edit(text, newline, section, name string, entry Entry) (string, error) {
	root, err := parseJSON(text, newline)
	if err != nil {
		return "", err
	}
	top := root.Value.(*hujson.Object)
	style := jsonStyle{newline: newline, indent: "  "}
	if len(top.Members) > 0 {
		_, margin := splitLastLine(top.Members[0].Name.BeforeExtra)
		style.indent = cmp.Or(strings.Trim(margin, "\r\n"), style.indent)
	}
	servers := objectIn(top, section)
	if servers == nil {
		servers = &hujson.Object{}
		style.set(top, 0, section, servers)
	}
	if entry != nil {
		value, err := hujson.Parse([]byte(style.render(entry, 2)))
		if err != nil {
			return "", err
		}
		style.set(servers, 1, name, value.Value)
	} else {
		remove(servers, name)
		// A file that is only for servers keeps its section, which its agent may insist on.
		if len(servers.Members) == 0 && len(servers.AfterExtra) == 0 && len(top.Members) > 1 && !j.keepsSection {
			remove(top, section)
		}
	}
	return string(root.Pack()), nil
}

// indexOf returns the index of the last member of that name, which is the one that counts, or -1.
func indexOf(object *hujson.Object, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if member.Name.Value.(hujson.Literal).String() == name {
			return i
		}
	}
	return -1
}

// objectIn returns the member of that name if it is an object, or else nil.
func objectIn(object *hujson.Object, name string) *hujson.Object {
	i := indexOf(object, name)
	if i < 0 {
		return nil
	}
	member, _ := object.Members[i].Value.Value.(*hujson.Object)
	return member
}

// splitLastLine cuts off the last line break of some spaces and comments, if only spaces follow it.
func splitLastLine(extra hujson.Extra) (before, margin string) {
	text := string(extra)
	before, found := strings.CutSuffix(strings.TrimRight(text, " \t"), "\n")
	if !found {
		return text, ""
	}
	before = strings.TrimSuffix(before, "\r")
	return before, text[len(before):]
}

// jsonStyle is how a file is laid out.
type jsonStyle struct{ newline, indent string }

func (s jsonStyle) margin(depth int) string { return s.newline + strings.Repeat(s.indent, depth) }

// render writes an entry with one setting on each line.
func (s jsonStyle) render(entry Entry, depth int) string {
	var lines []string
	for _, key := range entry.keys() {
		lines = append(lines, s.margin(depth+1)+oneLine(key)+": "+oneLine(entry[key]))
	}
	return "{" + strings.Join(lines, ",") + s.margin(depth) + "}"
}

func oneLine(value any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	_ = encoder.Encode(value) // It was decoded from JSON, or is made of strings.
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	for i, line := range lines {
		lines[i] = strings.TrimSpace(line)
		if strings.HasSuffix(line, ",") {
			lines[i] += " "
		}
	}
	return strings.Join(lines, "")
}

// set gives a member a value. A new member comes last, after the comments on those before it.
func (s jsonStyle) set(object *hujson.Object, depth int, name string, value hujson.ValueTrimmed) {
	if i := indexOf(object, name); i >= 0 {
		object.Members[i].Value.Value = value
		return
	}
	comments, closing := splitLastLine(object.AfterExtra)
	member := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: hujson.Extra(comments + s.margin(depth+1)), Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: value},
	}
	if n := len(object.Members); n == 0 {
		closing = s.margin(depth)
	} else if object.Members[n-1].Value.AfterExtra != nil {
		member.Value.AfterExtra = hujson.Extra{} // This is how hujson says that the last member has a comma.
	}
	object.Members, object.AfterExtra = append(object.Members, member), hujson.Extra(closing)
}

// remove deletes each member of that name, and keeps the comments that came before it.
func remove(object *hujson.Object, name string) {
	for i := indexOf(object, name); i >= 0; i = indexOf(object, name) {
		member, following := object.Members[i], &object.AfterExtra
		if i+1 < len(object.Members) {
			following = &object.Members[i+1].Name.BeforeExtra
		} else if i > 0 { // The member before it becomes the last, and has a comma only if this one had.
			previous := &object.Members[i-1].Value
			member.Name.BeforeExtra = slices.Concat(previous.AfterExtra, member.Name.BeforeExtra)
			previous.AfterExtra = member.Value.AfterExtra
		}
		comments, margin := splitLastLine(member.Name.BeforeExtra)
		startsLine := strings.HasPrefix(strings.TrimPrefix(string(*following), "\r"), "\n")
		if strings.Contains(comments, "//") && !startsLine {
			comments += margin // Otherwise the comment would swallow what follows.
		}
		*following = hujson.Extra(comments + string(*following))
		object.Members = slices.Delete(object.Members, i, i+1)
	}
	if len(object.Members) == 0 && len(bytes.TrimSpace(object.AfterExtra)) == 0 {
		object.AfterExtra = nil
	}
}
