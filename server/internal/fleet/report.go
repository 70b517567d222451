package fleet

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/coracle/coracle/resources"
)

// MaxListEntries bounds each list in a join or a report: labels, addresses, amounts and services.
const MaxListEntries = 64

// message is a board's whole state, as its agent sends it.
type message struct {
	NodeInfo corev1.NodeSystemInfo `json:"nodeInfo"`
	// Capacity is checked before it is parsed, since a large exponent takes long to parse.
	Capacity  map[corev1.ResourceName]json.RawMessage `json:"capacity"`
	Addresses []corev1.NodeAddress                    `json:"addresses"`
	Labels    map[string]string                       `json:"labels"`
	Services  []struct {
		Name  string `json:"name"`
		Port  int64  `json:"port"`
		IP    string `json:"ip"`
		Ready bool   `json:"ready"`
	} `json:"services"`
}

// report is the part of a message that has been accepted. It never changes.
type report struct {
	info      corev1.NodeSystemInfo
	capacity  corev1.ResourceList
	addresses []corev1.NodeAddress
	labels    map[string]string
	services  []service
}

type service struct {
	endpoints types.NamespacedName
	ip        string
	port      int32
	isReady   bool
}

func (s service) hasSameTarget(other service) bool {
	return s.endpoints == other.endpoints && s.ip == other.ip && s.port == other.port
}

// parser collects the problems of one message.
type parser struct{ problems []string }

func (p *parser) refuse(format string, args ...any) {
	p.problems = append(p.problems, fmt.Sprintf(format, args...))
}

func firstOf[T any](p *parser, what string, all []T) []T {
	if len(all) > MaxListEntries {
		p.refuse("only the first %d of the %d %s are taken", MaxListEntries, len(all), what)
	}
	return all[:min(len(all), MaxListEntries)]
}

// parseReport returns no report for a message that cannot be read at all.
func parseReport(text []byte, node string, allowed *resources.TokenAgent) (*report, []string) {
	var m *message
	if err := json.Unmarshal(text, &m); err != nil {
		return nil, []string{fmt.Sprintf("the report cannot be read: %.200s", err)}
	} else if m == nil {
		return nil, []string{"the report is null"}
	}
	var p parser
	r := &report{
		info: m.NodeInfo, capacity: p.capacity(m.Capacity), addresses: p.addresses(m.Addresses), labels: p.labels(m.Labels, node),
	}
	if swap := r.info.Swap; swap != nil && swap.Capacity != nil && *swap.Capacity <= 0 {
		p.refuse("the capacity of the swap must be positive")
		r.info.Swap = nil
	}
	for _, given := range firstOf(&p, "services", m.Services) {
		ip, _ := netip.ParseAddr(given.IP)
		s := service{
			endpoints: types.NamespacedName{Namespace: allowed.Namespace, Name: given.Name},
			ip:        ip.Unmap().String(), port: int32(given.Port), isReady: given.Ready,
		}
		switch {
		case !slices.Contains(allowed.Advertise, given.Name):
			p.refuse("service %.63q: the token that this board joined with does not allow that name", given.Name)
		case given.Port < 1 || given.Port > 65535:
			p.refuse("service %q: %d is no port", given.Name, given.Port)
		case !ip.Unmap().IsGlobalUnicast():
			p.refuse("service %q: %.64q is no address that others can reach", given.Name, given.IP)
		case !slices.ContainsFunc(r.addresses, func(a corev1.NodeAddress) bool { return isIP(a.Type) && a.Address == s.ip }):
			p.refuse("service %q: %.64q is not one of this board's addresses", given.Name, given.IP)
		case slices.ContainsFunc(r.services, s.hasSameTarget):
			p.refuse("service %q: port %d is named twice", given.Name, given.Port)
		default:
			r.services = append(r.services, s)
		}
	}
	return r, p.problems
}

// isReportedResource is false for those, such as example.com/dongle, that others put on a Node.
func isReportedResource(name corev1.ResourceName) bool { return !strings.Contains(string(name), "/") }

func (p *parser) capacity(given map[corev1.ResourceName]json.RawMessage) corev1.ResourceList {
	plainAmount := regexp.MustCompile(`^[0-9]{1,19}(\.[0-9]{1,3})?(m|k|[MGTP]|[KMGTP]i)?$`)
	capacity := corev1.ResourceList{}
	for _, name := range firstOf(p, "amounts", slices.Sorted(maps.Keys(given))) {
		text := strings.Trim(string(given[name]), `"`)
		switch {
		case !isReportedResource(name) || len(content.IsLabelKey(string(name))) > 0:
			p.refuse("capacity %.64q: the name must be a plain one, such as memory", name)
		case !plainAmount.MatchString(text):
			p.refuse("capacity %q: %.32q is no amount such as 4 or 512Mi", name, text)
		default:
			capacity[name] = resource.MustParse(text)
		}
	}
	return capacity
}

func isIP(kind corev1.NodeAddressType) bool {
	return kind == corev1.NodeInternalIP || kind == corev1.NodeExternalIP
}

func (p *parser) addresses(given []corev1.NodeAddress) (addresses []corev1.NodeAddress) {
	for _, a := range firstOf(p, "addresses", given) {
		isValid := false
		if ip, err := netip.ParseAddr(a.Address); isIP(a.Type) && err == nil && ip.Zone() == "" {
			isValid = true
			a.Address = ip.Unmap().String()
		} else if a.Type == corev1.NodeHostName || a.Type == corev1.NodeInternalDNS || a.Type == corev1.NodeExternalDNS {
			isValid = a.Address != "" && len(a.Address) <= validation.DNS1123SubdomainMaxLength &&
				!strings.ContainsFunc(a.Address, unicode.IsControl)
		}
		if !isValid {
			p.refuse("%.64q is no address of the type %.32q", a.Address, a.Type)
		} else if !slices.Contains(addresses, a) {
			addresses = append(addresses, a)
		}
	}
	return addresses
}

func (p *parser) labels(given map[string]string, node string) map[string]string {
	labels := map[string]string{}
	for _, key := range firstOf(p, "labels", slices.Sorted(maps.Keys(given))) {
		switch problems := append(content.IsLabelKey(key), content.IsLabelValue(given[key])...); {
		case len(problems) > 0:
			p.refuse("label %.317q: %s", key, problems[0])
		case !resources.NodeMaySetLabel(key):
			p.refuse("label %q: a node may not set it", key)
		case key == corev1.LabelHostname && given[key] != resources.HostnameLabel(node):
			p.refuse("label %q: a board may set it only to its own name", key)
		default:
			labels[key] = given[key]
		}
	}
	return labels
}
