package wire

import "slices"

// Member is one key of an [Object] with its value.
type Member struct {
	Key    string
	Value  Raw
	quoted Raw // the key as it was sent; nil for one of our own
}

// Object is a JSON object whose members keep their order and their bytes. Nil means absent.
// No method changes its receiver, so an Object may be shared.
type Object []Member

// Get follows a path of keys. Of two equal keys the last counts, as in Go and JavaScript.
func (o Object) Get(path ...string) Raw {
	for i := len(o) - 1; i >= 0; i-- {
		if o[i].Key != path[0] {
			continue
		}
		if len(path) == 1 {
			return o[i].Value
		}
		return o[i].Value.Get(path[1:]...)
	}
	return nil
}

// With returns o with key set to value. A nil value removes the key.
func (o Object) With(key string, value Raw) Object {
	if value == nil {
		return o.Without(key)
	}
	out := append(make(Object, 0, len(o)+1), o...)
	found := false
	for i := range out {
		if out[i].Key == key {
			out[i].Value, found = value, true
		}
	}
	if !found {
		out = append(out, Member{Key: key, Value: value})
	}
	return out
}

// WithText is With for a string. The empty string removes the key.
func (o Object) WithText(key, text string) Object {
	if text == "" {
		return o.Without(key)
	}
	return o.With(key, String(text))
}

// Without returns o less the given keys.
func (o Object) Without(keys ...string) Object {
	return o.Drop(func(m Member) bool { return slices.Contains(keys, m.Key) })
}

// Drop returns o less the members for which unwanted is true.
func (o Object) Drop(unwanted func(Member) bool) Object {
	if !slices.ContainsFunc(o, unwanted) {
		return o
	}
	return slices.DeleteFunc(slices.Clone(o), unwanted)
}

// Edit is [Raw.Edit] for an object.
func (o Object) Edit(edit func(Raw) Raw, path ...string) Object {
	value := o.Get(path[0])
	if value == nil {
		return o
	}
	return o.With(path[0], value.Edit(edit, path[1:]...))
}

// Raw encodes o. A nil Object is encoded as an empty one.
func (o Object) Raw() Raw {
	return append(o.appendMembers(append(make(Raw, 0, o.size()), '{')), '}')
}

// MarshalJSON lets an Object stand inside a value given to [Marshal].
func (o Object) MarshalJSON() ([]byte, error) {
	if o == nil {
		return Null, nil
	}
	return o.Raw(), nil
}

// UnmarshalJSON undoes that, and keeps members that are null.
func (o *Object) UnmarshalJSON(data []byte) error {
	*o = Raw(data).Clone().Object()
	return nil
}

func (o Object) size() int {
	size := 2
	for _, m := range o {
		size += max(len(m.Key)+2, len(m.quoted)) + len(m.Value) + 2
	}
	return size
}

func (o Object) appendMembers(out []byte) []byte {
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, m.quoted...)
		if m.quoted == nil {
			out = appendString(out, m.Key)
		}
		out = append(append(out, ':'), m.Value...)
	}
	return out
}
