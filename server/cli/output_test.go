package cli

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
)

func TestAStalledReaderCostsCountedLinesAndHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		o := newOutput(writer)
		_, _ = fmt.Fprintln(o, strings.Repeat("x", 2*outputLineBytes))
		synctest.Wait()
		for i := range outputQueueLines + 7 {
			_, _ = fmt.Fprintln(o, i)
		}
		o.close()
		go func() {
			<-o.closed
			_ = writer.Close()
		}()
		text, _ := io.ReadAll(reader)
		lines := strings.Split(strings.TrimSpace(string(text)), "\n")
		if len(lines) != outputQueueLines+2 || len(lines[0]) >= outputLineBytes || lines[1] != "0" ||
			!strings.HasSuffix(lines[len(lines)-1], "lines=7") {
			t.Errorf("got %d lines, the last of them %q", len(lines), lines[len(lines)-1])
		}
	})
}
