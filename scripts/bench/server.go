package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// program returns the command line of a server that keeps its data in dir and listens on a loopback port.
type program func(dir, port string) []string

func coracle(binary string) program {
	return func(dir, port string) []string {
		return []string{binary, "serve", "--data-dir", dir, "--listen", "127.0.0.1:" + port}
	}
}

// with returns the program with more arguments.
func (p program) with(args ...string) program {
	return func(dir, port string) []string { return append(p(dir, port), args...) }
}

const peerName = "kube-apiserver on kine"

func peer(dir, port string) []string { return []string{"scripts/peer", dir, port} }

func isPeerInstalled() bool {
	_, noServer := os.Stat(".tools/bin/kube-apiserver")
	_, noStore := os.Stat(".tools/bin/kine")
	return noServer == nil && noStore == nil
}

// server is a running program that is being measured.
type server struct {
	*client
	program program
	dir     string
	device  *loopDevice // that holds dir, or nil
	figures *figures
	peaks   *anonymousPeaks
	// datastore holds the data in place of dir, and others are more servers on it. It may be nil.
	datastore *datastore
	others    []*server

	command *exec.Cmd
	pids    []string
	objects int
}

func freePort() (string, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

func (s *server) start() error {
	port, err := freePort()
	if err != nil {
		return err
	}
	kubeconfig := filepath.Join(s.dir, "admin.kubeconfig")
	if err := os.RemoveAll(kubeconfig); err != nil {
		return err
	}
	argv := s.program(s.dir, port)
	s.command = exec.CommandContext(context.Background(), argv[0], argv[1:]...)
	s.command.Stderr = os.Stderr
	if err := s.command.Start(); err != nil {
		return err
	}
	s.pids = []string{strconv.Itoa(s.command.Process.Pid)}
	if err := s.waitUntilReady(kubeconfig); err != nil {
		return fmt.Errorf("the server did not become ready: %w", err)
	}
	// A script that starts several programs lists them.
	if listed, err := os.ReadFile(filepath.Join(s.dir, "pids")); err == nil {
		s.pids = strings.Fields(string(listed))
	}
	for _, pid := range s.pids {
		go s.peaks.sample(pid)
	}
	return nil
}

func (s *server) waitUntilReady(kubeconfig string) (err error) {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if s.client, err = newClient(kubeconfig); err != nil {
			continue
		}
		if _, err = s.call("GET", "/readyz", "", ""); err == nil {
			return nil
		}
		time.Sleep(8 * time.Millisecond)
	}
	return err
}

// kill gives the server no chance to tidy up, as a power cut would not.
func (s *server) kill() {
	for _, other := range s.others {
		other.kill()
	}
	if s.command == nil || s.command.Process == nil {
		return
	}
	signal := syscall.SIGKILL
	if filepath.Base(s.command.Path) == "peer" {
		signal = syscall.SIGTERM // on which the script kills its programs
	}
	_ = s.command.Process.Signal(signal) // it may have exited already
	_ = s.command.Wait()                 // which reports the signal
	s.command = nil
}
