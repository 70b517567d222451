package batch

import (
	"io/fs"
	"strings"
	"time"
	_ "time/tzdata" // a board may have no zone files

	"github.com/robfig/cron/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
)

func checkSchedule(errs *check.Errors, path *field.Path, schedule string) {
	if !errs.NotEmpty(path, schedule) {
		return
	}
	// This comes first, since the parser panics on a zone with no schedule after it.
	if strings.Contains(schedule, "TZ") {
		errs.Invalid(path, schedule, "give the time zone in spec.timeZone")
	} else if _, err := cron.ParseStandard(schedule); err != nil {
		errs.Invalid(path, schedule, err.Error())
	}
}

func validateTimeZone(zone *string) field.ErrorList {
	if zone == nil || isZone(*zone) {
		return nil
	}
	return field.ErrorList{
		field.Invalid(field.NewPath("spec", "timeZone"), *zone, "must name a zone of the IANA database, such as Europe/Oslo"),
	}
}

func isZone(name string) bool {
	// LoadLocation also takes the machine's own zone, and any spelling of the path of a zone's file.
	if strings.EqualFold(name, "Local") || !fs.ValidPath(name) {
		return false
	}
	_, err := time.LoadLocation(name)
	return err == nil
}
