package resources_test

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// services writes Services to a store of its own, under ranges that a test may change.
type services struct {
	t        *testing.T
	store    *sqlstore.Store
	catalog  *resources.Catalog
	registry *resources.Registry
}

func newServices(t *testing.T, lastNodePort int32, cidrs ...string) *services {
	t.Helper()
	store, err := sqlstore.Open(t.Context(), sqlstore.Options{Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = store.Run(t.Context()) })
	t.Cleanup(func() {
		running.Wait()
		_ = store.Close()
	})
	s := &services{t: t, store: store}
	s.setRanges(lastNodePort, cidrs...)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "default"}}
	if _, err := s.registry.Create(t.Context(), &resources.Request{Resource: s.catalog.Stored("namespaces")}, namespace); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *services) setRanges(lastNodePort int32, cidrs ...string) {
	ranges := resources.ServiceRanges{FirstNodePort: 30000, LastNodePort: lastNodePort}
	for _, cidr := range cidrs {
		ranges.ClusterIPs = append(ranges.ClusterIPs, netip.MustParsePrefix(cidr))
	}
	var err error
	if s.catalog, err = resources.NewCatalog(resources.CatalogOptions{ServiceRanges: ranges}); err != nil {
		s.t.Fatal(err)
	}
	s.registry = resources.NewRegistry(resources.Options{Store: s.store, Catalog: s.catalog})
}

// put creates or replaces a Service. The spec is YAML without its braces, and has one port unless it says otherwise.
func (s *services) put(name, spec string) (corev1.ServiceSpec, error) {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &service.Spec); err != nil {
		s.t.Fatal(err)
	}
	req := &resources.Request{Resource: s.catalog.Stored("services"), Namespace: "default", Name: name}
	if _, err := s.registry.Update(s.t.Context(), req, service); err != nil {
		return corev1.ServiceSpec{}, err
	}
	stored, err := s.registry.Read(s.t.Context(), req)
	if err != nil {
		s.t.Fatal(err)
	}
	return stored.(*corev1.Service).Spec, nil
}

// expect compares the families of a Service's addresses, or the fields for which it is refused.
func (s *services) expect(name, spec, want string) {
	s.t.Helper()
	stored, err := s.put(name, spec)
	var got []string
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsInvalid(err) {
		for _, cause := range status.ErrStatus.Details.Causes {
			got = append(got, cause.Field)
		}
		slices.Sort(got)
	} else if err != nil {
		s.t.Fatal(err)
	}
	for i, family := range stored.IPFamilies {
		if stored.ClusterIP != corev1.ClusterIPNone && netip.MustParseAddr(stored.ClusterIPs[i]).Is4() != (family == corev1.IPv4Protocol) {
			s.t.Errorf("%s {%s}: %v are not of %v", name, spec, stored.ClusterIPs, stored.IPFamilies)
		}
		got = append(got, string(family))
	}
	if got := strings.Join(slices.Compact(got), " "); got != want {
		s.t.Errorf("%s {%s}: got %q, want %q", name, spec, got, want)
	}
}

