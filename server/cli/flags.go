package cli

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/coracle/coracle/server"
)

// setting returns a flag that can also be given as a CORACLE_* variable, or in the configuration file.
func setting(name, usage string, value cli.Generic) cli.Flag {
	return &cli.GenericFlag{Name: name, Usage: usage + " [$" + variableOf(name) + "]", Value: value, DefaultText: value.String()}
}

func isList(c *cli.Context, name string) bool {
	_, ok := c.Generic(name).(*listValue)
	return ok
}

// The kinds of value. Each ignores white space around it, such as the carriage return of a file that was saved on Windows.
// The flag package calls String on zero values too.

type text struct{ into *string }

func (v text) Set(given string) error {
	*v.into = strings.TrimSpace(given)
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

type duration struct {
	into *time.Duration
	// minBare is the smallest number without a unit that is read as seconds. A smaller one may well mean minutes or hours.
	minBare uint64
}

func durationIn(into *time.Duration) duration { return duration{into: into} }

// Set takes a bare number as seconds, as kube-apiserver's --min-request-timeout does, and whole days in front of Go's units.
func (v duration) Set(given string) error {
	given = strings.TrimSpace(given)
	if number, err := strconv.ParseUint(given, 10, 64); err == nil {
		if number > 0 && number < v.minBare {
			return fmt.Errorf("it needs a unit, as in %ds, %[1]dm or %[1]dh", number)
		}
		given += "s"
	}
	if parts := regexp.MustCompile(`^(\d{1,5})d(\d.*)?$`).FindStringSubmatch(given); parts != nil {
		days, _ := strconv.Atoi(parts[1])
		given = fmt.Sprintf("%dh%s", 24*days, parts[2])
	}
	parsed, err := time.ParseDuration(given)
	if err != nil || parsed <= 0 {
		return errors.New("want a positive duration such as 90s, 10m, 2h or 7d")
	}
	*v.into = parsed
	return nil
}

func (v duration) String() string {
	if v.into == nil {
		return ""
	}
	return v.into.String()
}

type countValue struct{ into *int }

func (v countValue) Set(given string) error {
	number, err := strconv.Atoi(strings.TrimSpace(given))
	if err != nil || number <= 0 {
		return errors.New("want a positive whole number")
	}
	*v.into = number
	return nil
}

func (v countValue) String() string {
	if v.into == nil {
		return ""
	}
	return strconv.Itoa(*v.into)
}

type sizeValue struct{ into *int64 }

func (v sizeValue) Set(given string) error {
	const (
		minBare  = 128 << 10
		maxBytes = 1 << 60
	)
	// Of a quantity's suffixes, nobody means m, u or n for bytes.
	parts := regexp.MustCompile(`^(\d*\.?\d+(?:e\d{1,2})?)\s?([KMGTP]i|[kMGTP])?B?$`).FindStringSubmatch(strings.TrimSpace(given))
	bad := errors.New("want a positive size such as 512Ki, 64Mi or 1G")
	if parts == nil {
		return bad
	}
	quantity, err := resource.ParseQuantity(parts[1] + parts[2])
	switch {
	case err != nil || quantity.Sign() <= 0 || quantity.CmpInt64(maxBytes) > 0:
		return bad
	case parts[2] == "" && quantity.Value() < minBare:
		return fmt.Errorf("a size needs its unit, as in %sMi; a bare number is bytes, and must be at least 128Ki", parts[1])
	}
	*v.into = quantity.Value()
	return nil
}

func (v sizeValue) String() string {
	if v.into == nil || *v.into == 0 {
		return ""
	}
	return resource.NewQuantity(*v.into, resource.BinarySI).String()
}

// listValue takes entries with commas or line breaks between them. A flag that is given again adds to them.
type listValue struct {
	config *server.Config
	// apply is called with all the entries so far.
	apply func(*server.Config, []string) error
	// fallback is what help shows as the default.
	fallback string
	entries  []string
}

func plainList(into *[]string) *listValue {
	return &listValue{apply: func(_ *server.Config, entries []string) error {
		*into = entries
		return nil
	}}
}

func (v *listValue) Set(given string) error {
	if strings.Contains(given, ";") {
		return errors.New("put commas between the entries, not semicolons")
	}
	for entry := range strings.FieldsFuncSeq(given, func(r rune) bool { return r == ',' || r == '\n' }) {
		entry = strings.TrimSpace(entry)
		if entry != "" {
			v.entries = append(v.entries, entry)
		}
	}
	return v.apply(v.config, v.entries)
}

func (v *listValue) String() string { return cmp.Or(strings.Join(v.entries, ","), v.fallback) }
