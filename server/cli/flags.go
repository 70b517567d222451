package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/server"
)

// setting returns a flag that can also be given as a CORACLE_* variable, or in the configuration file.
func setting(name, usage string, value cli.Generic) cli.Flag {
	flag := &cli.GenericFlag{Name: name, Usage: usage, Value: value, DefaultText: value.String(), EnvVars: []string{variableOf(name)}}
	if _, isList := value.(*list); isList {
		flag.Usage, flag.EnvVars = usage+" [$"+variableOf(name)+"]", nil
	}
	return flag
}

func variableOf(flag string) string {
	return "CORACLE_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// applyListVariables does for lists what the library does for other flags. It would add the flag to the variable.
func applyListVariables(c *cli.Context) error {
	for _, flag := range c.Command.Flags {
		name := flag.Names()[0]
		if given := os.Getenv(variableOf(name)); isList(c, name) && given != "" && !c.IsSet(name) {
			if err := c.Set(name, given); err != nil {
				return fmt.Errorf("%s is %q: %w", variableOf(name), given, err)
			}
		}
	}
	return nil
}

func isList(c *cli.Context, name string) bool {
	_, ok := c.Generic(name).(*list)
	return ok
}

// The kinds of value. The flag package calls String on zero values too.

type text struct{ into *string }

func (v text) Set(given string) error {
	*v.into = given
	return nil
}

func (v text) String() string {
	if v.into == nil {
		return ""
	}
	return *v.into
}

// secret is text that help never shows.
type secret struct{ text }

func (secret) String() string { return "" }

type duration struct{ into *time.Duration }

// Set takes a bare number as seconds, as kube-apiserver's --min-request-timeout does.
func (v duration) Set(given string) (err error) {
	if _, notNumber := strconv.ParseUint(given, 10, 64); notNumber == nil {
		given += "s"
	}
	if *v.into, err = time.ParseDuration(given); err != nil || *v.into <= 0 {
		return errors.New("want a positive duration such as 90s, 10m or 2h")
	}
	return nil
}

func (v duration) String() string {
	if v.into == nil {
		return ""
	}
	return v.into.String()
}

type count struct{ into *int }

func (v count) Set(given string) (err error) {
	if *v.into, err = strconv.Atoi(given); err != nil || *v.into <= 0 {
		return errors.New("want a positive whole number")
	}
	return nil
}

func (v count) String() string {
	if v.into == nil {
		return ""
	}
	return strconv.Itoa(*v.into)
}

type size struct{ into *int64 }

func (v size) Set(given string) error {
	quantity, err := resource.ParseQuantity(strings.TrimSuffix(strings.ReplaceAll(given, " ", ""), "B"))
	// A lower-case m is milli, which nobody means for bytes.
	if *v.into = quantity.Value(); err != nil || *v.into <= 0 || strings.Contains(given, "m") {
		return errors.New("want a positive size such as 512Ki, 64Mi or 1G")
	}
	return nil
}

func (v size) String() string {
	if v.into == nil || *v.into == 0 {
		return ""
	}
	return resource.NewQuantity(*v.into, resource.BinarySI).String()
}

// list takes entries with commas between them. A flag that is given again adds to them.
type list struct {
	config *server.Config
	// apply is shown all the entries so far.
	apply    func(*server.Config, []string) error
	fallback string
	entries  []string
}

func plainList(into *[]string) *list {
	return &list{apply: func(_ *server.Config, entries []string) error {
		*into = entries
		return nil
	}}
}

func (v *list) Set(given string) error {
	for entry := range strings.SplitSeq(given, ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			v.entries = append(v.entries, entry)
		}
	}
	return v.apply(v.config, v.entries)
}

func (v *list) String() string { return cmp.Or(strings.Join(v.entries, ","), v.fallback) }