func TestServicesOnTwoFamilies(t *testing.T) {
	t.Parallel()
	s := newServices(t, 32767, "10.43.0.0/16", "fd00::/48")
	for _, step := range [][3]string{
		{"a", ``, "IPv4"},
		{"a", `ipFamilyPolicy: PreferDualStack`, "IPv4 IPv6"},
		{"a", ``, "IPv4 IPv6"},
		{"a", `ipFamilies: [IPv4]`, "spec.ipFamilyPolicy"},
		{"a", `ipFamilies: [IPv6, IPv4]`, "spec.clusterIPs[0] spec.clusterIPs[1]"},
		{"a", `ipFamilyPolicy: SingleStack`, "IPv4"},
		{"a", `ipFamilies: [IPv4, IPv6]`, "spec.ipFamilyPolicy"},
		{"b", `clusterIP: "fd00::2"`, "IPv6"},
		{"b", `clusterIPs: ["fd00::2", 10.43.0.2], ipFamilyPolicy: RequireDualStack`, "IPv6 IPv4"},
		{"b", `clusterIPs: ["fd00::2", 10.43.0.3]`, "spec.clusterIPs[1]"},
		{"b", `clusterIPs: ["fd00::2"]`, "spec.ipFamilyPolicy"},
		{"c", `clusterIP: "FD00:0::2"`, "spec.clusterIPs"},
		{"c", `clusterIP: 10.43.0.2`, "spec.clusterIPs"},
		{"b", `clusterIPs: ["fd00::2"], ipFamilyPolicy: SingleStack`, "IPv6"},
		{"c", `clusterIP: 10.43.0.2, ipFamilyPolicy: RequireDualStack`, "IPv4 IPv6"},
		{"c", `type: ExternalName, externalName: a`, ""},
		{"c", `ipFamilies: [IPv6], ipFamilyPolicy: PreferDualStack`, "IPv6 IPv4"},
		{"d", `clusterIP: "fd00::"`, "spec.clusterIPs"},
		{"d", `clusterIP: "fd01::1"`, "spec.clusterIPs"},
		{"d", `clusterIP: "fd00::1"`, "IPv6"},
		{"e", `clusterIP: None, selector: {a: b}, ipFamilyPolicy: PreferDualStack`, "IPv4 IPv6"},
		{"e", `selector: {a: b}, ipFamilyPolicy: SingleStack, ipFamilies: [IPv6]`, "IPv6"},
	} {
		s.expect(step[0], step[1], step[2])
	}
}

func TestServicesOutliveTheirRanges(t *testing.T) {
	t.Parallel()
	s := newServices(t, 32767, "10.43.0.0/16", "fd00::/48")
	const balanced = `type: LoadBalancer, externalTrafficPolicy: Local, `
	s.expect("both",
		balanced+`ipFamilyPolicy: RequireDualStack, healthCheckNodePort: 32001, ports: [{port: 80, nodePort: 32000}]`, "IPv4 IPv6")
	s.expect("six", `ipFamilies: [IPv6]`, "IPv6")

	s.setRanges(30010, "10.50.0.0/24")
	s.expect("both", balanced+`selector: {a: b}`, "IPv4 IPv6")
	s.expect("both", balanced+`ipFamilyPolicy: PreferDualStack`, "IPv4 IPv6")
	s.expect("both", balanced+`ports: [{port: 80, nodePort: 32002}]`, "spec.ports[0].nodePort")
	s.expect("both", `ipFamilyPolicy: SingleStack`, "IPv4")
	s.expect("both", `ipFamilyPolicy: RequireDualStack`, "spec.ipFamilyPolicy")
	s.expect("six", `selector: {a: b}`, "IPv6")
	s.expect("six", `ipFamilyPolicy: PreferDualStack`, "IPv6 IPv4")
}

func TestServicesFillTheUpperPartOfARangeFirst(t *testing.T) {
	t.Parallel()
	s := newServices(t, 30028, "10.43.0.0/27")
	const size, upper = 29, 13 // of the ports. There are as many addresses, and one more in their upper part.
	for i := range size {
		spec, err := s.put(fmt.Sprint("s", i), "type: NodePort")
		if err != nil {
			t.Fatal(err)
		}
		host, port := netip.MustParseAddr(spec.ClusterIP).As4()[3], spec.Ports[0].NodePort
		if host < 2 || host > 30 || (host > 16) != (i <= upper) || port < 30000 || port > 30028 || (port >= 30016) != (i < upper) {
			t.Errorf("Service %d got %s and port %d", i, spec.ClusterIP, port)
		}
	}
	for name, spec := range map[string]string{"late": "", "kubernetes": "clusterIP: 10.43.0.1, type: NodePort"} {
		if _, err := s.put(name, spec); !apierrors.IsInternalError(err) || !strings.Contains(err.Error(), "range is full") {
			t.Errorf("%s: got %v", name, err)
		}
	}
	s.expect("late", "clusterIP: 10.43.0.1", "spec.clusterIPs")
	s.expect("kubernetes", "clusterIP: 10.43.0.1", "IPv4")
}
