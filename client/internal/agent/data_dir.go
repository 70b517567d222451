package agent

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// ParseDataDir trims a path, and refuses one that only a shell or a person would understand: under an unintended name,
// the board would find no identity. The server has the same rules for its paths.
func ParseDataDir(given string) (string, error) {
	dir := strings.TrimSpace(given)
	if dir != given && exists(given) {
		return "", fmt.Errorf("%q has white space at an end, and exists under that name; rename it to %q, or remove it", given, dir)
	}
	if strings.Contains(dir, "://") { // it may hold a password
		return "", errors.New("it is a URL; write a path on this machine")
	}
	const shellSyntax = "^[~～\"'“”‘’=-]|[\"“”]$|\\$[\\w{(]|^%\\w|%\\w+%|\\{\\{|\\s#|[,;:]\\s*/|[`\\\\*\\p{Cc}\\p{Cf}]"
	found := regexp.MustCompile(shellSyntax).FindAllStringIndex(dir, -1)
	if found == nil {
		return dir, nil
	}
	last := found[len(found)-1]
	rest, _, _ := strings.Cut(dir[last[1]:], "/")
	problem := fmt.Sprintf("%q has %q as a part of it; write the path in full, with no ~, variable, quotes or comment",
		dir, dir[last[0]:last[1]])
	switch {
	case !exists(dir[:last[1]] + rest):
		return "", errors.New(problem)
	case dir[0] != '/' && dir[0] != '.':
		return "", fmt.Errorf("%s. That very name exists in the working directory: to use it, write %q", problem, "./"+dir)
	}
	return dir, nil
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
