package cli

import (
	"context"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/coracle/coracle/client/internal/transport"
)

const (
	roleKind        = "Role"
	clusterRoleKind = "ClusterRole"
)

type tokenRole struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

func (r tokenRole) String() string {
	if r.Kind == roleKind {
		return fmt.Sprintf("Role %q in the namespace %q", r.Name, r.Namespace)
	}
	return fmt.Sprintf("ClusterRole %q", r.Name)
}

func (r tokenRole) get(ctx context.Context, client *transport.Client) error {
	namespace := ""
	if r.Kind == roleKind {
		namespace = r.Namespace
	}
	path, err := transport.Path(rbacv1.SchemeGroupVersion.WithResource(strings.ToLower(r.Kind)+"s"), namespace, r.Name)
	if err != nil {
		return err
	}
	_, err = client.Do(ctx, transport.Request{Path: path})
	return err
}

// findRole finds out which role the user means.
func findRole(ctx context.Context, client *transport.Client, text, namespace string) (*tokenRole, error) {
	kind, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		return findRoleByName(ctx, client, text, namespace)
	}
	role := &tokenRole{Name: name, Namespace: namespace}
	switch strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(kind), "."+rbacv1.GroupName), "s") {
	case "clusterrole":
		role.Kind = clusterRoleKind
	case "role":
		role.Kind = roleKind
		if namespace == "" {
			return nil, fmt.Errorf("%s needs --namespace", text)
		}
	default:
		return nil, fmt.Errorf("the role %q is not a name, Role/NAME or ClusterRole/NAME", text)
	}
	switch err := role.get(ctx, client); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the %s does not exist", role)
	case err != nil && !apierrors.IsForbidden(err): // granting a role does not take the right to read it
		return nil, err
	}
	return role, nil
}

func findRoleByName(ctx context.Context, client *transport.Client, name, namespace string) (*tokenRole, error) {
	candidates := []tokenRole{{clusterRoleKind, name, namespace}, {roleKind, name, namespace}}
	if namespace == "" {
		candidates = candidates[:1]
	}
	var found []tokenRole
	for _, role := range candidates {
		switch err := role.get(ctx, client); {
		case err == nil:
			found = append(found, role)
		case apierrors.IsForbidden(err):
			return nil, fmt.Errorf("you may not look up the %s; name the kind, as in Role/%s or ClusterRole/%[2]s", role, name)
		case !apierrors.IsNotFound(err):
			return nil, err
		}
	}
	switch {
	case len(found) == 1:
		return &found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("the role %q is ambiguous; say Role/%[1]s or ClusterRole/%[1]s", name)
	case namespace == "":
		return nil, fmt.Errorf("the %s does not exist; a Role needs --namespace", candidates[0])
	}
	return nil, fmt.Errorf("the role %q does not exist, as a ClusterRole or in the namespace %q", name, namespace)
}
