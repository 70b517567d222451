package define

// OrValue gives a field a default if it is zero.
func OrValue[T comparable](field *T, fallback T) {
	var zero T
	if *field == zero {
		*field = fallback
	}
}

// OrPointer gives an optional field a default if it is absent.
func OrPointer[T any](field **T, fallback T) {
	if *field == nil {
		*field = &fallback
	}
}
