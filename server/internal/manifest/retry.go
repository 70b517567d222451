package manifest

// retryState is the backoff of one step that is tried until it succeeds, such as the apply of one object.
type retryState struct {
	done      bool
	nextRound int
	backoff   int    // in rounds
	problem   string // of the last try
}

func (r *retryState) isDue(round int) bool { return !r.done && round >= r.nextRound }

// record takes the outcome of a try. An empty problem is a success.
func (r *retryState) record(round int, problem string) {
	if problem == "" {
		*r = retryState{done: true}
		return
	}
	r.backoff = min(max(2*r.backoff, 1), maxBackoffRounds)
	r.nextRound = round + r.backoff
	r.problem = problem
}

// isPersistent reports whether the step has failed for longer than a wait for another file or for a controller takes.
func (r *retryState) isPersistent() bool { return r.backoff >= 4 }
