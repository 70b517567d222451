package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/apimachinery/pkg/api/resource"
)

// setting returns a flag that can also be given as a CORACLE_* variable, or in the configuration file.
func setting(name, usage string, value cli.Generic) cli.Flag {
	return &cli.GenericFlag{
		Name: name, Usage: usage, Value: value, DefaultText: value.String(),
		EnvVars: []string{"CORACLE_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))},
	}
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
	if v.into == nil {
		return ""
	}
	return resource.NewQuantity(*v.into, resource.BinarySI).String()
}
