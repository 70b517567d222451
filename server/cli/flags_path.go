package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// filePath is a setting that names a file or a directory.
type filePath struct {
	text
	given string
}

func pathIn(into *string) *filePath { return &filePath{text: text{into}} }

// Set leaves the checks to check, since the flag package would repeat a refused value, which may be a URL with a password.
func (v *filePath) Set(given string) error {
	v.given = given
	return v.text.Set(given)
}

func (v *filePath) check() error {
	name := v.String()
	if _, err := os.Lstat(v.given); err == nil && name != v.given {
		return fmt.Errorf("%q has white space at an end, and exists under that name; rename it to %q, or remove it", v.given, name)
	}
	return checkPath(name)
}

// checkPath refuses what only a shell or a person would understand. Nothing is expanded, since the home directory and the
// variables of a service are not those of whoever wrote its settings, and a wrong guess would start an empty cluster.
// The agent refuses the same characters in its directory, with messages of its own.
func checkPath(name string) error {
	if isURL(name) {
		return errors.New("it takes a path; the URL of a database goes after --datastore")
	}
	if slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "none", "null"}, strings.ToLower(name)) {
		return fmt.Errorf("%q is no path; leave the setting out, or write ./%[1]s for that name", name)
	}
	for _, mistake := range []struct{ pattern, advice string }{
		{`^[a-zA-Z][\w+.-]+://`, "is a URL; write a path on this machine"},
		{`^[~～]`, "starts with ~, which only a shell expands; write the path in full"},
		{"\\$[\\w{(]|`|^%\\w|%\\w+%|\\{\\{", "has a variable, which is not expanded here; write the path in full"},
		{`^["'“”‘’]|["“”]$`, "has quotes as a part of it; leave them out"},
		{`^[-=]`, "starts like a flag or with =; is the value missing?"},
		{`\\`, `has a backslash; write / between directories, and a space as it is`},
		{`\s#`, "has a comment as a part of it; put that on a line of its own"},
		{`\*|[,;:]\s*/`, "is a pattern or a list; name one path"},
		{`[\p{Cc}\p{Cf}]`, "has an invisible character in it"},
	} {
		if at := regexp.MustCompile(mistake.pattern).FindAllStringIndex(name, -1); at != nil {
			if err := refuseUnlessExists(name, at[len(at)-1][1], mistake.advice); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuseUnlessExists is for a path with a suspicious part that ends at offset. It accepts the path if that part exists
// under that very name, and the path starts with / or a dot.
func refuseUnlessExists(name string, offset int, advice string) error {
	rest, _, _ := strings.Cut(name[offset:], "/")
	_, err := os.Lstat(name[:offset] + rest)
	switch {
	case strings.Contains(name, "://"): // it may hold a password
		return errors.New("it " + advice)
	case err != nil:
		return fmt.Errorf("%q %s", name, advice)
	case strings.HasPrefix(name, "/") || strings.HasPrefix(name, "."):
		return nil
	}
	return fmt.Errorf("%q %s. That very name exists in the working directory: to use it, write %q", name, advice, "./"+name)
}

// fileArgument returns the one file that a command's arguments name. Unlike a setting, it is used just as it is given.
func fileArgument(c *cli.Context, args []string) (string, error) {
	if len(args) > 0 && !isURL(args[0]) {
		if strings.TrimSpace(args[0]) != args[0] {
			return "", fmt.Errorf("%q has white space at an end", args[0])
		}
		if err := checkPath(args[0]); err != nil {
			return "", err
		}
	}
	if len(args) != 1 || args[0] == "" || isURL(args[0]) {
		return "", fmt.Errorf("name one file, after the flags: coracle %s --data-dir DIR FILE, or coracle %[1]s --datastore URL FILE",
			c.Command.Name)
	}
	return args[0], nil
}
