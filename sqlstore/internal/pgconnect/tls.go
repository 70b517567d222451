package pgconnect

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
)

// sslMode returns the one that the user has chosen, or "".
func (u *databaseURL) sslMode() string {
	mode := u.setting("sslmode", "PGSSLMODE")
	if mode == "" && u.setting("requiressl", "PGREQUIRESSL") == "1" {
		return "require"
	}
	return mode
}

// explainDefaultTLS adds the way out to a failure that comes of an sslmode which the user did not choose.
func explainDefaultTLS(err error) error {
	if !errors.As(err, new(*tls.CertificateVerificationError)) && !strings.Contains(err.Error(), "server refused TLS") {
		return err
	}
	return fmt.Errorf("%w. For a host on the network the default is sslmode=verify-full. "+
		"Add sslrootcert=FILE to the URL to name the CA of the database's certificate, which must be for the host as the URL names it. "+
		"To opt out, add sslmode=require, which encrypts for whoever answers, or sslmode=disable, "+
		"which sends the password and the cluster's keys unprotected", err)
}

// restrictTLS applies the parameters for TLS that pgx lacks.
func (u *databaseURL) restrictTLS(config *pgx.ConnConfig) error {
	minVersion, minErr := u.tlsVersion("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION")
	maxVersion, maxErr := u.tlsVersion("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION")
	if err := errors.Join(minErr, maxErr); err != nil {
		return err
	}
	if minVersion == 0 {
		minVersion = tls.VersionTLS12
	}
	if maxVersion != 0 && maxVersion < minVersion {
		return errors.New("ssl_max_protocol_version is below ssl_min_protocol_version, whose default is TLSv1.2")
	}
	revoked := revocationLists{file: u.setting("sslcrl", "PGSSLCRL"), dir: u.setting("sslcrldir", "PGSSLCRLDIR")}
	attempts := []*tls.Config{config.TLSConfig}
	for _, fallback := range config.Fallbacks {
		attempts = append(attempts, fallback.TLSConfig)
	}
	for _, attempt := range attempts {
		if attempt != nil {
			attempt.MinVersion, attempt.MaxVersion = minVersion, maxVersion
			attempt.VerifyConnection = revoked.check
		}
	}
	return nil
}

// tlsVersion is zero if the parameter is not set.
func (u *databaseURL) tlsVersion(name, variable string) (uint16, error) {
	versions := map[string]uint16{
		"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12, "tlsv1.3": tls.VersionTLS13,
	}
	version, isKnown := versions[strings.ToLower(u.setting(name, variable))]
	if !isKnown {
		return 0, fmt.Errorf("%s must be TLSv1, TLSv1.1, TLSv1.2 or TLSv1.3", name)
	}
	return version, nil
}

// revocationLists are read for each connection, so a new list needs no restart. Either path may be empty.
type revocationLists struct{ file, dir string }

func (r revocationLists) check(state tls.ConnectionState) error {
	paths, err := r.paths()
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := checkAgainstLists(path, state.PeerCertificates); err != nil {
			return err
		}
	}
	return nil
}

func (r revocationLists) paths() (paths []string, err error) {
	if r.file != "" {
		paths = append(paths, r.file)
	}
	if r.dir == "" {
		return paths, nil
	}
	entries, err := os.ReadDir(r.dir)
	rehashed := regexp.MustCompile(`\.r\d+$`) // as `openssl rehash` names a list
	for _, entry := range entries {
		if rehashed.MatchString(entry.Name()) {
			paths = append(paths, filepath.Join(r.dir, entry.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("sslcrldir %s holds no revocation list; run `openssl rehash` on it", r.dir)
	}
	return paths, err
}

func checkAgainstLists(path string, chain []*x509.Certificate) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	block, rest := pem.Decode(text)
	if block == nil {
		return fmt.Errorf("%s holds no revocation list in PEM", path)
	}
	for ; block != nil; block, rest = pem.Decode(rest) {
		list, err := x509.ParseDERCRL(block.Bytes) //nolint:staticcheck // its successor refuses version 1, which `openssl ca` writes
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		for _, certificate := range chain {
			if issuedBoth(list.TBSCertList.Issuer, certificate) {
				for _, entry := range list.TBSCertList.RevokedCertificates {
					if entry.SerialNumber.Cmp(certificate.SerialNumber) == 0 {
						return fmt.Errorf("the certificate of %q is revoked in %s", certificate.Subject, path)
					}
				}
			}
		}
	}
	return nil
}

func issuedBoth(listIssuer pkix.RDNSequence, certificate *x509.Certificate) bool {
	var issuer pkix.Name
	issuer.FillFromRDNSequence(&listIssuer)
	return issuer.String() == certificate.Issuer.String()
}
