package main

import (
	"context"
	"errors"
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

// subject is a server being measured.
type subject struct {
	*client
	program program
	dir     string
	card    *card // that holds dir, or nil
	figures *figures
	// datastore holds the data in place of dir, and others are more servers on it. It may be nil.
	datastore *datastore
	others    []*subject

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

func (s *subject) start() error {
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
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(2 * time.Millisecond) {
		if s.client, err = newClient(kubeconfig); err == nil {
			if _, err = s.call("GET", "/readyz", "", ""); err == nil {
				// A script that starts several programs lists them.
				if listed, err := os.ReadFile(filepath.Join(s.dir, "pids")); err == nil {
					s.pids = strings.Fields(string(listed))
				}
				return nil
			}
			time.Sleep(8 * time.Millisecond)
		}
	}
	return fmt.Errorf("the server did not become ready: %w", err)
}

// kill gives the server no chance to tidy up, as a power cut would not.
func (s *subject) kill() {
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
	_, _ = s.command.Process.Signal(signal), s.command.Wait()
	s.command = nil
}

// usage is what the server's processes have used.
type usage struct {
	at           time.Time
	cpu          time.Duration
	datastoreCPU time.Duration
	diskKiB      float64 // on a datastore, its WAL
	residentMiB  float64
	highWaterMiB float64
}

func (s *subject) usage() (u usage, err error) {
	u.at = time.Now()
	for _, pid := range s.pids {
		stat, statErr := os.ReadFile("/proc/" + pid + "/stat")
		status, statusErr := os.ReadFile("/proc/" + pid + "/status")
		transfers, ioErr := os.ReadFile("/proc/" + pid + "/io")
		if err := errors.Join(statErr, statusErr, ioErr); err != nil {
			return u, err
		}
		// proc(5): after the name in brackets, user and system time are the 12th and 13th fields, in hundredths.
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if fields[0] == "Z" {
			return u, errors.New("the server has exited")
		}
		u.cpu += time.Duration(number(fields[11])+number(fields[12])) * 10 * time.Millisecond
		u.diskKiB += labelled(transfers, "\nwrite_bytes:") / 1024
		u.residentMiB += labelled(status, "VmRSS:") / 1024
		u.highWaterMiB += labelled(status, "VmHWM:") / 1024
	}
	if s.datastore != nil {
		err = s.datastore.addUsage(&u)
	}
	return u, err
}

func number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func labelled(content []byte, label string) float64 {
	_, rest, _ := strings.Cut(string(content), label)
	return number(strings.Fields(rest)[0])
}

// cost is the difference that some work made, and the memory after it.
type cost struct {
	usage
	elapsed time.Duration
}

func (s *subject) costOf(work func() error) (cost, error) {
	before, err := s.usage()
	if err != nil {
		return cost{}, err
	}
	if err := work(); err != nil {
		return cost{}, err
	}
	after, err := s.usage()
	after.cpu, after.diskKiB = after.cpu-before.cpu, after.diskKiB-before.diskKiB
	after.datastoreCPU -= before.datastoreCPU
	return cost{usage: after, elapsed: after.at.Sub(before.at)}, err
}
