package access

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net/http"
	"testing"
	"time"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func issueBetween(s e2e.Signer, start, end time.Time, user string, groups ...string) tls.Certificate {
	return s.Issue(&x509.Certificate{Subject: pkix.Name{CommonName: user, Organization: groups}, NotBefore: start, NotAfter: end})
}

func authorityBetween(start, end time.Time) e2e.Signer {
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "dated authority"}, IsCA: true, NotBefore: start, NotAfter: end}
	return e2e.Signer{Certificate: e2e.Signer{}.Issue(template)}
}

func TestACertificatesDatesCountWhenTheClockIsPlausible(t *testing.T) {
	t.Parallel()
	var clock wrongClock
	now := time.Now()
	own := authorityBetween(now.Add(-9*day), now.AddDate(50, 0, 0))
	c := e2e.Start(t, server.Config{ClientCAFile: own.File(t), Now: clock.now})
	user := c.WithCertificate(issueBetween(own, now.Add(day), now.Add(3*day), "ann"))
	node := c.WithCertificate(issueBetween(own, now.Add(day), now.Add(3*day), "system:node:a", "system:nodes"))
	longAgo := time.Date(2020, time.May, 1, 0, 0, 0, 0, time.UTC)
	ancient := c.WithCertificate(issueBetween(own, time.Unix(0, 0), longAgo, "system:node:b", "system:nodes"))
	const in, out = http.StatusOK, http.StatusUnauthorized
	for _, step := range []struct {
		at         time.Time
		user, node int
	}{
		{now, out, in}, {now.Add(2 * day), in, in}, {now.Add(4 * day), out, out},
		{time.Unix(0, 0), in, in}, {now.AddDate(20, 0, 0), out, in}, {now.Add(2 * day), in, in},
	} {
		clock.set(step.at)
		user.Expect(step.user, http.MethodGet, "/api", "")
		node.Expect(step.node, http.MethodGet, "/api", "")
		ancient.ExpectGet(out, "/api")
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
	renewed := e2e.Must(x509.CreateCertificate(rand.Reader, &template, &template, current.Leaf.PublicKey, current.PrivateKey))
	file := e2e.WriteFile(t,
		string(next.PEM())+string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: renewed}))+string(current.PEM()))
	c := e2e.Start(t, server.Config{ClientCAFile: file, Now: clock.now})

	padded := issueBetween(current, now.Add(-day), now.Add(day), "bob")
	padded.Certificate = append(padded.Certificate, next.Leaf.Raw)
	c.WithCertificate(padded).Read("/api")
	lasting := c.WithCertificate(issueBetween(current, now.Add(-day), now.Add(90*day), "ann"))
	early := c.WithCertificate(issueBetween(next, now.Add(-day), now.Add(90*day), "cy"))
	lasting.Read("/api")
	early.ExpectGet(http.StatusUnauthorized, "/api")
	clock.set(now.Add(40 * day))
	lasting.ExpectGet(http.StatusUnauthorized, "/api")
	early.Read("/api")
	clock.set(now.Add(60 * day))
	lasting.Read("/api")
}

// rustls refuses a year before 1970 in any certificate but the trusted one, whose dates it does not read.
func TestCertificatesStartIn1970(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	b, epoch := e2e.Build(t), time.Unix(0, 0)
	fresh := e2e.Start(t, server.Config{})
	block, _ := pem.Decode(fresh.Config.CAData)
	e2e.Equal(t, "the start of a new CA", e2e.Must(x509.ParseCertificate(block.Bytes)).NotBefore.Unix(), 0)

	old := authorityBetween(epoch.AddDate(-1, 0, 0), epoch.AddDate(8000, 0, 0))
	dir := e2e.DirectoryWithCA(t, old)
	c := e2e.Start(t, server.Config{DataDir: dir})
	e2e.Equal(t, "the CA", string(c.Config.CAData), string(old.PEM()))
	e2e.Equal(t, "the start of the serving certificate", certificateAt(c, "127.0.0.1", "").NotBefore.Unix(), 0)
	ann := e2e.Connect(t, e2e.Must(b.Command(t, nil, "certificate", "create", "--user", "ann", "--data-dir", dir).Output()))
	e2e.Equal(t, "the start of a client's", e2e.Must(tls.X509KeyPair(ann.Config.CertData, ann.Config.KeyData)).Leaf.NotBefore.Unix(), 0)
	e2e.Equal(t, "user", c.WithCertificate(issueBetween(old, old.Leaf.NotBefore, old.Leaf.NotAfter, "bob")).WhoAmI(), "bob")
}

func TestABoardJoinsAServerWhoseCAHasOrdinaryDates(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	c := e2e.Start(t, server.Config{DataDir: e2e.DirectoryWithCA(t, authorityBetween(time.Now().Add(-day), time.Now().Add(day)))})
	env, _ := e2e.AgentSettings(t, c.Config.Host)
	e2e.Build(t).Agent(t, append(env, "CORACLE_TOKEN="+c.CLI().JoinToken(""))).AwaitConnected()
}
