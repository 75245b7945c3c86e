package store

import "testing"

func init() { suite["tenants are listed by their size"] = tenantsAreListedByTheirSize }

func tenantsAreListedByTheirSize(t *testing.T, reopen func() *DB) {
	db := reopen()
	own := db.Tenant("default")
	equal(t, must(own.LargestTenants(5)), nil)
	must(db.Tenant("idle").Activate(key))
	fill(t, db.Tenant("acme"))
	fill(t, own)
	sizes := must(own.LargestTenants(5))
	equal(t, sizes[0].Bytes > 0, true)
	equal(t, sizes, []TenantSize{{"", sizes[0].Bytes}, {"acme", sizes[0].Bytes}})
	equal(t, must(own.LargestTenants(1)), sizes[:1])
}
