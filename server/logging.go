package server

import "github.com/coracle/coracle/server/internal/repeats"

// limitLog keeps a recurring fault from flooding the log. What pod security audits is a record, and all of it is kept.
func (s *Server) limitLog(config *Config) {
	limiter := repeats.NewLimiter("audit")
	config.Logger = limiter.Wrap(config.Logger)
	s.cleanups = append(s.cleanups, func() error {
		limiter.Flush()
		return nil
	})
}
