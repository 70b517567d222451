package cli

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// eraseLine goes back to the start of a terminal's line and clears it.
const eraseLine = "\r\x1b[K"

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
