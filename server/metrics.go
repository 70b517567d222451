package server

import "context"

func (s *Server) startMetrics(context.Context, *parts) error { return nil }
