package credentials

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// listInterval is the least time between two listings of the machine's addresses.
	listInterval = time.Second
	// maxIssued bounds the certificates that are kept: a machine can answer at a whole range, as it does at 127.0.0.0/8.
	maxIssued = 16
)

// Issuer supplies serving certificates that follow the machine's name and addresses. They are never stored, so they
// cannot go stale on disk. All its work is done in handshakes, and costs each at most one more signature.
type Issuer struct {
	authority  tls.Certificate
	key        *ecdsa.PrivateKey
	extraHosts []string
	machine    machine

	mu       sync.Mutex
	listedAt time.Time
	hostname string
	hosts    []string // sorted
	// issued has the certificates, keyed by the one address that each has besides hosts. Usually that is the zero address.
	issued map[netip.Addr]*tls.Certificate
}

// NewIssuer returns an issuer whose certificates also have the given results of ParseHost.
func (id *Identity) NewIssuer(hosts []string) (*Issuer, error) {
	key, err := newKey()
	return &Issuer{
		authority: id.authority, key: key, extraHosts: hosts, machine: thisMachine(), issued: map[netip.Addr]*tls.Certificate{},
	}, err
}

// Certificate returns the certificate for a connection that came in at the given address.
// That address comes from the kernel. The name that a client asks for cannot be trusted, and plays no part.
func (i *Issuer) Certificate(local netip.Addr) (*tls.Certificate, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.refreshHosts()
	hosts, extra := i.hosts, netip.Addr{}
	local = canonical(local)
	if !slices.Contains(hosts, local.String()) {
		hosts, extra = append(slices.Clip(hosts), local.String()), local
	}
	if certificate := i.issued[extra]; certificate != nil {
		return certificate, nil
	}
	certificate, err := i.issue(hosts)
	if err != nil {
		return nil, err
	}
	if len(i.issued) == maxIssued {
		clear(i.issued)
	}
	i.issued[extra] = certificate
	return certificate, nil
}

// Chain is Certificate, followed by the authority's own.
func (i *Issuer) Chain(local netip.Addr) (*tls.Certificate, error) {
	leaf, err := i.Certificate(local)
	if err != nil {
		return nil, err
	}
	chain := *leaf
	chain.Certificate = [][]byte{leaf.Leaf.Raw, i.authority.Leaf.Raw}
	return &chain, nil
}

func (i *Issuer) refreshHosts() {
	hostname, _ := i.machine.hostname()
	if hostname == i.hostname && time.Since(i.listedAt) < listInterval {
		return
	}
	hosts := append(i.machine.hosts(hostname), i.extraHosts...)
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)
	if !slices.Equal(hosts, i.hosts) {
		clear(i.issued)
	}
	i.listedAt = time.Now()
	i.hostname, i.hosts = hostname, hosts
}

func (i *Issuer) issue(hosts []string) (*tls.Certificate, error) {
	template := unexpiringTemplate("coracle")
	// An agent verifies the chain as of this certificate's start, when a CA of the user's own must have begun too.
	if start := i.authority.Leaf.NotBefore; start.After(template.NotBefore) {
		template.NotBefore = start
	}
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, i.authority.Leaf, i.key.Public(), i.authority.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(der)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: i.key, Leaf: leaf}, err
}
