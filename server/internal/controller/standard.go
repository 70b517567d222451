package controller

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
	"github.com/coracle/coracle/watchhub"
)

const (
	defaultAccount = "default"
	ownService     = "kubernetes"
)

// OwnService describes the Service default/kubernetes, which kubelets and charts expect.
type OwnService struct {
	ClusterIP  netip.Addr
	TargetPort int32
}

// CreateStandardObjects creates those that are missing, so that a server which is ready has them.
func (s *Set) CreateStandardObjects(ctx context.Context) error {
	for _, name := range resources.StandardNamespaces() {
		if err := s.ensure(ctx, sqlstore.Key{Resource: storedNamespaces, Name: name}, new(corev1.Namespace)); err != nil {
			return fmt.Errorf("namespace %s: %w", name, err)
		}
	}
	// What fails here, as on a full disk, must not stop the start. Its controller tries again, and reports it.
	for _, name := range resources.StandardNamespaces() {
		if s.runs(serviceAccounts, storedAccounts) {
			_ = s.ensureDefaultAccount(ctx, sqlstore.Key{Name: name})
		}
	}
	if s.serves(storedServices) {
		_ = s.ensureOwnService(ctx, ownServiceKey())
	}
	err := s.restoreAccessDefaults(ctx)
	if isRace(err) {
		err = s.restoreAccessDefaults(ctx)
	}
	s.lacksAccessDefaults = err != nil
	return nil
}

func (s *Set) ensure(ctx context.Context, key sqlstore.Key, obj resources.Object) error {
	_, err := s.Registry.Get(ctx, s.request(key))
	if errors.As(err, new(*sqlstore.DamagedError)) {
		return nil // it is there, and the store has reported it
	}
	if apierrors.IsNotFound(err) {
		obj.SetName(key.Name)
		if _, err = s.Registry.Create(ctx, s.request(key), obj); apierrors.IsAlreadyExists(err) {
			return nil // a server that starts at the same time was first
		}
	}
	return err
}

func (s *Set) ensureDefaultAccount(ctx context.Context, namespace sqlstore.Key) error {
	return s.ensure(ctx, sqlstore.Key{Resource: storedAccounts, Namespace: namespace.Name, Name: defaultAccount}, new(corev1.ServiceAccount))
}

func (s *Set) keepDefaultAccounts(ctx context.Context) error {
	due := newQueue()
	accounts := s.all(storedAccounts, "")
	accounts.Name = defaultAccount
	return s.drive(ctx, due, s.ensureDefaultAccount, s.enqueueAll(s.all(storedNamespaces, ""), due), s.follow(accounts, func(event *watchhub.Event) error {
		due.Add(sqlstore.Key{Resource: storedNamespaces, Name: event.Record.Namespace})
		return nil
	}))
}

func ownServiceKey() sqlstore.Key {
	return sqlstore.Key{Resource: storedServices, Namespace: metav1.NamespaceDefault, Name: ownService}
}

func (s *Set) ensureOwnService(ctx context.Context, key sqlstore.Key) error {
	return s.ensure(ctx, key, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"}},
		Spec: corev1.ServiceSpec{
			ClusterIP: s.OwnService.ClusterIP.String(),
			Ports:     []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(s.OwnService.TargetPort)}},
		},
	})
}

func (s *Set) keepOwnService(ctx context.Context) error {
	due := newQueue()
	defer s.Hub.Notify(only(ownServiceKey()), func() { due.Add(ownServiceKey()) })()
	due.Add(ownServiceKey())
	return s.drive(ctx, due, s.ensureOwnService)
}
