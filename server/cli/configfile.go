package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v3"
)

func configFlag() cli.Flag {
	return setting("config", "read settings from this YAML `FILE`, whose keys are these flags' names", text{new(string)})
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

// valueOf spells a YAML list as "a,b", and a map as "a=true,b=false".
func valueOf(node *yaml.Node) (value string, isSingle bool) {
	if node.Decode(&value) == nil {
		return value, true
	}
	var entries []string
	for i, inner := range node.Content {
		entry, _ := valueOf(inner)
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			entries[i/2] += "=" + entry
		} else {
			entries = append(entries, entry)
		}
	}
	return strings.Join(entries, ","), false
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
			return err
		}
		root := document.Content[0]
		if root.Kind != yaml.MappingNode && root.ShortTag() != "!!null" {
			return fmt.Errorf("line %d: want lines of the form `name: value`", root.Line)
		}
		for pair := range slices.Chunk(root.Content, 2) {
			name, line := pair[0].Value, pair[0].Line
			value, isSingle := valueOf(pair[1])
			switch {
			case !slices.Contains(known, name):
				return fmt.Errorf("line %d: %q is not a setting; these are: %s", line, name, strings.Join(known, ", "))
			case slices.Contains(seen, name):
				return fmt.Errorf("line %d: %s is set twice", line, name)
			case !isList(c, name) && (!isSingle || value == ""):
				return fmt.Errorf("line %d: %s takes a single value", line, name)
			case !c.IsSet(name):
				if err := c.Set(name, value); err != nil {
					return fmt.Errorf("line %d: %s is %q: %w", line, name, value, err)
				}
			}
			seen = append(seen, name)
		}
	}
}
