package pgconnect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

const defaultConnectTimeout = 3 * time.Second

// host is one of those that a URL names. Each is parsed on its own, since its sslmode and its line of the password file may differ.
type host struct {
	name string
	port uint16
	// address is its hostaddr, if it has one.
	address netip.Addr
	config  *pgx.ConnConfig
	// verifiesByDefault is set if it has sslmode=verify-full without the user's asking.
	verifiesByDefault bool
}

func (u *databaseURL) hosts() (hosts []*host, err error) {
	addresses := u.setting("hostaddr", "PGHOSTADDR")
	overrides := url.Values{"sslmode": {"disable"}} // so that pgx lists each host once
	if addresses != "" && !u.namesHost && u.setting("host", "PGHOST") == "" {
		overrides.Set("host", addresses)
	}
	all, err := u.parseWith(overrides)
	if err != nil {
		return nil, err
	}
	hosts = []*host{{name: all.Host, port: all.Port}}
	for _, next := range all.Fallbacks {
		hosts = append(hosts, &host{name: next.Host, port: next.Port})
	}
	if addresses != "" {
		if err := setAddresses(hosts, strings.Split(addresses, ",")); err != nil {
			return nil, err
		}
	}
	for _, h := range hosts {
		if err := h.configure(u); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

func setAddresses(hosts []*host, addresses []string) (err error) {
	if len(addresses) != len(hosts) {
		return fmt.Errorf("the database URL has %d hosts, and %d values in hostaddr", len(hosts), len(addresses))
	}
	for i, h := range hosts {
		if addresses[i] == "" {
			continue
		}
		if h.address, err = netip.ParseAddr(addresses[i]); err != nil {
			return errors.New("hostaddr must hold IP addresses; a name goes in host")
		}
		if h.isSocket() { // the address wins, and pgx must know that the connection is one that can have TLS
			h.name = addresses[i]
		}
	}
	return nil
}

// isSocket includes Linux's abstract sockets, whose names start with @.
func (h *host) isSocket() bool { return strings.IndexAny(h.name, "/@") == 0 }

// isLocal goes by the URL alone. What DNS answers must not decide whether TLS is needed.
func (h *host) isLocal() bool {
	if h.address.IsValid() {
		return h.address.IsLoopback()
	}
	return h.isSocket() || isLoopback(h.name) || strings.EqualFold(h.name, "localhost")
}

func isLoopback(text string) bool {
	address, err := netip.ParseAddr(text)
	return err == nil && address.IsLoopback()
}

func (h *host) configure(u *databaseURL) (err error) {
	overrides := url.Values{"host": {h.name}, "port": {strconv.Itoa(int(h.port))}, "sslmode": {u.sslMode()}}
	if h.isSocket() {
		overrides.Set("host", "/"+strings.TrimPrefix(h.name, "/")) // pgx knows a socket by its slash
	}
	isDefault := u.sslMode() == ""
	h.verifiesByDefault = isDefault && !h.isLocal()
	if h.verifiesByDefault {
		overrides.Set("sslmode", "verify-full")
	}
	if h.config, err = u.parseWith(overrides); err != nil {
		return err
	}
	dialer, err := u.dialer()
	if err != nil {
		return err
	}
	h.config.DialFunc = h.dialWith(dialer, u.setting("requirepeer", "PGREQUIREPEER"))
	switch {
	case h.address.IsValid():
		h.config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{h.address.String()}, nil }
	case isDefault && h.isLocal():
		h.config.LookupFunc = onlyLoopback(h.config.LookupFunc)
	}
	h.config.ConnectTimeout = cmp.Or(h.config.ConnectTimeout, defaultConnectTimeout)
	// A standby would give stale answers, whatever target_session_attrs asks for.
	h.config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	h.config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	h.config.OnNotice = noteCancelledWait
	u.setSessionParameters(h.config)
	return u.restrictTLS(h.config)
}

// onlyLoopback is for a machine whose hosts file lacks localhost, where DNS would be asked and could name any address.
func onlyLoopback(lookUp pgconn.LookupFunc) pgconn.LookupFunc {
	return func(ctx context.Context, name string) ([]string, error) {
		addresses, err := lookUp(ctx, name)
		addresses = slices.DeleteFunc(addresses, func(address string) bool { return !isLoopback(address) })
		if err == nil && len(addresses) == 0 {
			err = fmt.Errorf("%s has no loopback address: write 127.0.0.1, or set sslmode", name)
		}
		return addresses, err
	}
}

func (h *host) dialWith(dialer *net.Dialer, peer string) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if !isConnecting(ctx) {
			return nil, errNoCancelRequests
		}
		if network == "unix" && h.name[0] == '@' {
			address = strings.TrimPrefix(address, "/")
		}
		conn, err := dialer.DialContext(ctx, network, address)
		if socket, isSocket := conn.(*net.UnixConn); isSocket && peer != "" {
			if err := checkPeer(socket, peer); err != nil {
				return nil, errors.Join(err, conn.Close())
			}
		}
		return conn, err
	}
}

// String is the host as a URL would have it.
func (h *host) String() string {
	name := h.name
	if h.isSocket() {
		name = url.QueryEscape(name)
	}
	return net.JoinHostPort(name, strconv.Itoa(int(h.port)))
}
