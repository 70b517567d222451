package backend

import (
	"database/sql"
	"fmt"
)

// Row is one row of a result. It is valid only until the next row is read.
type Row interface {
	// Scan copies the first columns into pointers. It ignores any further columns.
	Scan(into ...any) error
}

// FirstRow implements Pipeline.Row with Each.
func FirstRow(db Pipeline, query string, args []any) Row {
	var first Row = failedRow{sql.ErrNoRows}
	err := db.Each(func(row Row) error {
		first = row
		return StopRows
	}, query, args...)
	if err != nil {
		return failedRow{err}
	}
	return first
}

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }

// Values is a Row of a driver's values.
type Values[T any] []T

// Scan implements Row.
func (v Values[T]) Scan(into ...any) error {
	for i, target := range into {
		if err := assign(target, v[i]); err != nil {
			return fmt.Errorf("column %d: %w", i+1, err)
		}
	}
	return nil
}

// assign copies no bytes, since both drivers allocate each value afresh.
func assign(target, value any) error {
	switch narrow := value.(type) {
	case int16:
		value = int64(narrow)
	case int32:
		value = int64(narrow)
	}
	number, fits := value.(int64)
	switch target := target.(type) {
	case *int64:
		*target = number
	case *int:
		*target = int(number)
	case *bool:
		*target = number != 0 // SQLite has no booleans
		if !fits {
			*target, fits = value.(bool)
		}
	case *[]byte: // any other type is damage to one row, which its checksum shows
		*target, _ = value.([]byte)
		fits = true
	case *string:
		*target = asText(value)
		fits = value != nil
	case sql.Scanner:
		return target.Scan(value)
	default:
		fits = false
	}
	if !fits {
		return fmt.Errorf("a %T does not go into a %T", value, target)
	}
	return nil
}

func asText(value any) string {
	switch text := value.(type) {
	case string:
		return text
	case []byte:
		return string(text)
	}
	return fmt.Sprint(value)
}
