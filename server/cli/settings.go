package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"
)

func variableOf(flag string) string {
	return "CORACLE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readSettings is a command's Before. A flag wins over a variable, and a variable over the file.
// The library's own variables would add to a list, and would take a lone carriage return for a value.
func readSettings(c *cli.Context) error {
	var settings []string
	for _, flag := range c.Command.Flags {
		if _, isSetting := flag.(*cli.GenericFlag); isSetting {
			settings = append(settings, flag.Names()[0])
		}
	}
	for _, name := range settings {
		origin, err := "--"+name, checkSetting(c, name)
		if given := os.Getenv(variableOf(name)); !c.IsSet(name) && strings.TrimSpace(given) != "" {
			origin, err = variableOf(name), set(c, name, given)
		}
		if err != nil {
			return fmt.Errorf("%s%w", origin, err)
		}
	}
	if err := applyConfigFile(c); err != nil {
		return err
	}
	for _, name := range settings {
		if misspelled := variableLike(variableOf(name)); misspelled != "" && !c.IsSet(name) {
			return fmt.Errorf("%s is not a setting; write %s", misspelled, variableOf(name))
		}
	}
	return nil
}

// set returns an error whose text goes on from the setting's name.
func set(c *cli.Context, name, value string) error {
	if err := c.Set(name, value); err != nil {
		return fmt.Errorf(" is %s: %w", quote(value), err)
	}
	return checkSetting(c, name)
}

func checkSetting(c *cli.Context, name string) error {
	if value, isPath := c.Generic(name).(*filePath); isPath && value.given != "" {
		if err := value.check(); err != nil {
			return fmt.Errorf(": %w", err)
		}
	}
	return nil
}

// variableLike finds a variable that differs from a name only in case, underscores or a plural.
// Other unknown ones are no mistake: Kubernetes sets CORACLE_PORT and more for a Service of that name.
func variableLike(name string) string {
	stem := func(name string) string {
		return strings.TrimRight(strings.NewReplacer("_", "", "-", "").Replace(strings.ToUpper(name)), "S")
	}
	for _, entry := range os.Environ() {
		other, value, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(strings.ToUpper(other), "CORACLE") && other != name && value != "" && stem(other) == stem(name) {
			return other
		}
	}
	return ""
}
