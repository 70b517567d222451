package agent

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/coracle/coracle/client/internal/secret"
)

const (
	// joinedFile holds the identity that the server has accepted.
	joinedFile = "identity.json"
	// joiningFile holds an identity that the server may or may not have accepted. It becomes joinedFile once that is known.
	joiningFile = "joining.json"
)

// identity is who the board is, and whom it trusts.
type identity struct {
	Name  string `json:"name"`
	Token string `json:"token"`
	CA    []byte `json:"ca"`
	// UsedJoinTokens has the hash of each join token that the board has used.
	UsedJoinTokens []string `json:"spent"`
	// Checksum keeps a damaged token from being mistaken for a revoked one.
	Checksum string `json:"checksum"`
	// Receipt proves the join to a server that has forgotten it. The server checks it, and replaces one that is damaged.
	Receipt string `json:"receipt,omitempty"`

	authority *x509.Certificate
}

func (id *identity) checksum() string {
	return secret.Hash(fmt.Sprintf("%s %s %x %s", id.Name, id.Token, id.CA, id.UsedJoinTokens))
}

// directory is a locked data directory. A power cut leaves each of its files whole, or as it was.
type directory struct {
	handle          *os.File
	joined, joining *identity // nil if there is none
}

func openDirectory(path string) (*directory, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	handle, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	d := &directory{handle: handle}
	if err := d.lockAndRead(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *directory) lockAndRead() error {
	err := syscall.Flock(int(d.handle.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return fmt.Errorf("%s is already in use by another agent or a server; each needs a directory of its own", d.handle.Name())
	} else if err != nil {
		return err
	}
	if d.joined, err = d.read(joinedFile); err != nil {
		return err
	}
	d.joining, err = d.read(joiningFile)
	return err
}

// close unlocks first, because a child that the program is just starting shares the lock.
func (d *directory) close() {
	_ = errors.Join(syscall.Flock(int(d.handle.Fd()), syscall.LOCK_UN), d.handle.Close())
}

func (d *directory) path(name string) string { return filepath.Join(d.handle.Name(), name) }

func (d *directory) read(name string) (*identity, error) {
	content, err := os.ReadFile(d.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	id := new(identity)
	if json.Unmarshal(content, id) == nil && id.Checksum == id.checksum() {
		if id.authority, err = x509.ParseCertificate(id.CA); err == nil {
			return id, nil
		}
	}
	// Joining again by itself could undo a revocation, since the agent no longer knows which tokens it has used.
	const advice = "put a copy back, or else remove it, delete the board's Node and join again with --token"
	return nil, configError{fmt.Errorf("%s is damaged; %s", d.path(name), advice)}
}

// savePending saves an identity before the server hears of it.
func (d *directory) savePending(id *identity) error {
	if err := d.write(joiningFile, id); err != nil {
		return err
	}
	d.joining = id
	return d.syncWithParents()
}

// saveReceipt replaces the receipt of the board's identity.
func (d *directory) saveReceipt(receipt string) error {
	if d.joined.Receipt == receipt {
		return nil
	}
	d.joined.Receipt = receipt
	if err := d.write(joinedFile, d.joined); err != nil {
		return err
	}
	return d.handle.Sync()
}

// write leaves it to the caller to sync the directory.
func (d *directory) write(name string, id *identity) error {
	id.Checksum = id.checksum()
	content, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	draft, err := os.OpenFile(d.path(name+".new"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(append(content, '\n'))
	if err := errors.Join(err, d.chownToDirectoryOwner(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), d.path(name))
}

// chownToDirectoryOwner lets the service read an identity that root has made by hand.
func (d *directory) chownToDirectoryOwner(file *os.File) error {
	info, err := d.handle.Stat()
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return file.Chown(int(owner.Uid), int(owner.Gid))
}

// syncWithParents also saves the directories above, which this run or one that was cut short may have made.
func (d *directory) syncWithParents() error {
	path, err := filepath.Abs(d.handle.Name())
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		if parent, err := os.Open(filepath.Dir(path)); err == nil {
			_ = errors.Join(parent.Sync(), parent.Close()) // one that cannot be read or synced was not made by the agent
		}
	}
	return errors.Join(err, d.handle.Sync())
}

// confirm makes the proposed identity the board's.
func (d *directory) confirm() error {
	if err := os.Rename(d.path(joiningFile), d.path(joinedFile)); err != nil {
		return err
	}
	d.joined, d.joining = d.joining, nil
	return d.handle.Sync()
}
