package cli

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/coracle/coracle/server"
)

func setSwitches(config *server.Config, entries []string) error {
	config.RuntimeConfig = map[string]bool{}
	for _, entry := range entries {
		name, value, hasValue := strings.Cut(entry, "=")
		name = strings.TrimSpace(name)
		isOn, err := strconv.ParseBool(strings.TrimSpace(value))
		if err != nil && hasValue {
			return fmt.Errorf("want %s=true or %[1]s=false", name)
		}
		if was, isRepeat := config.RuntimeConfig[name]; isRepeat && was != (isOn || !hasValue) {
			return fmt.Errorf("%s is switched both on and off", name)
		}
		config.RuntimeConfig[name] = isOn || !hasValue
	}
	return nil
}

func setServiceRanges(config *server.Config, entries []string) error {
	config.ServiceClusterIPRanges = nil
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry)
		if err != nil {
			return errors.New("want a range such as 10.43.0.0/16, or one of each family")
		}
		config.ServiceClusterIPRanges = append(config.ServiceClusterIPRanges, prefix)
	}
	return nil
}

func setProxyAllow(config *server.Config, entries []string) error {
	for _, entry := range entries {
		switch entry {
		case "loopback":
			config.ProxyAllowLoopback = true
		case "link-local":
			config.ProxyAllowLinkLocal = true
		default:
			return errors.New("want loopback, link-local or both")
		}
	}
	return nil
}

type listenAddress struct{ text }

// Set refuses a port that is left out, as by a variable that is not set, since the system would pick one at random.
func (v listenAddress) Set(given string) error {
	address := strings.TrimSpace(given)
	if _, port, err := net.SplitHostPort(address); address != "" && (err != nil || port == "") {
		return errors.New("missing port, or more than HOST:PORT; write it as in :6443, 127.0.0.1:6443 or [::1]:6443")
	}
	return v.text.Set(address)
}

type portRange struct{ first, last *int }

func (v portRange) Set(given string) error {
	first, last, _ := strings.Cut(given, "-")
	if errors.Join(countValue{v.first}.Set(first), countValue{v.last}.Set(last)) != nil {
		return errors.New("want a range of ports such as 30000-32767")
	}
	return nil
}

func (v portRange) String() string {
	if v.first == nil {
		return ""
	}
	return fmt.Sprintf("%d-%d", *v.first, *v.last)
}
