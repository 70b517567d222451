// Package pgconnect turns a database URL into connections to the PostgreSQL host that takes writes.
//
// It takes the URLs, service files and environment variables that libpq takes. pgx parses them, and this package adds
// the parameters that pgx lacks. Unlike libpq, it verifies the certificate of any host on the network unless told not to.
// No error holds the password.
package pgconnect

import (
	"context"
	"crypto/x509"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

// Connector is for sql.OpenDB. It is safe for concurrent use.
type Connector struct {
	hosts []*host
	setUp func(context.Context, *pgx.Conn) error
}

// NewConnector makes no connection. Each one that it makes later is shown to setUp first.
func NewConnector(address string, setUp func(context.Context, *pgx.Conn) error) (*Connector, error) {
	parsed, err := splitURL(address)
	if err != nil {
		return nil, err
	}
	hosts, err := parsed.hosts()
	if err != nil {
		return nil, err
	}
	if err := parsed.refuseUnsupported(); err != nil {
		return nil, err
	}
	return &Connector{hosts: hosts, setUp: setUp}, nil
}

// String names the database, without the password.
func (c *Connector) String() string {
	names := make([]string, len(c.hosts))
	for i, h := range c.hosts {
		names[i] = h.String()
	}
	config := c.hosts[0].config
	return "postgres://" + url.User(config.User).String() + "@" + strings.Join(names, ",") + "/" + url.PathEscape(config.Database)
}

// Driver returns pgx's.
func (c *Connector) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

// Connect tries the hosts in their order.
func (c *Connector) Connect(ctx context.Context) (driver.Conn, error) {
	ctx = context.WithValue(ctx, connectingKey{}, true)
	var failures hostFailures
	for _, h := range c.hosts {
		conn, err := stdlib.GetConnector(*h.config, stdlib.OptionAfterConnect(c.setUp)).Connect(ctx)
		if err == nil {
			return conn, nil
		}
		if h.verifiesByDefault {
			err = explainDefaultTLS(err)
		}
		failures = append(failures, err)
		if ctx.Err() != nil {
			break
		}
	}
	return nil, failures
}

// hostFailures has an error for each host that was tried.
type hostFailures []error

func (f hostFailures) Error() string   { return errors.Join(f...).Error() }
func (f hostFailures) Unwrap() []error { return f }

// IsTransient reports whether a failure to connect comes of a database that is down.
// The others come of a URL that leads to the wrong place, or asks for what the database does not offer.
func IsTransient(err error) bool {
	if failures, ok := errors.AsType[hostFailures](err); ok {
		return !IsRefusal(err) && slices.ContainsFunc(failures, IsTransient)
	}
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return failure.Op != "remote error" // that is an alert in TLS
	}
	if failure, ok := errors.AsType[*net.DNSError](err); ok {
		return !failure.IsNotFound
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return invalid.Reason == x509.Expired // a board's clock may be about to be set
	}
	transient := []error{io.EOF, io.ErrUnexpectedEOF, context.DeadlineExceeded, pgconn.ErrConnClosed, pgconn.ErrReadOnlyConnection}
	return errors.As(err, new(*pgconn.PgError)) || slices.ContainsFunc(transient, func(cause error) bool { return errors.Is(err, cause) })
}

// IsRefusal reports whether a host has answered that the user, the password, the database or a setting is wrong.
func IsRefusal(err error) bool {
	if failures, ok := errors.AsType[hostFailures](err); ok {
		return slices.ContainsFunc(failures, IsRefusal)
	}
	const badCredentials, noSuchDatabase, badSetting, badValue, fixedSetting = "28", "3D", "42", "22", "55P02"
	return IsOfClass(err, badCredentials, noSuchDatabase, badSetting, badValue, fixedSetting)
}

// IsOfClass reports whether PostgreSQL has answered with an SQLSTATE code that starts with one of some prefixes.
func IsOfClass(err error, classes ...string) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && slices.ContainsFunc(classes, func(class string) bool { return strings.HasPrefix(failure.Code, class) })
}
