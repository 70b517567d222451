package sqlstore

import (
	"database/sql"
	"fmt"
)

type scanner interface{ Scan(into ...any) error }

type failedRow struct{ err error }

func (r failedRow) Scan(...any) error { return r.err }

// values is a row from either database. Scan leaves the columns at its end that it is given no place for.
type values[T any] []T

func (v values[T]) Scan(into ...any) error {
	for i, place := range into {
		if err := assign(place, v[i]); err != nil {
			return fmt.Errorf("column %d: %w", i+1, err)
		}
	}
	return nil
}

// assign copies no bytes, since both drivers allocate each value afresh.
func assign(place, value any) error {
	switch narrow := value.(type) {
	case int16:
		value = int64(narrow)
	case int32:
		value = int64(narrow)
	}
	number, fits := value.(int64)
	switch place := place.(type) {
	case *int64:
		*place = number
	case *int:
		*place = int(number)
	case *bool:
		if *place = number != 0; !fits { // SQLite has no booleans
			*place, fits = value.(bool)
		}
	case *[]byte: // any other type is damage to one row, which its checksum shows
		*place, _ = value.([]byte)
		fits = true
	case *string:
		*place, fits = asText(value), value != nil
	case sql.Scanner:
		return place.Scan(value)
	default:
		fits = false
	}
	if !fits {
		return fmt.Errorf("a %T does not go into a %T", value, place)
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
