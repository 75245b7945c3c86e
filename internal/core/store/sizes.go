package store

import "database/sql"

// TenantSize is how much of a tenant's events is stored.
type TenantSize struct {
	// Tenant is empty for the default tenant.
	Tenant string
	Bytes  int64
}

// LargestTenants returns the tenants that have events stored, largest first, and at most so many.
func (s *Store) LargestTenants(most int) (sizes []TenantSize, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var size TenantSize
		err := rows.Scan(&size.Tenant, &size.Bytes)
		sizes = append(sizes, size)
		return true, err
	}, `SELECT tenant, CAST(SUM(bytes) AS BIGINT) FROM sources WHERE bytes > 0 GROUP BY tenant ORDER BY 2 DESC, 1 LIMIT $1`, most)
	return sizes, err
}
