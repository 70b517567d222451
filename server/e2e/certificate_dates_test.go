package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
)

func (s signer) between(start, end time.Time, user string, groups ...string) tls.Certificate {
	return s.issue(&x509.Certificate{Subject: pkix.Name{CommonName: user, Organization: groups}, NotBefore: start, NotAfter: end})
}

func authorityBetween(start, end time.Time) signer {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "dated authority"}, IsCA: true, NotBefore: start, NotAfter: end}
	return signer{signer{}.issue(template)}
}

func (s signer) pem() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Leaf.Raw})
}

func TestACertificatesDatesCountWhenTheClockIsPlausible(t *testing.T) {
	t.Parallel()
	var clock wrongClock
	now := time.Now()
	own := authorityBetween(now.Add(-9*day), now.AddDate(50, 0, 0))
	c := start(t, server.Config{ClientCAFile: own.file(t), Now: clock.now})
	user := c.withCertificate(own.between(now.Add(day), now.Add(3*day), "ann"))
	node := c.withCertificate(own.between(now.Add(day), now.Add(3*day), "system:node:a", "system:nodes"))
	longAgo := time.Date(2020, time.May, 1, 0, 0, 0, 0, time.UTC)
	ancient := c.withCertificate(own.between(time.Unix(0, 0), longAgo, "system:node:b", "system:nodes"))
	const in, out = http.StatusOK, http.StatusUnauthorized
	for _, step := range []struct {
		at         time.Time
		user, node int
	}{
		{now, out, in}, {now.Add(2 * day), in, in}, {now.Add(4 * day), out, out},
		{time.Unix(0, 0), in, in}, {now.AddDate(20, 0, 0), out, in}, {now.Add(2 * day), in, in},
	} {
		clock.set(step.at)
		user.expect(step.user, http.MethodGet, "/api", "")
		node.expect(step.node, http.MethodGet, "/api", "")
		ancient.isRefused(out, "/api")
	}
}

func TestOnlyTheDatesOnACertificatesOwnChainCount(t *testing.T) {
	t.Parallel()
	var clock wrongClock
	now := time.Now()
	current, next := authorityBetween(now.Add(-day), now.Add(9*day)), authorityBetween(now.Add(30*day), now.Add(90*day))
	// The same key, certified again for a later time.
	template := *current.Leaf
	template.SerialNumber, template.NotBefore, template.NotAfter = nil, now.Add(50*day), now.Add(90*day)
	renewed := must(x509.CreateCertificate(rand.Reader, &template, &template, current.Leaf.PublicKey, current.PrivateKey))
	file := writeFile(t, string(next.pem())+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: renewed}))+string(current.pem()))
	c := start(t, server.Config{ClientCAFile: file, Now: clock.now})

	padded := current.between(now.Add(-day), now.Add(day), "bob")
	padded.Certificate = append(padded.Certificate, next.Leaf.Raw)
	c.withCertificate(padded).read("/api")
	lasting := c.withCertificate(current.between(now.Add(-day), now.Add(90*day), "ann"))
	early := c.withCertificate(next.between(now.Add(-day), now.Add(90*day), "cy"))
	lasting.read("/api")
	early.isRefused(http.StatusUnauthorized, "/api")
	clock.set(now.Add(40 * day))
	lasting.isRefused(http.StatusUnauthorized, "/api")
	early.read("/api")
	clock.set(now.Add(60 * day))
	lasting.read("/api")
}

// directoryWithCA returns a data directory that has only a CA.
func directoryWithCA(t *testing.T, authority signer) string {
	dir := t.TempDir()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(authority.PrivateKey))})
	check(t, os.WriteFile(filepath.Join(dir, "ca.crt"), authority.pem(), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "ca.key"), key, 0o600))
	return dir
}

// rustls refuses a year before 1970 in any certificate but the trusted one, whose dates it does not read.
func TestCertificatesStartIn1970(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	b, epoch := build(t), time.Unix(0, 0)
	fresh := start(t, server.Config{})
	block, _ := pem.Decode(fresh.config.CAData)
	equal(t, "the start of a new CA", must(x509.ParseCertificate(block.Bytes)).NotBefore.Unix(), 0)

	old := authorityBetween(epoch.AddDate(-1, 0, 0), epoch.AddDate(8000, 0, 0))
	dir := directoryWithCA(t, old)
	c := start(t, server.Config{DataDir: dir})
	equal(t, "the CA", string(c.config.CAData), string(old.pem()))
	equal(t, "the start of the serving certificate", c.certificateAt("127.0.0.1", "").NotBefore.Unix(), 0)
	ann := connect(t, must(b.command(t, nil, "certificate", "create", "--user", "ann", "--data-dir", dir).Output()))
	equal(t, "the start of a client's", must(tls.X509KeyPair(ann.config.CertData, ann.config.KeyData)).Leaf.NotBefore.Unix(), 0)
	equal(t, "user", c.withCertificate(old.between(old.Leaf.NotBefore, old.Leaf.NotAfter, "bob")).whoami(), "bob")
}

func TestABoardJoinsAServerWhoseCAHasOrdinaryDates(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	c := start(t, server.Config{DataDir: directoryWithCA(t, authorityBetween(time.Now().Add(-day), time.Now().Add(day)))})
	env, _ := agentSettings(t, c.config.Host)
	build(t).agent(t, append(env, "CORACLE_TOKEN="+c.operator().joinToken(""))).connects()
}
