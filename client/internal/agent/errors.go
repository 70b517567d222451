package agent

import "errors"

// configError ends the run, and another run with the same settings would only repeat it.
type configError struct{ error }

// fatalError ends the run, although a later run may succeed.
type fatalError struct{ error }

// untrustedError is for a peer that has not proved to be the board's server. It has been sent nothing.
type untrustedError struct{ error }

// pinMismatchError is for a server whose CA is not the one that the join token pins. The run ends if that is true of all servers.
type pinMismatchError struct{ error }

// NeedsChange reports whether somebody has to act on the board before the agent is worth starting again.
func NeedsChange(err error) bool { return errors.As(err, new(configError)) }

func isFatal(err error) bool { return errors.As(err, new(fatalError)) || NeedsChange(err) }

func isUntrusted(err error) bool { return errors.As(err, new(untrustedError)) }

func mayBePinnedServer(err error) bool { return !errors.As(err, new(pinMismatchError)) }
