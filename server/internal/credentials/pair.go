package credentials

import (
	"bytes"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// rereadInterval is the least time between two readings of a pair's files.
	rereadInterval = 250 * time.Millisecond
	// maxRereadWait is how long after a reading began handshakes still wait for it.
	maxRereadWait = 50 * time.Millisecond
	maxPEMBytes   = 1 << 20
)

// Pair is the user's own certificate and key. Handshakes have its files read again, so an idle server does nothing.
// It compares their content, so renames, links and a wrong clock make no difference.
type Pair struct {
	certificateFile, keyFile string
	logger                   *slog.Logger
	good                     atomic.Pointer[tls.Certificate]

	// Only the one reading in flight uses these.
	seen     [2][sha256.Size]byte
	reported string

	mu      sync.Mutex
	began   time.Time
	reading chan struct{} // nil between readings
}

// LoadPair reads a pair, which has to be good.
func LoadPair(certificateFile, keyFile string, logger *slog.Logger) (*Pair, error) {
	p := &Pair{certificateFile: certificateFile, keyFile: keyFile, logger: logger}
	if err := p.load(); err != nil {
		return nil, err
	}
	return p, nil
}

// Certificate returns the last good pair. A stalled disk holds it up for a moment, once.
func (p *Pair) Certificate() *tls.Certificate {
	p.mu.Lock()
	if p.reading == nil && time.Since(p.began) >= rereadInterval {
		p.began = time.Now()
		p.reading = make(chan struct{})
		go p.reread()
	}
	reading := p.reading
	wait := maxRereadWait - time.Since(p.began)
	p.mu.Unlock()
	if reading != nil {
		select {
		case <-reading:
		case <-time.After(wait):
		}
	}
	return p.good.Load()
}

func (p *Pair) reread() {
	if err := p.load(); err == nil {
		p.reported = ""
	} else if err.Error() != p.reported {
		p.reported = err.Error()
		p.logger.Warn("the TLS files cannot be used; the last good pair is still served", "error", err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	close(p.reading)
	p.reading = nil
}

func (p *Pair) load() error {
	certificatePEM, err := readPEM(p.certificateFile)
	if err != nil {
		return err
	}
	keyPEM, err := readPEM(p.keyFile)
	if err != nil {
		return err
	}
	content := [2][sha256.Size]byte{sha256.Sum256(certificatePEM), sha256.Sum256(keyPEM)}
	if content == p.seen {
		return nil
	}
	if _, err := parseChain(certificatePEM); err != nil {
		return fmt.Errorf("%s: %w", p.certificateFile, err)
	}
	pair, err := tls.X509KeyPair(certificatePEM, keyPEM)
	if err != nil {
		return fmt.Errorf("%s is not the key of %s: %w", p.keyFile, p.certificateFile, err)
	}
	p.seen = content
	p.good.Store(&pair)
	return nil
}

func readPEM(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	content, err := io.ReadAll(io.LimitReader(file, maxPEMBytes+1))
	if len(content) > maxPEMBytes {
		return nil, fmt.Errorf("%s is over 1 MiB, too large for a PEM file", path)
	}
	return bytes.TrimPrefix(content, []byte("\ufeff")), err
}
