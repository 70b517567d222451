package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"testing"

	"github.com/coracle/coracle/server"
)

func TestCertificateRevokeNamesWhatToRefuse(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	o := c.operator()
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(0xabc), Subject: pkix.Name{CommonName: "b1"}}
	leaf := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, private))}))
	for args, want := range map[string]string{
		"--user system:node:b1":                    `{"user":"system:node:b1"}`,
		"--serial 0A:BC":                           `{"serial":"abc"}`,
		writeFile(t, string(c.config.CAData)+leaf): `{"user":"b1","serial":"abc"}`,
		writeFile(t, "\ufeff"+leaf):                `{"user":"b1","serial":"abc"}`,
	} {
		o.run("revoke " + args)
		path := revocationObjects + "/" + c.get(revocationObjects).Items[0].Metadata.Name
		equal(t, args, c.specOf(path), want)
		c.remove(path)
	}
	o.fails("revoke", "either")
	o.fails("revoke --user u --serial=", "empty")
	o.fails("revoke --user u "+writeFile(t, leaf), "either")
	o.fails("revoke --serial xyz", "hex")
	o.fails("revoke "+writeFile(t, "text"), "no PEM certificate")
	o.fails("revoke "+writeFile(t, string(c.config.CAData)), "not a CA's")
}
