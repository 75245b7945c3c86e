package node

// Ref names one tenant of a node, whether or not that tenant is in use. attach.Registry embeds it. It has
// no exported members, so this module can reach the node behind a registry, and an embedder cannot.
type Ref struct {
	node   *Node
	tenant string
}

func (r *Ref) self() *Ref { return r }

// Holder is a type that embeds a [Ref].
type Holder interface{ self() *Ref }

// Bind makes a holder refer to one of the node's tenants.
func (n *Node) Bind(h Holder, tenant string) { *h.self() = Ref{n, tenant} }

// Of returns the node that a holder refers to.
func Of(h Holder) *Node { return h.self().node }

// TenantOf returns the name of the tenant that a holder refers to.
func TenantOf(h Holder) string { return h.self().tenant }
