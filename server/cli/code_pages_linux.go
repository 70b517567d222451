package cli

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// unmapCodePages lets go of the program's read-only pages, which come back from the page cache as they are needed.
// Initialising the libraries touches most of them once, and the kernel evicts mapped code only after the database's own cache.
func unmapCodePages() {
	program, err := os.Executable()
	mappings, mapsErr := os.ReadFile("/proc/self/smaps")
	if err != nil || mapsErr != nil {
		return
	}
	var start, end uintptr
	var isReadOnlyCode bool
	for line := range strings.Lines(string(mappings)) {
		var from, to uintptr
		var access string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &from, &to, &access); err == nil {
			start, end = from, to
			isReadOnlyCode = (access == "r-xp" || access == "r--p") && strings.HasSuffix(line, " "+program+"\n")
		}
		// A page that has been changed, by relocation or by a debugger, is not the file's. It is in memory or in swap.
		switch words := strings.Fields(line); {
		case words[0] == "Anonymous:" && words[1] != "0":
			isReadOnlyCode = false
		case words[0] == "Swap:" && words[1] == "0" && isReadOnlyCode:
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED) // failing leaves them mapped
		}
	}
}
