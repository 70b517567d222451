// Package postgres runs private instances of PostgreSQL on loopback, for Coracle's own tests and benchmarks.
// It is not part of the product, and may change in any release.
package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
)

// ErrNotInstalled is Start's answer on a machine without PostgreSQL's programs.
var ErrNotInstalled = errors.New("PostgreSQL is not installed: run scripts/install-packages, or put its initdb on the PATH")

// Instance is one database server. Its settings are PostgreSQL's durable defaults, unless Start is given others.
type Instance struct {
	// URL leads to its first database, as its owner.
	URL string

	binDir, dir string
	port        int
	settings    []string
	credential  *syscall.Credential
	running     *exec.Cmd
	ended       chan struct{}
}

// Start makes an instance in a temporary directory, and returns once it takes connections. Settings are as in "work_mem=1MB".
func Start(settings ...string) (*Instance, error) { return start((*Instance).create, settings) }

// start makes an instance whose data directory is written by initData.
func start(initData func(*Instance) error, settings []string) (_ *Instance, err error) {
	i := &Instance{settings: settings}
	if i.binDir, err = findBinDir(); err != nil {
		return nil, err
	}
	if i.dir, err = os.MkdirTemp("", "coracle-postgres"); err != nil {
		return nil, err
	}
	if err := errors.Join(i.pickPort(), i.dropPrivileges()); err != nil {
		return nil, errors.Join(err, i.Close())
	}
	if err := initData(i); err != nil {
		return nil, errors.Join(err, i.Close())
	}
	if err := i.Resume(); err != nil {
		return nil, errors.Join(err, i.Close())
	}
	return i, nil
}

// findBinDir prefers the programs on the PATH, where Debian does not put them.
func findBinDir() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		path, err = filepath.EvalSymlinks(path) // the others are beside the real file
		return filepath.Dir(path), err
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // it fails only for a bad pattern
	if len(found) == 0 {
		return "", ErrNotInstalled
	}
	return filepath.Dir(found[len(found)-1]), nil
}

// pickPort stays below the ports that outgoing connections get, one of which could take it while the instance is stopped.
func (i *Instance) pickPort() error {
	const first, count = 20000, 10000
	for range count {
		i.port = first + mathrand.IntN(count)
		if listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", fmt.Sprint("127.0.0.1:", i.port)); err == nil {
			return listener.Close()
		}
	}
	return errors.New("no port is free")
}

// dropPrivileges has the instance run as nobody, because PostgreSQL refuses to run as root.
func (i *Instance) dropPrivileges() error {
	if os.Geteuid() != 0 {
		return nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	i.credential = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(i.dir, uid, gid)
}

func (i *Instance) command(name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(context.Background(), filepath.Join(i.binDir, name), append([]string{"-D", i.DataDir()}, args...)...)
	command.Dir = i.dir
	command.SysProcAttr = &syscall.SysProcAttr{Credential: i.credential}
	return command
}

// DataDir is where its files are.
func (i *Instance) DataDir() string { return filepath.Join(i.dir, "data") }

func (i *Instance) create() error {
	password, file := rand.Text(), filepath.Join(i.dir, "password")
	if err := os.WriteFile(file, []byte(password), 0o644); err != nil { // the directory is private
		return err
	}
	i.URL = fmt.Sprintf("postgres://coracle:%s@127.0.0.1:%d/postgres?sslmode=disable", password, i.port)
	return i.Run("initdb", "--username=coracle", "--pwfile="+file, "--auth=scram-sha-256", "--no-sync", "--encoding=UTF8", "--no-locale")
}

// WriteFile puts a file in the data directory that only the instance can read, as it demands of a key.
func (i *Instance) WriteFile(name string, content []byte) error {
	path := filepath.Join(i.DataDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil || i.credential == nil {
		return err
	}
	return os.Chown(path, int(i.credential.Uid), int(i.credential.Gid))
}

// Port is the one that it listens on.
func (i *Instance) Port() int { return i.port }

// Run runs one of PostgreSQL's programs on the data directory.
func (i *Instance) Run(program string, args ...string) error {
	if out, err := i.command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return nil
}

// Resume starts an instance that has been stopped.
func (i *Instance) Resume() error {
	args := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(i.port), "-k", ""}
	for _, setting := range i.settings {
		args = append(args, "-c", setting)
	}
	log, err := os.OpenFile(filepath.Join(i.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	server := i.command("postgres", args...)
	ended := make(chan struct{})
	server.Stderr = log
	if err := errors.Join(server.Start(), log.Close()); err != nil {
		return err
	}
	go func() {
		_ = server.Wait() // the log says why
		close(ended)
	}()
	i.running, i.ended = server, ended
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		if err = Exec(i.URL, `SELECT 1`); err == nil {
			return nil
		}
		select {
		case <-ended:
			deadline = time.Now()
		case <-time.After(20 * time.Millisecond):
		}
	}
	logged, _ := os.ReadFile(log.Name())
	return fmt.Errorf("PostgreSQL did not start: %w\n%s", err, logged)
}

// Stop ends every session, and shuts down cleanly.
func (i *Instance) Stop() error { return i.end(syscall.SIGINT) }

// Crash ends every process at once, so the next start has to recover.
func (i *Instance) Crash() error { return i.end(syscall.SIGQUIT) }

func (i *Instance) end(how syscall.Signal) error {
	if i.running == nil {
		return nil
	}
	err := i.running.Process.Signal(how)
	<-i.ended
	i.running = nil
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	return err
}

// Pid is that of its first process, whose children are the rest.
func (i *Instance) Pid() int { return i.running.Process.Pid }

// Close ends the instance and removes its files.
func (i *Instance) Close() error { return errors.Join(i.Crash(), os.RemoveAll(i.dir)) }

// Client runs one of PostgreSQL's clients, such as psql or pg_dump, on its database, and returns the output.
func (i *Instance) Client(program string, args ...string) ([]byte, error) {
	command := exec.CommandContext(context.Background(), filepath.Join(i.binDir, program), append([]string{"-d", i.URL}, args...)...)
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", program, err, stderr.String())
	}
	return out, nil
}

// Exec runs statements on a connection of their own.
func Exec(url, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statements)
	return errors.Join(err, conn.Close(ctx))
}
