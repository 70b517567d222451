//go:build interop && linux

package pgconnect

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"database/sql"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	testdb "github.com/coracle/coracle/scripts/postgres"
)

// ask returns the answer to a query of one value.
func ask(t *testing.T, c *Connector, query string) (answer string, err error) {
	db := sql.OpenDB(c)
	defer db.Close()
	err = db.QueryRowContext(t.Context(), query).Scan(&answer)
	return answer, err
}

func userInfo(database *testdb.Instance) string { return must(url.Parse(database.URL)).User.String() }

func TestInteropURLsThatPsqlTakes(t *testing.T) {
	isolate(t)
	abstract := "@coracle-" + rand.Text()
	database := testdb.Own(t, "unix_socket_directories=.,"+abstract)
	standby := database.Standby(t)
	check(t, testdb.Exec(database.URL, `CREATE USER "a@b" PASSWORD 'p?w#d'`))
	owner := must(os.Stat(database.DataDir())).Sys().(*syscall.Stat_t).Uid
	fill := strings.NewReplacer("USER", userInfo(database), "PORT", fmt.Sprint(database.Port()), "STANDBY", fmt.Sprint(standby.Port()),
		"DIR", url.QueryEscape(database.DataDir()), "PATH", database.DataDir(), "ABSTRACT", abstract,
		"OWNER", must(user.LookupId(fmt.Sprint(owner))).Username).Replace
	for _, address := range []string{
		"USER@127.0.0.1:STANDBY,[::ffff:127.0.0.1]:STANDBY,localhost:PORT/postgres",
		"USER@127.0.0.1:STANDBY,127.0.0.1:PORT/postgres?target_session_attrs=prefer-standby",
		"USER@DIR:PORT/postgres?requirepeer=OWNER",
		"USER@/postgres?host=PATH&port=PORT",
		"USER@:PORT/postgres?host=ABSTRACT",
		"USER@db.invalid:PORT/postgres?hostaddr=127.0.0.1",
		"USER@/postgres?hostaddr=127.0.0.1,127.0.0.1&port=STANDBY,PORT",
		"USER@127.0.0.1:PORT/postgres?keepalives=1&keepalives_idle=30&keepalives_interval=5&keepalives_count=3&tcp_user_timeout=9000",
		"USER@127.0.0.1:PORT/postgres?ssl_min_protocol_version=TLSv1.3&sslcompression=0&gssencmode=disable&gsslib=gssapi&requiressl=0",
		"USER@127.0.0.1:PORT?dbname=postgres&client_encoding=auto&fallback_application_name=x&replication=false&keepalives=0&",
		"a%40b:p?w#d@127.0.0.1:PORT/postgres",
		"127.0.0.1:PORT/postgres?user=a@b&password=p?w#d",
	} {
		address = "postgresql://" + fill(address)
		if _, err := database.Client("psql", "-X", "-d", address, "-c", "SELECT 1"); err != nil {
			t.Errorf("psql does not take %s: %v", address, err)
		}
		c, err := NewConnector(address, noSetUp)
		if err != nil {
			t.Errorf("%s: %v", address, err)
		} else if isStandby, err := ask(t, c, `SELECT pg_is_in_recovery()`); isStandby != "false" {
			t.Errorf("%s: got %q, %v", address, isStandby, err)
		}
	}
	for address, isTransient := range map[string]bool{
		"USER@127.0.0.1:STANDBY/postgres":                  true,
		"USER@DIR:STANDBY/postgres":                        true,
		"USER@DIR:PORT/postgres?requirepeer=daemon":        false,
		"USERx@127.0.0.1:STANDBY,127.0.0.1:PORT/postgres":  false,
		"USER@127.0.0.1:PORT/postgres?shared_buffers=1000": false,
	} {
		_, err := ask(t, must(NewConnector("postgres://"+fill(address), noSetUp)), `SELECT 1`)
		if err == nil || IsTransient(err) != isTransient {
			t.Errorf("%s: got %v; want an error, and that it may pass: %v", address, err, isTransient)
		}
	}
}

