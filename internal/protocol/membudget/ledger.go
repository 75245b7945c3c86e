package membudget

// ledger adds up the charges of one kind, and can say which of them is next to be dropped. It is
// guarded by Limit.mu.
//
// Most charges come and go while there is room to spare, and for those only the sum matters. So a
// charge gets its place in the tree of holders only when something has to be dropped.
type ledger struct {
	bytes    int64
	unranked []*Charge // the counted charges that are not in the tree
	tree     tally
}

// count sets the bytes that a charge counts for. With none, it leaves the ledger.
func (b *ledger) count(c *Charge, bytes int64) {
	change := bytes - c.counted
	switch {
	case change == 0:
	case c.leaf != nil:
		c.leaf.add(change)
	case c.counted == 0:
		c.index = len(b.unranked)
		b.unranked = append(b.unranked, c)
	case bytes == 0:
		b.removeUnranked(c)
	}
	b.bytes += change
	c.counted = bytes
	if bytes == 0 {
		c.leaf = nil
	}
}

// removeUnranked takes a charge out of the unranked ones, by moving the last of them into its place.
func (b *ledger) removeUnranked(c *Charge) {
	last := len(b.unranked) - 1
	moved := b.unranked[last]
	b.unranked[c.index], moved.index = moved, c.index
	b.unranked[last] = nil
	b.unranked = b.unranked[:last]
}

// first returns the charge that is next to be dropped. The ledger must not be empty.
func (b *ledger) first() *Charge {
	for _, c := range b.unranked {
		c.leaf = b.tree.find(c.holder).newLeaf(c)
		c.leaf.add(c.counted)
	}
	b.unranked = nil
	return b.tree.first()
}
