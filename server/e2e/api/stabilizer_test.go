package api

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coracle/coracle/server/e2e"
)

// stabilizer removes from an answer what differs from run to run, and the messages, which each server words differently.
type stabilizer struct {
	// versions numbers each object's resourceVersions as they appear, which shows whether a write changed anything.
	versions map[string]string
	// requests is the text of the requests. An address or a port that is not in it was picked at random.
	requests string
}

func newStabilizer(requests string) *stabilizer {
	return &stabilizer{versions: map[string]string{}, requests: requests}
}

func (s *stabilizer) answer(got e2e.Reply) answer {
	a := answer{Code: got.Code}
	for _, warning := range got.Header.Values("Warning") {
		if !strings.Contains(warning, "Endpoints is deprecated") {
			a.Warnings++
		}
	}
	if json.Unmarshal(got.Body, &a.Body) == nil {
		a.Body = s.value(a.Body)
	}
	return a
}

func (s *stabilizer) value(value any) any {
	switch value := value.(type) {
	case map[string]any:
		s.fields(value)
	case []any:
		for i := range value {
			value[i] = s.value(value[i])
		}
	case string:
		if when, err := time.Parse(time.RFC3339, value); err == nil && time.Since(when).Abs() < time.Hour {
			return "NOW"
		}
		if strings.HasPrefix(value, "10.43.") && !strings.Contains(s.requests, value) {
			return "ALLOCATED"
		}
		return unstableText.ReplaceAllString(value, "$1*")
	}
	return value
}

func textAt(fields any, name string) string { return fields.(map[string]any)[name].(string) }

// unstableText matches ages, UIDs, generated names and tokens.
var unstableText = regexp.MustCompile(`^(?:\d+[smy](?:\d+[sd])?|[0-9a-f]{8}-[0-9a-f-]{27}|(gen-.*)\w{5}|JTI=.*|eyJ.*)$`)

func (s *stabilizer) fields(fields map[string]any) {
	if version, ok := fields["resourceVersion"].(string); ok {
		fields["resourceVersion"] = "*"
		if uid, ok := fields["uid"].(string); ok {
			if s.versions[uid+version] == "" {
				s.versions[uid] += "i"
				s.versions[uid+version] = "v" + strconv.Itoa(len(s.versions[uid]))
			}
			fields["resourceVersion"] = s.versions[uid+version]
		}
	}
	for _, name := range []string{"nodePort", "healthCheckNodePort"} {
		if port, ok := fields[name].(float64); ok && !strings.Contains(s.requests, fmt.Sprint(int(port))) {
			fields[name] = "ALLOCATED"
		}
	}
	if fields["continue"] == "" { // in a list of custom objects
		delete(fields, "continue")
	} else if fields["continue"] != nil {
		fields["continue"] = "*"
	}
	if fields["kind"] == "Status" || fields["reason"] == "SchedulingGated" {
		delete(fields, "message")
	}
	if kind, _ := fields["kind"].(string); fields["status"] != nil && (strings.HasSuffix(kind, "Review") || kind == "TokenRequest") {
		delete(fields["metadata"].(map[string]any), "managedFields") // Coracle tracks no fields of what is not stored
		delete(fields["status"].(map[string]any), "reason")
		delete(fields["status"].(map[string]any), "error")
	}
	if rules, ok := fields["nonResourceRules"].([]any); ok { // the right to a path that only Coracle has
		fields["nonResourceRules"] = slices.DeleteFunc(rules, func(rule any) bool { return strings.Contains(fmt.Sprint(rule), "[/watch]") })
	}
	if conditions, ok := fields["conditions"].([]any); ok && fields["acceptedNames"] != nil { // a definition's controllers race
		for _, condition := range conditions {
			delete(condition.(map[string]any), "message")
		}
		slices.SortFunc(conditions, func(a, b any) int { return strings.Compare(textAt(a, "type"), textAt(b, "type")) })
	}
	if listed, ok := fields["resources"].([]any); ok && fields["kind"] == "APIResourceList" { // custom ones come in any order
		parent := func(resource any) string { return strings.Split(textAt(resource, "name"), "/")[0] }
		slices.SortStableFunc(listed, func(a, b any) int { return strings.Compare(parent(a), parent(b)) })
	}
	if fields["manager"] == "kube-apiserver" && fields["apiVersion"] == "apiextensions.k8s.io/v1" {
		fields["manager"] = "coracle"
	}
	causes, _ := fields["causes"].([]any)
	for _, cause := range causes {
		delete(cause.(map[string]any), "message")
	}
	if fields["kind"] == "PartialObjectMetadataList" && fields["items"] == nil {
		fields["items"] = []any{}
	}
	delete(fields, "description")
	delete(fields, "storageVersionHash")
	for name, value := range fields {
		fields[name] = s.value(value)
	}
	if details, ok := fields["details"].(map[string]any); ok && len(details) == 0 {
		delete(fields, "details")
	}
	for _, unordered := range []string{"causes", "managedFields", "resourceRules", "nonResourceRules"} {
		if list, ok := fields[unordered].([]any); ok {
			order := func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
			slices.SortFunc(list, order)
			fields[unordered] = slices.CompactFunc(list, func(a, b any) bool { return order(a, b) == 0 })
		}
	}
}
