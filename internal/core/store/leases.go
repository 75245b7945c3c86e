package store

import (
	"cmp"
	"database/sql"
	"errors"
	"strconv"
	"time"
)

// Lease is the right to write a tenant's events. It can be taken once its holder has not renewed
// in time, by the database's clock. Its fence grows with each taking.
type Lease struct {
	Holder string
	Fence  int64
}

// clock returns an SQL expression for the time in milliseconds.
func (db *DB) clock() string { return cmp.Or(db.now, strconv.FormatInt(time.Now().UnixMilli(), 10)) }

// lapsed returns an SQL condition that holds for a row of leases whose holder has not renewed in time.
func (db *DB) lapsed() string {
	return `NOT EXISTS (SELECT 1 FROM holders WHERE holders.id = leases.holder AND holders.expires > ` + db.clock() + `)`
}

// Renew extends all leases of a holder to a time from now. With no holder it only checks that the database answers.
// After two renewals in a row have timed out, all other work fails at once, until a renewal is answered again.
func (db *DB) Renew(holder string, life time.Duration) error {
	query := `INSERT INTO holders SELECT CAST($1 AS TEXT), ` + db.clock() + ` + $2 WHERE $1 <> ''
		ON CONFLICT (id) DO UPDATE SET expires = excluded.expires`
	if db.pulse == nil {
		return db.direct(query, holder, life.Milliseconds())
	}
	return db.pulse.beat(query, holder, life.Milliseconds())
}

// Resign lets all leases of a holder lapse now.
func (db *DB) Resign(holder string) error {
	return db.direct(`DELETE FROM holders WHERE id = $1 OR expires < `+db.clock(), holder)
}

// Claim takes a tenant's lease unless another holder has it, and returns the lease as it then is.
func (db *DB) Claim(tenant, holder string) (Lease, error) {
	take := `INSERT INTO leases VALUES ($1, $2, 1) ON CONFLICT (tenant) DO UPDATE SET holder = $2, fence = leases.fence + 1
		WHERE leases.holder = $2 OR ` + db.lapsed()
	// Look first, because even an INSERT that changes nothing would wait for the row.
	lease, err := db.Holder(tenant)
	if err != nil || lease.Holder != "" && lease.Holder != holder {
		return lease, err
	}
	if err := db.direct(take, storedTenant(tenant), holder); err != nil {
		return Lease{}, err
	}
	lease, err = db.Holder(tenant)
	if err == nil && lease.Holder == "" {
		err = errors.New("the lease lapsed as it was taken")
	}
	return lease, err
}

// Holder returns a tenant's lease, or the zero value if it can be taken.
func (db *DB) Holder(tenant string) (lease Lease, err error) {
	err = db.query(func(rows *sql.Rows) (bool, error) { return false, rows.Scan(&lease.Holder, &lease.Fence) },
		`SELECT holder, fence FROM leases WHERE tenant = $1 AND NOT `+db.lapsed(), storedTenant(tenant))
	return lease, err
}

// Release ends the lease of a tenant that has nothing stored.
func (s *Store) Release() error {
	return s.db.direct(`DELETE FROM leases WHERE tenant = $1 AND holder = $2 AND fence = $3`, s.tenant, s.lease.Holder, s.lease.Fence)
}

// Orphans returns a random sample of the tenants whose lease has lapsed.
func (db *DB) Orphans() ([]string, error) {
	return db.tenants(`SELECT tenant FROM leases WHERE ` + db.lapsed() + ` ORDER BY random() LIMIT 256`)
}

// Join gives a lapsed lease to each tenant that has work stored and no lease, so that [DB.Orphans] finds it.
// It returns the holders that are alive.
func (db *DB) Join() (holders []string, err error) {
	err = db.direct(`INSERT INTO leases SELECT tenant, '', 0 FROM (` + withWork + `) AS used WHERE true ON CONFLICT (tenant) DO NOTHING`)
	if err != nil {
		return nil, err
	}
	err = db.query(func(rows *sql.Rows) (bool, error) {
		holders = append(holders, "")
		return true, rows.Scan(&holders[len(holders)-1])
	}, `SELECT id FROM holders WHERE expires > `+db.clock())
	return holders, err
}
