package membudget

import "container/heap"

// tally is a node of the tree of who holds how much. An inner node stands for a holder, and a leaf
// for a charge. Only what holds something is in the tree. It is guarded by Limit.mu.
type tally struct {
	bytes  int64
	parent *tally
	index  int    // in parent.parts
	order  uint64 // of a leaf, that of its charge

	name   string
	parts  ranking
	byName map[string]*tally

	charge *Charge // set in a leaf
}

// ownCharges names the node that has a holder's own charges, beside the nodes of the holders within it.
const ownCharges = "\x00"

// find returns the node of a holder under a root, and adds it if need be.
func (t *tally) find(h *Holder) *tally {
	if h == nil {
		return t
	}
	return t.find(h.parent).named(h.name)
}

func (t *tally) named(name string) *tally {
	part := t.byName[name]
	if part == nil {
		if t.byName == nil {
			t.byName = map[string]*tally{}
		}
		part = &tally{parent: t, name: name}
		t.byName[name] = part
		heap.Push(&t.parts, part)
	}
	return part
}

func (t *tally) newLeaf(c *Charge) *tally {
	own := t.named(ownCharges)
	leaf := &tally{parent: own, charge: c, order: c.order}
	heap.Push(&own.parts, leaf)
	return leaf
}

// add changes a leaf and all above it, and takes out the nodes that are left with nothing.
func (t *tally) add(bytes int64) {
	for ; t.parent != nil; t = t.parent {
		t.bytes += bytes
		if t.bytes > 0 {
			heap.Fix(&t.parent.parts, t.index)
			continue
		}
		heap.Remove(&t.parent.parts, t.index)
		if t.charge == nil {
			delete(t.parent.byName, t.name)
		}
	}
	t.bytes += bytes
}

// first returns the charge that is next to be dropped. The tree must not be empty.
func (t *tally) first() *Charge {
	for t.charge == nil {
		t = t.parts[0]
	}
	return t.charge
}

// ranking is a heap that has on top what is to be dropped first.
type ranking []*tally

func (r ranking) Len() int { return len(r) }

func (r ranking) Less(i, j int) bool {
	a, b := r[i], r[j]
	if a.charge != nil && a.charge.spare {
		return a.order < b.order
	}
	return a.bytes > b.bytes || a.bytes == b.bytes && a.order > b.order
}

func (r ranking) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].index, r[j].index = i, j
}

func (r *ranking) Push(part any) {
	t := part.(*tally)
	t.index = len(*r)
	*r = append(*r, t)
}

func (r *ranking) Pop() any {
	last := len(*r) - 1
	t := (*r)[last]
	(*r)[last] = nil
	*r = (*r)[:last]
	return t
}
