package wire

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"unicode/utf8"
)

// Raw is one valid JSON value, byte for byte as it was sent. Nil means absent. Its methods
// return the zero value when it is absent or of another type, so look-ups can be chained.
type Raw []byte

// Constant values.
var (
	True  = Raw("true")
	False = Raw("false")
	Null  = Raw("null")
	Empty = Raw("{}")
)

// String encodes s.
func String(s string) Raw { return appendString(make(Raw, 0, len(s)+2), s) }

func appendString(out []byte, s string) []byte {
	quoted := append(append(out, '"'), s...)
	if plainPrefix(quoted[len(out)+1:]) == len(s) && utf8.ValidString(s) {
		return append(quoted, '"')
	}
	return append(out, Marshal(s)...)
}

// Int encodes n.
func Int(n int64) Raw { return strconv.AppendInt(nil, n, 10) }

// Array encodes a list of values.
func Array(items []Raw) Raw {
	size := 2
	for _, item := range items {
		size += len(item) + 1
	}
	out := append(make(Raw, 0, size), '[')
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, item...)
	}
	return append(out, ']')
}

// Marshal encodes a value of the program's own making. It panics on a type that JSON cannot hold.
func Marshal(v any) Raw {
	out, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return out
}

// UnmarshalJSON undoes [Raw.MarshalJSON].
func (r *Raw) UnmarshalJSON(data []byte) error {
	*r = Raw(data).Clone()
	if !r.Exists() {
		*r = nil
	}
	return nil
}

// MarshalJSON lets a Raw stand inside a value given to [Marshal].
func (r Raw) MarshalJSON() ([]byte, error) {
	if r == nil {
		return Null, nil
	}
	return r, nil
}

func (r Raw) starts(c byte) bool { return len(r) > 0 && r[0] == c }

// IsObject reports whether r is an object.
func (r Raw) IsObject() bool { return r.starts('{') }

// IsArray reports whether r is an array.
func (r Raw) IsArray() bool { return r.starts('[') }

// IsString reports whether r is a string.
func (r Raw) IsString() bool { return r.starts('"') }

// IsNumber reports whether r is a number.
func (r Raw) IsNumber() bool { return r.starts('-') || len(r) > 0 && r[0] >= '0' && r[0] <= '9' }

// IsBool reports whether r is true or false.
func (r Raw) IsBool() bool { return r.starts('t') || r.starts('f') }

// IsTrue reports whether r is true.
func (r Raw) IsTrue() bool { return r.starts('t') }

// Exists reports whether r is present and not null.
func (r Raw) Exists() bool { return len(r) > 0 && r[0] != 'n' }

// Text decodes a string.
func (r Raw) Text() string {
	if !r.IsString() {
		return ""
	}
	if bytes.IndexByte(r, '\\') < 0 {
		return string(r[1 : len(r)-1])
	}
	var s string
	_ = json.Unmarshal(r, &s) // r is a valid string
	return s
}

// Int decodes an integer.
func (r Raw) Int() (int64, bool) {
	if !r.IsNumber() { // the usual case, for which strconv would allocate an error
		return 0, false
	}
	n, err := strconv.ParseInt(string(r), 10, 64)
	return n, err == nil
}

// Key is equal for two ids or tokens that are the same, however they were escaped.
func (r Raw) Key() string {
	if r.IsString() {
		return `"` + r.Text()
	}
	return string(r)
}

// Object splits an object into its members.
func (r Raw) Object() Object {
	if !r.IsObject() {
		return nil
	}
	o := Object{}
	s := scanner{data: r}
	_ = s.object(func(key Raw) error { // r is valid
		value, err := s.raw()
		o = append(o, Member{Key: key.Text(), Value: value, quoted: key})
		return err
	})
	return o
}

// Items splits an array.
func (r Raw) Items() []Raw {
	if !r.IsArray() {
		return nil
	}
	var items []Raw
	s := scanner{data: r}
	_ = s.sequence('[', ']', func() error { // r is valid
		item, err := s.raw()
		items = append(items, item)
		return err
	})
	return items
}

// Get follows a path of keys, as [Object.Get] does, without splitting the objects on the way.
func (r Raw) Get(path ...string) Raw {
	for _, name := range path {
		r = r.member(name)
	}
	return r
}

func (r Raw) member(name string) (found Raw) {
	if !r.IsObject() {
		return nil
	}
	s := scanner{data: r}
	_ = s.object(func(key Raw) error { // r is valid
		value, err := s.raw()
		if escaped := bytes.IndexByte(key, '\\') >= 0; escaped && key.Text() == name || !escaped && string(key[1:len(key)-1]) == name {
			found = value
		}
		return err
	})
	return found
}

// Edit returns r with the value at path replaced by edit's result, if there is such a value.
// The step "*" stands for every item of an array.
func (r Raw) Edit(edit func(Raw) Raw, path ...string) Raw {
	switch {
	case len(path) == 0:
		return edit(r)
	case path[0] == "*" && r.IsArray():
		items := r.Items()
		for i, item := range items {
			items[i] = item.Edit(edit, path[1:]...)
		}
		return Array(items)
	}
	if o := r.Object(); o.Get(path[0]) != nil {
		return o.Edit(edit, path...).Raw()
	}
	return r
}

// Clone copies r, so that keeping it does not keep the whole frame that it came in.
func (r Raw) Clone() Raw { return slices.Clone(r) }
