package cli

import (
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	outputQueueLines = 256
	outputLineBytes  = 16 << 10
	// exitTimeout is how long an exit waits for a reader of the output, or for the service manager.
	exitTimeout = 2 * time.Second
)

// output writes lines in the background, so that a reader that stalls holds up nobody.
// Lines that find the queue full are dropped, and counted in the output once it has caught up.
type output struct {
	lines   chan []byte
	dropped atomic.Int64
	closing chan struct{}
	closed  chan struct{}
}

func newOutput(to io.Writer) *output {
	o := &output{lines: make(chan []byte, outputQueueLines), closing: make(chan struct{}), closed: make(chan struct{})}
	go o.copyTo(to)
	return o
}

func (o *output) Write(line []byte) (int, error) {
	kept := bytes.Clone(line[:min(len(line), outputLineBytes)])
	if len(kept) < len(line) {
		kept[len(kept)-1] = '\n'
	}
	select {
	case o.lines <- kept:
	default:
		o.dropped.Add(1)
	}
	return len(line), nil
}

func (o *output) copyTo(to io.Writer) {
	defer close(o.closed)
	for {
		select {
		case line := <-o.lines:
			_, _ = to.Write(line) // there is nowhere to report a failure
		case <-o.closing:
			if len(o.lines) == 0 {
				return
			}
		}
		if len(o.lines) == 0 && o.dropped.Load() > 0 {
			newLogger(to).Warn("the log was not read in time, so lines are missing", "lines", o.dropped.Swap(0))
		}
	}
}

// close writes what is queued, unless the reader has stalled.
func (o *output) close() {
	close(o.closing)
	awaitBriefly(o.closed)
}

func awaitBriefly(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(exitTimeout):
	}
}

func newLogger(to io.Writer) *slog.Logger { return slog.New(slog.NewTextHandler(to, nil)) }
