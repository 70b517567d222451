package controller

import (
	"context"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/controller/kubernetesservice"
	"github.com/coracle/coracle/server/internal/controller/namespace"
	"github.com/coracle/coracle/server/internal/controller/serviceaccount"
	"github.com/coracle/coracle/server/internal/reconcile"
)

// CreateStandardObjects creates those that are missing, so that a server which is ready has them.
//
// Only the namespaces are essential. Any other failure, as on a full disk, must not stop the start:
// the controller for that object tries again, and reports it.
func (s *Set) CreateStandardObjects(ctx context.Context) error {
	registry := s.runtime.Registry
	if err := namespace.CreateStandard(ctx, registry); err != nil {
		return err
	}
	if !s.isDisabled(serviceAccounts) {
		for _, name := range resources.StandardNamespaces() {
			_ = serviceaccount.CreateDefault(ctx, registry, name)
		}
	}
	_ = kubernetesservice.Create(ctx, registry, s.config.KubernetesService)
	if err := s.defaultRoles.Restore(ctx); reconcile.IsRace(err) { // with a server that starts at the same time
		_ = s.defaultRoles.Restore(ctx)
	}
	return nil
}