func TestInteropTCPOptionsReachTheSocket(t *testing.T) {
	listener := must(new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0"))
	defer listener.Close()
	u := must(splitURL("postgres:///?keepalives_idle=31&keepalives_interval=7&keepalives_count=4&tcp_user_timeout=9000"))
	conn := must(must(u.dialer()).DialContext(t.Context(), "tcp", listener.Addr().String()))
	defer conn.Close()
	check(t, must(conn.(*net.TCPConn).SyscallConn()).Control(func(fd uintptr) {
		wanted := map[int]int{unix.TCP_KEEPIDLE: 31, unix.TCP_KEEPINTVL: 7, unix.TCP_KEEPCNT: 4, unix.TCP_USER_TIMEOUT: 9000}
		for option, want := range wanted {
			if got := must(unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, option)); got != want {
				t.Errorf("option %d is %d, want %d", option, got, want)
			}
		}
	}))
}

// secure has a database offer TLS 1.2 as db.example. It returns the files of its CA, and of a list that revokes its certificate.
func secure(t *testing.T, database *testdb.Instance, serial int64) (ca, revocations string) {
	inPEM := func(kind string, der []byte) []byte { return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}) }
	key, now := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), time.Now()
	template := &x509.Certificate{
		SerialNumber: big.NewInt(serial), Subject: pkix.Name{CommonName: "db"}, DNSNames: []string{"db.example"},
		NotBefore: now.Add(-time.Hour), NotAfter: now.Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	list := must(x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number:                    big.NewInt(1),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(serial), RevocationTime: now}},
	}, must(x509.ParseCertificate(der)), key))
	check(t, errors.Join(
		database.WriteFile("server.crt", inPEM("CERTIFICATE", der)),
		database.WriteFile("server.key", inPEM("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))),
		database.Reconfigure("ssl_max_protocol_version", "TLSv1.2"), database.Reconfigure("ssl", "on"), database.Stop(), database.Resume(),
	))
	return writeFile(t, "ca", string(inPEM("CERTIFICATE", der))), writeFile(t, "0a1b2c3d.r0", string(inPEM("X509 CRL", list)))
}

func TestInteropAHostOnTheNetworkMustProveItsName(t *testing.T) {
	isolate(t)
	database := testdb.Own(t)
	// The names are never looked up: each leads to the test's own database.
	want := func(host, query, outcome string) {
		t.Helper()
		c := must(NewConnector(fmt.Sprintf("postgres://%s@%s:%d/postgres?%s", userInfo(database), host, database.Port(), query), noSetUp))
		c.hosts[0].config.LookupFunc = func(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }
		got, err := ask(t, c, `SELECT coalesce(version, 'plain') FROM pg_stat_ssl WHERE pid = pg_backend_pid()`)
		if err != nil {
			got = "refused: " + err.Error()
		}
		if !regexp.MustCompile(outcome).MatchString(got) || err != nil && IsTransient(err) {
			t.Errorf("%s?%s: got %q, want %q and no outage", host, query, got, outcome)
		}
	}
	const advice = `.*sslrootcert=FILE.*sslmode=disable`
	want("db.example", "", "refused TLS"+advice)
	want("db.example", "sslmode=disable", "^plain")
	want("localhost", "", "^plain")

	ca, revocations := secure(t, database, 7)
	trusting := "sslrootcert=" + ca
	want("db.example", "", "unknown authority"+advice)
	want("other.example", trusting, "not other.example"+advice)
	want("db.example", trusting, "^TLSv1.2")
	want("other.example", "sslmode=require", "^TLSv1.2")
	want("localhost", "", "^TLSv1.2")
	want("db.example", trusting+"&ssl_min_protocol_version=TLSv1.3", "protocol version")
	want("db.example", trusting+"&sslcrl="+revocations, "is revoked")
	want("db.example", trusting+"&sslcrldir="+filepath.Dir(revocations), "is revoked")
	want("db.example", trusting+"&sslcrl="+revocations+"x", "no such file")
	ca, _ = secure(t, database, 8)
	want("db.example", "sslrootcert="+ca+"&sslcrl="+revocations, "^TLSv1.2")
}
