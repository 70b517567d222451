package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v3"
)

func configFlag() cli.Flag {
	return setting("config", "read settings from this YAML `FILE`, whose keys are these flags' names", pathIn(new(string)))
}

// applyConfigFile sets each flag that the file names, unless the command line or the environment has set it.
func applyConfigFile(c *cli.Context) error {
	path := c.String("config")
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := applySettings(c, content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// explainSyntax points to the characters that break YAML and do not show in an editor.
func explainSyntax(content []byte, err error) error {
	at := regexp.MustCompile(`(?m)^ *[\t\x{a0}]|:\x{a0}`).FindIndex(content)
	if at == nil {
		return err
	}
	return fmt.Errorf("%w; line %d has a tab or a no-break space in place of a space", err, 1+bytes.Count(content[:at[0]], []byte("\n")))
}

// valueOf writes a YAML list as "a,b", and a map as "a=true,b=false". depth bounds how far they nest, since an alias can loop.
func valueOf(node *yaml.Node, depth int) (value string, isSingle bool, err error) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if node.Kind == yaml.ScalarNode {
		if node.Decode(&value) != nil || !strings.HasPrefix(node.ShortTag(), "!!") {
			return "", false, errors.New("has a tag that cannot be read")
		}
		return value, true, nil
	}
	if depth == 0 {
		return "", false, errors.New("has lists within lists")
	}
	var entries []string
	for i, inner := range node.Content {
		entry, _, err := valueOf(inner, depth-1)
		if err != nil {
			return "", false, err
		}
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			entries[i/2] += "=" + entry
		} else {
			entries = append(entries, entry)
		}
	}
	return strings.Join(entries, ","), false, nil
}

func applySettings(c *cli.Context, content []byte) error {
	var known, seen []string
	for _, flag := range c.Command.Flags {
		if name := flag.Names()[0]; name != "config" && name != "help" {
			known = append(known, name)
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return explainSyntax(content, err)
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
			return fmt.Errorf("line %d: want lines of the form `name: value`", root.Line)
		}
		for pair := range slices.Chunk(root.Content, 2) {
			name, line := pair[0].Value, pair[0].Line
			value, isSingle, err := valueOf(pair[1], 2) // a list of maps
			switch {
			case !slices.Contains(known, name):
				return fmt.Errorf("line %d: %q is not a setting; these are: %s", line, name, strings.Join(known, ", "))
			case slices.Contains(seen, name):
				return fmt.Errorf("line %d: %s is set twice", line, name)
			case err != nil:
				return fmt.Errorf("line %d: %s %w", line, name, err)
			case !isList(c, name) && (!isSingle || strings.TrimSpace(value) == ""):
				return fmt.Errorf("line %d: %s takes a single value", line, name)
			case !c.IsSet(name):
				if err := set(c, name, value); err != nil {
					return fmt.Errorf("line %d: %s%w", line, name, err)
				}
			}
			seen = append(seen, name)
		}
	}
}
