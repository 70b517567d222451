package sqlstore

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
)

// statements are those that a connection to SQLite has prepared. They go to the driver directly: a session has one user
// at a time and a few plain types, so database/sql's locks and conversions would only add a tenth to each read.
type statements struct {
	conn    driver.Conn // the session's sqlx.Conn keeps it open, and from anybody else
	byQuery map[string]statement
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// attach is for sql.Conn.Raw.
func (s *statements) attach(conn any) error {
	s.conn, s.byQuery = conn.(driver.Conn), map[string]statement{}
	return nil
}

func (s *statements) close() (err error) {
	for _, prepared := range s.byQuery {
		err = errors.Join(err, prepared.Close())
	}
	return err
}

func (s *statements) prepare(query string) (statement, error) {
	if prepared, isKnown := s.byQuery[query]; isKnown {
		return prepared, nil
	}
	prepared, err := s.conn.Prepare(query)
	if err != nil {
		return nil, err
	}
	s.byQuery[query] = prepared.(statement)
	return s.byQuery[query], nil
}

func numbered(args []any) []driver.NamedValue {
	parameters := make([]driver.NamedValue, len(args))
	for i, arg := range args {
		parameters[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return parameters
}

func (s *statements) exec(query string, args []any) error {
	prepared, err := s.prepare(query)
	if err == nil {
		_, err = prepared.ExecContext(context.Background(), numbered(args))
	}
	return err
}

// each shows visit the same slice for every row.
func (s *statements) each(visit func(scanner) error, query string, args []any) error {
	prepared, err := s.prepare(query)
	if err != nil {
		return err
	}
	rows, err := prepared.QueryContext(context.Background(), numbered(args))
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }() // it only repeats the error of a step
	row := make(values[driver.Value], len(rows.Columns()))
	for current := scanner(row); err == nil; {
		if err = rows.Next(row); err == nil {
			err = visit(current)
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
