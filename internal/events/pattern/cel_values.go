//go:build !mcpbridge_omit_cel

package pattern

import (
	"fmt"
	"math"
	"reflect"
	"strconv"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"

	"github.com/mcpbridge/mcpbridge/internal/protocol/wire"
)

// activation shows variables to CEL. What it hands out lasts until the next evaluation.
type activation struct {
	*variables
	views []*view
	used  int // how many of the views belong to this evaluation
}

// view is an event and its data.
type view struct{ event, data object }

func activationOf(in *variables) *activation {
	a, _ := in.scratch.(*activation)
	if a == nil {
		a = &activation{}
		in.scratch = a
	}
	a.variables, a.used = in, 0
	return a
}

func (v *activation) Parent() interpreter.Activation { return nil }

func (v *activation) ResolveName(name string) (any, bool) {
	event := v.find(name)
	if event == nil {
		return nil, false
	}
	for _, w := range v.views[:v.used] {
		if w.event.held == event {
			return &w.event, true
		}
	}
	v.used++
	if v.used > len(v.views) {
		v.views = append(v.views, &view{})
	}
	w := v.views[v.used-1]
	*w = view{object{held: event, name: v.sources[event.source].Event, data: &w.data}, object{raw: event.data}}
	return &w.event, true
}

// object is an event, or a JSON object in it, as a map of CEL's. Events are held as JSON, which is far
// smaller than their values, and a member is decoded when an expression asks for it.
type object struct {
	raw     wire.Raw
	scans   int
	members traits.Mapper // once it has been scanned often, as in a loop

	held *heldEvent // these are set for an event
	name string
	data *object
}

const maxScans = 4

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, ok := key.(types.String)
	switch {
	case !ok:
	case o.held == nil:
		o.scans++
		if o.scans > maxScans {
			return o.whole().Find(key)
		}
		if member := o.raw.Get(string(name)); member != nil {
			return decode(member), true
		}
	case name == "data":
		return o.data, true
	case name == "name":
		return types.String(o.name), true
	case name == "timestamp":
		return types.Timestamp{Time: timeOf(o.held.time)}, true
	case name == "eventId":
		return types.String(o.held.id), true
	}
	return nil, false
}

func (o *object) whole() traits.Mapper {
	if o.members != nil {
		return o.members
	}
	members := map[ref.Val]ref.Val{}
	for _, member := range o.raw.Object() {
		members[types.String(member.Key)] = decode(member.Value)
	}
	if o.held != nil {
		for _, field := range eventFields {
			members[types.String(field)], _ = o.Find(types.String(field))
		}
	}
	o.members = types.NewRefValMap(types.DefaultTypeAdapter, members)
	return o.members
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.whole().ConvertToNative(t) }
func (o *object) ConvertToType(t ref.Type) ref.Val            { return o.whole().ConvertToType(t) }
func (o *object) Equal(other ref.Val) ref.Val                 { return o.whole().Equal(other) }
func (o *object) Value() any                                  { return o.whole().Value() }
func (o *object) Iterator() traits.Iterator                   { return o.whole().Iterator() }
func (o *object) Size() ref.Val                               { return o.whole().Size() }

// decode keeps integers exact.
func decode(raw wire.Raw) ref.Val {
	switch {
	case raw.IsString():
		return types.String(raw.Text())
	case raw.IsBool():
		return types.Bool(raw.IsTrue())
	case raw.IsNumber():
		if n, ok := raw.Int(); ok {
			return types.Int(n)
		} else if n, err := strconv.ParseUint(string(raw), 10, 64); err == nil {
			return types.Uint(n)
		}
		n, _ := strconv.ParseFloat(string(raw), 64) // out of range, it is infinite
		return types.Double(n)
	case raw.IsArray():
		var items []ref.Val
		for _, item := range raw.Items() {
			items = append(items, decode(item))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, items)
	case raw.IsObject():
		return &object{raw: raw}
	}
	return types.NullValue
}

// keyOf writes a value as a key, and reports whether it can be one.
func keyOf(value ref.Val) (wire.Raw, bool) {
	switch v := value.(type) {
	case types.String:
		return wire.String(string(v)), true
	case types.Int, types.Uint, types.Bool:
		return fmt.Append(nil, v.Value()), true
	case types.Double:
		return strconv.AppendFloat(nil, float64(v), 'f', -1, 64), math.Abs(float64(v)) <= math.MaxFloat64
	case types.Null:
		return wire.Null, true
	case traits.Lister:
		var items []wire.Raw
		for it := v.Iterator(); it.HasNext() == types.True; {
			item, ok := keyOf(it.Next())
			items = append(items, item)
			if !ok || len(items) > MaxKey {
				return nil, false
			}
		}
		return wire.Array(items), true
	}
	return nil, false
}
