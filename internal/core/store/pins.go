package store

import (
	"database/sql"
	"time"
)

// Pin is a session's choice among the hosts of one name. With no instance it says that there is none.
type Pin struct {
	Session, Name      string
	Location, Instance string
	Made               int64 // in Unix nanoseconds; the later of two counts
}

// PutPin stores a pin, unless a later one is there, and removes those made before a time.
func (s *Store) PutPin(p Pin, oldest time.Time) error {
	if err := s.db.direct(`DELETE FROM pins WHERE tenant = $1 AND made < $2`, s.tenant, oldest.UnixNano()); err != nil {
		return err
	}
	return s.db.direct(`INSERT INTO pins VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (tenant, session, name) DO UPDATE SET location = $4, instance = $5, made = $6 WHERE pins.made < $6`,
		s.tenant, p.Session, p.Name, p.Location, p.Instance, p.Made)
}

// DeletePin removes the pin that p undoes.
func (s *Store) DeletePin(p Pin) error {
	return s.db.direct(`DELETE FROM pins WHERE tenant = $1 AND session = $2 AND name = $3 AND made < $4`, s.tenant, p.Session, p.Name, p.Made)
}

// Pins returns the tenant's pins.
func (s *Store) Pins() (all []Pin, err error) {
	err = s.query(func(rows *sql.Rows) (bool, error) {
		var p Pin
		err := rows.Scan(&p.Session, &p.Name, &p.Location, &p.Instance, &p.Made)
		all = append(all, p)
		return true, err
	}, `SELECT session, name, location, instance, made FROM pins WHERE tenant = $1`, s.tenant)
	return all, err
}
