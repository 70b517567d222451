package agent

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/client/internal/secret"
)

const (
	// DefaultCheckInterval is the time between checks of a service.
	DefaultCheckInterval = 5 * time.Second
	minCheckInterval     = 10 * time.Millisecond
)

// Config is the agent's flags.
type Config struct {
	Servers       []string // URLs
	DataDir       string
	Token         string // to join with; it may be empty
	Name          string // if empty, the saved one or else the host's
	Labels        map[string]string
	Services      []Service
	Address       string // empty, an IP, a range or an interface
	CheckInterval time.Duration
	Logger        *slog.Logger
}

func (c Config) validate() error {
	if c.DataDir == "" {
		return errors.New("say where the board's identity goes, with --data-dir DIR")
	}
	if _, err := secret.PinIn(c.Token); err != nil && c.Token != "" {
		return fmt.Errorf("--token: %w", err)
	}
	if c.Name != "" && len(validation.IsDNS1123Subdomain(c.Name)) > 0 {
		return fmt.Errorf("--name %q cannot name a Node: use lower-case letters, digits, dots and hyphens", c.Name)
	}
	for _, key := range []string{corev1.LabelOSStable, corev1.LabelArchStable, corev1.LabelHostname} {
		if _, isGiven := c.Labels[key]; isGiven {
			return fmt.Errorf("--label: the agent sets %s itself", key)
		}
	}
	if problems := metavalidation.ValidateLabels(c.Labels, field.NewPath("--label")); len(problems) > 0 {
		return problems[0]
	}
	for i, service := range c.Services {
		if slices.ContainsFunc(c.Services[:i], func(s Service) bool { return s.Name == service.Name }) {
			return fmt.Errorf("--advertise has %s twice; give each port a name of its own", service.Name)
		}
	}
	if c.CheckInterval < minCheckInterval {
		return fmt.Errorf("--check-interval must be at least %v", minCheckInterval)
	}
	return validateAddress(c.Address)
}

func validateAddress(preference string) error {
	const interfaceName = `^([[:alpha:]][\w.@-]{0,14})?$`
	if ip, err := netip.ParseAddr(preference); err == nil {
		if !ip.IsGlobalUnicast() {
			return fmt.Errorf("--advertise-address %s would not lead other machines to this board", ip)
		}
	} else if _, err := netip.ParsePrefix(preference); err != nil && !regexp.MustCompile(interfaceName).MatchString(preference) {
		return fmt.Errorf("--advertise-address %q is not an IP, a range such as 10.0.0.0/8, or an interface", preference)
	}
	return nil
}

var errNoServer = errors.New("say where the server is, with --server https://HOST:PORT")

// hostAndPort does not repeat a bad URL, which may hold a password.
func hostAndPort(server string) (string, error) {
	u, err := url.Parse(server)
	if err == nil && u.Scheme == "https" && u.Hostname() != "" && u.User == nil && strings.TrimPrefix(u.RequestURI(), "/") == "" {
		if port := cmp.Or(u.Port(), "443"); isPort(port) {
			return net.JoinHostPort(u.Hostname(), port), nil
		}
	}
	return "", errNoServer
}

// hostNodeName is the host name as a Node can have it.
func hostNodeName() (string, error) {
	host, err := os.Hostname()
	if name := nodeNameFor(host); err == nil && name != "" {
		return name, nil
	}
	return "", configError{fmt.Errorf("the host name %q makes no name for a Node; give one with --name", host)}
}

func nodeNameFor(host string) string {
	var parts []string
	for part := range strings.SplitSeq(regexp.MustCompile(`[^a-z0-9.]+`).ReplaceAllString(strings.ToLower(host), "-"), ".") {
		if part = strings.Trim(part, "-"); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ".")
}
