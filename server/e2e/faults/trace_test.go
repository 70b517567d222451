//go:build faults

package faults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// trace follows every thread of the program to its end, and kills it before the step that killBefore picks.
// Steps are microseconds apart, so timed cuts would miss most of the gaps between them.
func (p *program) trace(killBefore func(step string) bool) {
	const inSyscall = syscall.SIGTRAP | 0x80
	pid := p.process.Pid
	p.unsynced = map[string]map[int64]bool{}
	for first := true; ; first = false {
		var status syscall.WaitStatus
		thread, err := syscall.Wait4(-pid, &status, syscall.WALL, nil)
		if err == nil && first {
			err = syscall.PtraceSetOptions(pid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL)
		}
		if err != nil {
			p.t.Errorf("tracing: %v", err)
			return
		}
		if !status.Stopped() {
			p.status = status
			if thread == pid {
				return
			}
			continue
		}
		signal := status.StopSignal()
		if signal == inSyscall && p.killed == "" {
			if step := p.nextStep(thread); step != "" && killBefore(step) {
				p.killed = step
				_ = p.process.Kill() // the test may have been quicker
			} else if file, isSync := strings.CutPrefix(step, "sync "); isSync {
				delete(p.unsynced, file)
			}
		}
		if signal == inSyscall || signal == syscall.SIGTRAP || signal == syscall.SIGSTOP {
			signal = 0 // these come from the tracing itself
		}
		_ = syscall.PtraceSyscall(thread, int(signal)) // fails for a thread that has been killed
	}
}

// nextStep names the system call that a stopped thread is entering, if what survives a power cut depends on it.
// It notes the sectors that a write touches.
func (p *program) nextStep(thread int) string {
	var call struct { // the kernel's ptrace_syscall_info
		phase  uint8
		_      [23]byte
		number uint64
		args   [6]uint64
	}
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread),
		unsafe.Sizeof(call), uintptr(unsafe.Pointer(&call)), 0, 0)
	if errno != 0 || call.phase != unix.PTRACE_SYSCALL_INFO_ENTRY {
		return ""
	}
	file := func() string {
		path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", thread, call.args[0])) // the thread may have been killed
		return filepath.Base(path)
	}
	switch call.number {
	case unix.SYS_PWRITE64:
		name, length, offset := file(), int64(call.args[2]), int64(call.args[3])
		if p.unsynced[name] == nil {
			p.unsynced[name] = map[int64]bool{}
		}
		for sector := offset / sectorBytes; sector*sectorBytes < offset+length; sector++ {
			p.unsynced[name][sector] = true
		}
	case unix.SYS_FSYNC, unix.SYS_FDATASYNC:
		return "sync " + file()
	case unix.SYS_FTRUNCATE:
		return "truncate " + file()
	case unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2:
		return "rename"
	}
	return ""
}

// atStep picks the step with the given number, counted from 1.
func atStep(number int) startOptions {
	return startOptions{killBefore: func(string) bool {
		number--
		return number == 0
	}}
}

// cutAtEachStep runs a job again and again, and cuts the power one step later each time, until the job is done first.
// The kinds of loss take turns, and swap places in the next round. The last cut always loses all it can.
func (b *board) cutAtEachStep(job func(startOptions) *program, verify func(done bool)) {
	b.t.Helper()
	for round := range *faultRounds {
		for step, done := 1, false; !done; step++ {
			p, lost := job(atStep(step)), losesAll
			if p.hasEnded() && p.killed != "" && (step+round+int(*faultSeed))%2 == 0 {
				lost = losesContent
			}
			b.cutPower(lost)
			done = p.killed == ""
			if done && step == 1 {
				b.t.Fatal("the job took no step on the disk")
			}
			b.t.Logf("cut before step %d (%s), %s", step, p.killed, lost)
			verify(done)
		}
	}
}
