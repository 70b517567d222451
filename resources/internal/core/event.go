package core

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// Events defines Event.
func Events() *define.Erased {
	type T = *corev1.Event
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "Event", Plural: "events", ShortNames: []string{"ev"}, Namespaced: true,
			ValidName: define.AnyPathSegment, CreateOnUpdate: true, IgnoresPropagation: true, AllowsUnqualifiedFinalizers: true,
		},
		Validate: validateEvent,
		Fields:   eventFields,
		Columns: []define.Column[T]{
			define.NewTimeColumn("Last Seen", "The time since it last happened.", lastSeen),
			define.NewColumn("Type", "Normal or Warning.", func(e T) string { return e.Type }),
			define.NewColumn("Reason", "A short cause, for programs.", func(e T) string { return e.Reason }),
			define.NewColumn("Object", "The object that it happened to.", involvedObject),
			define.NewColumn("Subobject", "The part of that object.", func(e T) string { return e.InvolvedObject.FieldPath }).Wide(),
			define.NewColumn("Source", "The component that reported it.", eventSource).Wide(),
			define.NewColumn("Message", "What happened, for people.", func(e T) string { return strings.TrimSpace(e.Message) }),
			define.NewTimeColumn("First Seen", "The time since it first happened.", firstSeen).Wide(),
			define.NewColumn("Count", "How often it happened.", eventCount).Wide(),
			define.NameColumn[T]().Wide(),
		},
	}.Erase()
}

// validateEvent has two sets of rules: an event with an eventTime is in the newer, stricter form.
func validateEvent(e *corev1.Event) field.ErrorList {
	var errs check.Errors
	involved := e.InvolvedObject.Namespace
	isNewStyle := !e.EventTime.IsZero()
	var misplaced bool
	if involved == "" {
		misplaced = e.Namespace != metav1.NamespaceDefault && (!isNewStyle || e.Namespace != metav1.NamespaceSystem)
	} else {
		misplaced = !isNewStyle && involved != e.Namespace
	}
	if misplaced {
		errs.Invalid(field.NewPath("involvedObject", "namespace"), involved, "must be the event's namespace")
	}
	if !isNewStyle {
		return errs.List()
	}

	component := field.NewPath("reportingComponent")
	if e.ReportingController == "" {
		errs.Required(component, "")
	}
	errs.Invalid(component, e.ReportingController, content.IsLabelKey(e.ReportingController)...)
	checkLength := func(name, value string, limit int) {
		if len(value) > limit {
			errs.Invalid(field.NewPath(name), field.OmitValueType{}, fmt.Sprintf("must not be longer than %d bytes", limit))
		}
	}
	for _, short := range []struct{ name, value string }{
		{"reportingInstance", e.ReportingInstance}, {"action", e.Action}, {"reason", e.Reason},
	} {
		if short.value == "" {
			errs.Required(field.NewPath(short.name), "")
		}
		checkLength(short.name, short.value, 128)
	}
	checkLength("message", e.Message, 1024)
	return errs.List()
}

func eventFields(e *corev1.Event) map[string]string {
	involved := &e.InvolvedObject
	return map[string]string{
		"involvedObject.apiVersion":      involved.APIVersion,
		"involvedObject.fieldPath":       involved.FieldPath,
		"involvedObject.kind":            involved.Kind,
		"involvedObject.name":            involved.Name,
		"involvedObject.namespace":       involved.Namespace,
		"involvedObject.resourceVersion": involved.ResourceVersion,
		"involvedObject.uid":             string(involved.UID),
		"reason":                         e.Reason,
		"reportingComponent":             e.ReportingController,
		"source":                         cmp.Or(e.Source.Component, e.ReportingController),
		"type":                           e.Type,
	}
}

func firstSeen(e *corev1.Event, now time.Time) string {
	if e.FirstTimestamp.IsZero() {
		return define.Age(e.EventTime.Time, now)
	}
	return define.Age(e.FirstTimestamp.Time, now)
}

func lastSeen(e *corev1.Event, now time.Time) string {
	switch {
	case e.Series != nil:
		return define.Age(e.Series.LastObservedTime.Time, now)
	case e.LastTimestamp.IsZero():
		return firstSeen(e, now)
	}
	return define.Age(e.LastTimestamp.Time, now)
}

func eventCount(e *corev1.Event) int64 {
	if e.Series != nil {
		return int64(e.Series.Count)
	}
	return int64(cmp.Or(e.Count, 1))
}

func involvedObject(e *corev1.Event) string {
	kind := strings.ToLower(e.InvolvedObject.Kind)
	if e.InvolvedObject.Name == "" {
		return kind
	}
	return kind + "/" + e.InvolvedObject.Name
}

func eventSource(e *corev1.Event) string {
	component := cmp.Or(e.Source.Component, e.ReportingController)
	if instance := cmp.Or(e.Source.Host, e.ReportingInstance); instance != "" {
		return component + ", " + instance
	}
	return component
}
