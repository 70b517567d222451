package clients

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestCertificateRevokeNamesWhatToRefuse(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	o := c.CLI()
	public, private, err := ed25519.GenerateKey(nil)
	e2e.Check(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(0xabc), Subject: pkix.Name{CommonName: "b1"}}
	leaf := string(pem.EncodeToMemory(&pem.Block{
		Type: "CERTIFICATE", Bytes: e2e.Must(x509.CreateCertificate(rand.Reader, template, template, public, private)),
	}))
	for args, want := range map[string]string{
		"--user system:node:b1":                        `{"user":"system:node:b1"}`,
		"--serial 0A:BC":                               `{"serial":"abc"}`,
		e2e.WriteFile(t, string(c.Config.CAData)+leaf): `{"user":"b1","serial":"abc"}`,
		e2e.WriteFile(t, "\ufeff"+leaf):                `{"user":"b1","serial":"abc"}`,
	} {
		o.Run("revoke " + args)
		path := revocationObjects + "/" + c.Get(revocationObjects).Items[0].Metadata.Name
		e2e.Equal(t, args, c.SpecOf(path), want)
		c.Delete(path)
	}
	o.Fails("revoke", "either")
	o.Fails("revoke --user u --serial=", "empty")
	o.Fails("revoke --user u "+e2e.WriteFile(t, leaf), "either")
	o.Fails("revoke --serial xyz", "hex")
	o.Fails("revoke "+e2e.WriteFile(t, "text"), "no PEM certificate")
	o.Fails("revoke "+e2e.WriteFile(t, string(c.Config.CAData)), "not a CA's")
}
