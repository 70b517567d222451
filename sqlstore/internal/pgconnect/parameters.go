package pgconnect

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// unknownToPgx are libpq's parameters that pgx would send to the server, which refuses them.
// Those that this package does not read make no difference to Coracle.
const unknownToPgx = `hostaddr client_encoding fallback_application_name keepalives keepalives_idle keepalives_interval keepalives_count
	tcp_user_timeout replication gssencmode gsslib gssdelegation requiressl sslcompression sslkeylogfile sslcrl sslcrldir requirepeer
	ssl_min_protocol_version ssl_max_protocol_version load_balance_hosts scram_client_key scram_server_key
	oauth_issuer oauth_client_id oauth_client_secret oauth_scope`

// refuseUnsupported keeps a parameter that asks for a protection, or for another way to sign in, from being passed over.
func (u *databaseURL) refuseUnsupported() error {
	if u.setting("gssencmode", "PGGSSENCMODE") == "require" {
		return errors.New("gssencmode=require is not supported: use sslmode=verify-full")
	}
	for _, name := range []string{"scram_client_key", "scram_server_key", "oauth_issuer", "oauth_client_id", "oauth_client_secret"} {
		if u.setting(name, "") != "" {
			return fmt.Errorf("%s is not supported: use a password or a client certificate", name)
		}
	}
	switch strings.ToLower(u.setting("replication", "")) {
	case "", "0", "false", "off", "no":
		return nil
	}
	return errors.New("replication is not supported: Coracle needs an ordinary connection")
}

func (u *databaseURL) setSessionParameters(config *pgx.ConnConfig) {
	session := config.RuntimeParams
	for name := range strings.FieldsSeq(unknownToPgx) {
		delete(session, name)
	}
	session["application_name"] = cmp.Or(session["application_name"], u.setting("fallback_application_name", ""), "coracle")
	session["client_encoding"] = "UTF8" // pgx needs it, and objects are stored as bytes
}

// dialer has the TCP options. Zero, for any but keepalives, takes the default.
func (u *databaseURL) dialer() (*net.Dialer, error) {
	var errs []error
	number := func(name string, fallback int) int {
		value, err := strconv.ParseInt(cmp.Or(u.setting(name, ""), strconv.Itoa(fallback)), 10, 32)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s must be a whole number", name))
		}
		return max(int(value), 0)
	}
	dialer := &net.Dialer{
		KeepAlive: -1, // none, unless KeepAliveConfig enables them
		KeepAliveConfig: net.KeepAliveConfig{
			Enable:   number("keepalives", 1) != 0,
			Idle:     time.Duration(number("keepalives_idle", 0)) * time.Second,
			Interval: time.Duration(number("keepalives_interval", 0)) * time.Second,
			Count:    number("keepalives_count", 0),
		},
		Control: withUserTimeout(number("tcp_user_timeout", 0)),
	}
	return dialer, errors.Join(errs...)
}
