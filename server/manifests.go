package server

import "context"

func (s *Server) startManifests(context.Context, *parts) error { return nil }
