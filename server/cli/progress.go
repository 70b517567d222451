package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/coracle/coracle/server/internal/backup/format"
)

// eraseLine goes back to the start of a terminal's line and clears it.
const eraseLine = "\r\x1b[K"

// withProgress runs the long part of a command. A signal ends its context, so that it can remove its unfinished files.
func withProgress(c *cli.Context, work func(context.Context, format.Progress) error) error {
	ctx, stop := signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
	defer stop()
	progress := newProgressLine(c.App.ErrWriter)
	defer progress.clear()
	return work(ctx, progress.show)
}

// progressLine keeps one line up to date on a terminal, and writes nothing anywhere else.
type progressLine struct {
	terminal io.Writer
	stage    string
	percent  int64
}

func newProgressLine(to io.Writer) *progressLine {
	if file, isFile := to.(*os.File); !isFile || !term.IsTerminal(int(file.Fd())) {
		to = io.Discard
	}
	return &progressLine{terminal: to}
}

func (p *progressLine) show(stage string, done, total int64) {
	if percent := 100 * done / max(total, 1); stage != p.stage || percent != p.percent {
		p.stage, p.percent = stage, percent
		_, _ = fmt.Fprintf(p.terminal, "%s%s: %d%% of %d objects", eraseLine, stage, percent, total)
	}
}

func (p *progressLine) clear() {
	if p.stage != "" {
		_, _ = io.WriteString(p.terminal, eraseLine)
	}
}
