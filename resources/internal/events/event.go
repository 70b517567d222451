// Package events serves the core group's Events in the events.k8s.io group.
package events

import (
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Events defines events.k8s.io/v1 Event.
func Events() *define.ErasedEquivalent {
	fields := map[string]string{"reason": "reason", "reportingController": "reportingComponent", "type": "type"}
	for _, name := range []string{"apiVersion", "fieldPath", "kind", "name", "namespace", "resourceVersion", "uid"} {
		fields["regarding."+name] = "involvedObject." + name
	}
	return define.Equivalent[*eventsv1.Event, *corev1.Event]{
		GroupVersion: eventsv1.SchemeGroupVersion, ToStored: toCore, FromStored: fromCore, Validate: validate, Fields: fields,
		ErrorFieldNames: map[string]string{"reportingComponent": "reportingController"},
	}.Erase()
}

func toCore(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Message: e.Note, InvolvedObject: e.Regarding, Related: e.Related,
		Source: e.DeprecatedSource, FirstTimestamp: e.DeprecatedFirstTimestamp,
		LastTimestamp: e.DeprecatedLastTimestamp, Count: e.DeprecatedCount,
	}
}

func fromCore(e *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance,
		Action: e.Action, Reason: e.Reason, Type: e.Type, Note: e.Message, Regarding: e.InvolvedObject, Related: e.Related,
		DeprecatedSource: e.Source, DeprecatedFirstTimestamp: e.FirstTimestamp,
		DeprecatedLastTimestamp: e.LastTimestamp, DeprecatedCount: e.Count,
	}
}

// validate names the fields as the core group does, which is what kube-apiserver's causes do too.
func validate(e, old *corev1.Event) field.ErrorList {
	var errs check.Errors
	if series := e.Series; series != nil && (old == nil || old.Series == nil || *series != *old.Series) {
		if series.Count < 2 {
			errs.Invalid(field.NewPath("series", "count"), series.Count, "a series has at least two occurrences")
		}
		if series.LastObservedTime.IsZero() {
			errs.Required(field.NewPath("series", "lastObservedTime"), "")
		}
	}
	if old == nil {
		checkNew(&errs, e)
	} else {
		checkUnchanged(&errs, e, old)
	}
	return errs.List()
}

func checkNew(errs *check.Errors, e *corev1.Event) {
	if e.Name != "" {
		errs.DNSSubdomain(field.NewPath("metadata", "name"), e.Name)
	}
	if e.EventTime.IsZero() {
		errs.Required(field.NewPath("eventTime"), "")
	}
	if e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning {
		errs.Invalid(field.NewPath("type"), e.Type, "must be Normal or Warning")
	}
	forbid := func(name string, isSet bool) {
		if isSet {
			errs.Invalid(field.NewPath(name), field.OmitValueType{}, "is only for events of the core group")
		}
	}
	forbid("firstTimestamp", !e.FirstTimestamp.IsZero())
	forbid("lastTimestamp", !e.LastTimestamp.IsZero())
	forbid("count", e.Count != 0)
	forbid("source", e.Source != corev1.EventSource{})
}

func checkUnchanged(errs *check.Errors, e, old *corev1.Event) {
	errs.Immutable(field.NewPath("involvedObject"), e.InvolvedObject, old.InvolvedObject)
	errs.Immutable(field.NewPath("related"), e.Related, old.Related)
	errs.Immutable(field.NewPath("type"), e.Type, old.Type)
	errs.Immutable(field.NewPath("action"), e.Action, old.Action)
	errs.Immutable(field.NewPath("reason"), e.Reason, old.Reason)
	errs.Immutable(field.NewPath("message"), e.Message, old.Message)
	errs.Immutable(field.NewPath("source"), e.Source, old.Source)
	errs.Immutable(field.NewPath("reportingController"), e.ReportingController, old.ReportingController)
	errs.Immutable(field.NewPath("reportingInstance"), e.ReportingInstance, old.ReportingInstance)
	errs.Immutable(field.NewPath("count"), e.Count, old.Count)
	errs.Immutable(field.NewPath("firstTimestamp"), e.FirstTimestamp, old.FirstTimestamp)
	errs.Immutable(field.NewPath("lastTimestamp"), e.LastTimestamp, old.LastTimestamp)
	errs.Immutable(field.NewPath("eventTime"), e.EventTime.UnixMicro(), old.EventTime.UnixMicro())
}
