package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/coracle/coracle/client/internal/transport"
)

type revocation struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`

	Spec revocationSpec `json:"spec"`
}

type revocationSpec struct {
	User   string `json:"user,omitempty"`
	Serial string `json:"serial,omitempty"`
}

func (s revocationSpec) String() string {
	var parts []string
	if s.User != "" {
		parts = append(parts, fmt.Sprintf("the user %q", s.User))
	}
	if s.Serial != "" {
		parts = append(parts, "the serial number "+s.Serial)
	}
	return strings.Join(parts, " and ")
}

// RevokeCertificate returns the `revoke` of `coracle certificate`.
func RevokeCertificate() *cli.Command {
	return withKubectlFlags(&cli.Command{
		Name:      "revoke",
		Usage:     "have the server refuse a client certificate",
		ArgsUsage: "[PEM-FILE]",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "user", Usage: "refuse every certificate of `USER`, later ones too"},
			&cli.StringFlag{Name: "serial", Usage: "refuse the certificate with this serial number, in `HEX`"},
		},
	}, runRevokeCertificate)
}

func runRevokeCertificate(ctx context.Context, in *invocation) error {
	if err := in.refuseEmpty("user", "serial"); err != nil {
		return err
	}
	spec := revocationSpec{User: in.flag("user"), Serial: in.flag("serial")}
	if hasFlags := spec != (revocationSpec{}); len(in.args) > 1 || hasFlags == (len(in.args) == 1) {
		return errors.New("give either one PEM file, or --user, --serial or both")
	}
	if len(in.args) == 1 {
		certificate, err := readClientCertificate(in.args[0])
		if err != nil {
			return err
		}
		spec = revocationSpec{User: certificate.Subject.CommonName, Serial: certificate.SerialNumber.Text(16)}
	}
	stored, err := transport.Call[revocation](ctx, in.client,
		transport.Request{Method: http.MethodPost, Path: "/apis/" + ownVersion + "/certificaterevocations"},
		revocation{
			TypeMeta:   metav1.TypeMeta{APIVersion: ownVersion, Kind: "CertificateRevocation"},
			ObjectMeta: metav1.ObjectMeta{Name: generateName(spec.User + " " + spec.Serial)},
			Spec:       spec,
		})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Certificates with %s are refused, until `kubectl delete certificaterevocation %s`.", stored.Spec, stored.Name)
	return in.print(escapeControls(text))
}

// readClientCertificate skips the key and the issuers that a file may also hold.
func readClientCertificate(path string) (*x509.Certificate, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	all, err := cert.ParseCertsPEM(content)
	if err != nil {
		return nil, fmt.Errorf("%s holds no PEM certificate that can be read", path)
	}
	var leaves []*x509.Certificate
	for _, certificate := range all {
		if !certificate.IsCA {
			leaves = append(leaves, certificate)
		}
	}
	if len(leaves) != 1 {
		return nil, fmt.Errorf("%s must hold one certificate that is not a CA's, and holds %d", path, len(leaves))
	}
	return leaves[0], nil
}
