package main

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// memory has two measures of a process's size. The anonymous memory is the process's own: its heap and its stacks.
// The resident memory also counts the pages of the binary that are mapped, which the kernel can drop when it needs the room.
type memory struct{ anonymousMiB, residentMiB float64 }

// addMemory records both measures, under a name such as "memory when idle".
func (f *figures) addMemory(name string, m memory) {
	f.add(name+", own MiB", m.anonymousMiB)
	f.add(name+", resident MiB", m.residentMiB)
}

// usage is what the server's processes have used.
type usage struct {
	at           time.Time
	cpu          time.Duration
	datastoreCPU time.Duration
	diskKiB      float64 // on a datastore, its WAL
	memory, peak memory
}

func (s *server) usage() (u usage, err error) {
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
		u.diskKiB += numberAfter(transfers, "\nwrite_bytes:") / 1024
		anonymousMiB := numberAfter(status, "RssAnon:") / 1024
		u.memory.anonymousMiB += anonymousMiB
		u.memory.residentMiB += numberAfter(status, "VmRSS:") / 1024
		u.peak.anonymousMiB += s.peaks.observe(pid, anonymousMiB)
		u.peak.residentMiB += numberAfter(status, "VmHWM:") / 1024
	}
	if s.datastore != nil {
		err = s.datastore.addUsage(&u)
	}
	return u, err
}

// resetPeaks makes the peaks of memory start again from the present size.
func (s *server) resetPeaks() error {
	const resetHighWaterMark = "5" // proc(5)
	s.peaks.reset()
	for _, pid := range s.pids {
		if err := os.WriteFile("/proc/"+pid+"/clear_refs", []byte(resetHighWaterMark), 0); err != nil {
			return err
		}
	}
	return nil
}

// anonymousPeaks samples the anonymous memory of processes, because the kernel keeps a high-water mark only for resident memory.
// It can miss a peak that is shorter than sampleInterval. The zero value is ready, and is safe for concurrent use.
type anonymousPeaks struct {
	mu       sync.Mutex
	mibByPID map[string]float64
}

const sampleInterval = 20 * time.Millisecond

// sample observes a process until it has exited.
func (p *anonymousPeaks) sample(pid string) {
	for range time.Tick(sampleInterval) {
		status, err := os.ReadFile("/proc/" + pid + "/status")
		if err != nil || !strings.Contains(string(status), "RssAnon:") {
			return
		}
		p.observe(pid, numberAfter(status, "RssAnon:")/1024)
	}
}

// observe records a sample, and returns the process's peak so far.
func (p *anonymousPeaks) observe(pid string, mib float64) float64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mibByPID == nil {
		p.mibByPID = map[string]float64{}
	}
	p.mibByPID[pid] = max(p.mibByPID[pid], mib)
	return p.mibByPID[pid]
}

func (p *anonymousPeaks) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.mibByPID)
}

func number(text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		panic(err)
	}
	return value
}

func numberAfter(content []byte, label string) float64 {
	_, rest, _ := strings.Cut(string(content), label)
	return number(strings.Fields(rest)[0])
}

// cost is the difference that some work made, and the memory after it.
type cost struct {
	usage
	elapsed time.Duration
}

func (s *server) costOf(work func() error) (cost, error) {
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
