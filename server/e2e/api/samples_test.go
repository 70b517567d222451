package api

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/server/e2e"
)

// spoilPlan is the "spoil" key of a sample. It names fields by paths such as spec.containers[0].image.
type spoilPlan struct {
	// Create, Update and Status name the fields to spoil, with all inside them, in each way of writing.
	Create, Update, Status []string
	// Try has more values for some fields, which the sample need not have. They are tried in the ways that cover the field.
	Try map[string][]any
	// Differs gives the reason for each deliberate difference, under a key such as "create spec.replicas".
	Differs map[string]string
}

// TestSpoiledSamplesMatchKubeAPIServer creates each object in testdata/samples/*.yaml, in a namespace named for its file,
// and tries dry runs with one field spoiled at a time. In the answers, which scripts/record-answers writes,
// "@" is the spoiled field, and "ok" is followed by whatever else the server changed.
func TestSpoiledSamplesMatchKubeAPIServer(t *testing.T) {
	t.Parallel()
	eachRecording(t, "../testdata/samples/*.yaml", func(t *testing.T, c *e2e.Cluster, file, answersFile string) {
		s := &sampler{Cluster: c, namespace: strings.TrimSuffix(filepath.Base(file), ".yaml"), differs: map[string]bool{}}
		c.Create("/api/v1/namespaces", e2e.Named(s.namespace))
		for document := range strings.SplitSeq(string(e2e.Must(os.ReadFile(file))), "\n---\n") {
			s.sample(document)
		}
		for _, path := range s.global { // the next file is recorded on the same server
			c.Patch(path, `{"metadata":{"finalizers":null}}`)
			c.Delete(path)
		}
		if *record != "" {
			e2e.Check(t, os.WriteFile(answersFile, []byte(strings.Join(s.lines, "")), 0o600))
			return
		}
		s.compare(t, slices.Collect(strings.Lines(string(e2e.Must(os.ReadFile(answersFile))))))
	})
}

// sampler sends the requests for one file. Each line of its answers is "KIND/NAME WAY FIELD: OUTCOME | OUTCOME".
type sampler struct {
	*e2e.Cluster
	namespace string
	global    []string
	lines     []string
	differs   map[string]bool

	// These describe the current sample.
	plan  spoilPlan
	kind  schema.GroupVersionKind
	label string
}

func (s *sampler) compare(t *testing.T, recorded []string) {
	t.Helper()
	outcomes := func(lines []string) map[string][]string {
		byQuestion := map[string][]string{}
		for _, line := range lines {
			key, answers, _ := strings.Cut(strings.TrimSpace(line), ": ")
			byQuestion[key] = append(byQuestion[key], strings.Split(answers, " | ")...)
		}
		return byQuestion
	}
	want, got := outcomes(recorded), outcomes(s.lines)
	keys := maps.Clone(want)
	maps.Copy(keys, got)
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		difference := onlyIn("kube-apiserver", want[key], got[key]) + onlyIn("       coracle", got[key], want[key])
		if (difference != "") != s.differs[key] {
			t.Errorf("%s (meant to differ: %t)\n%s", key, s.differs[key], difference)
		}
	}
}

func (s *sampler) note(key string, outcomes ...string) {
	s.lines = append(s.lines, fmt.Sprintf("%s %s: %s\n", s.label, key, strings.Join(outcomes, " | ")))
}

func (s *sampler) sample(document string) {
	var head struct {
		metav1.PartialObjectMetadata
		Spoil spoilPlan
	}
	var obj map[string]any
	e2e.Check(s.T, yaml.Unmarshal([]byte(document), &head))
	e2e.Check(s.T, yaml.UnmarshalStrict([]byte(document), &obj))
	delete(obj, "spoil")
	s.plan, s.kind, s.label = head.Spoil, head.GroupVersionKind(), head.Kind+"/"+head.Name
	for key := range s.plan.Differs {
		s.differs[s.label+" "+key] = true
	}

	collection := s.collection()
	path := collection + "/" + head.Name
	s.spoil("create", s.plan.Create, http.MethodPost, collection, obj)
	current := s.write("created", http.MethodPost, collection, obj)
	if !strings.Contains(path, "/namespaces/") {
		s.global = append(s.global, path)
	}
	if status := obj["status"]; status != nil {
		current = s.write("with status", http.MethodPut, path+"/status", withValueAt(current, e2e.JSONPath{"status"}, status))
	}
	s.spoil("update", s.plan.Update, http.MethodPut, path, current)
	s.spoil("status", s.plan.Status, http.MethodPut, path+"/status", current)

	var table metav1.Table
	e2e.Check(s.T, json.Unmarshal(s.Expect(http.StatusOK, http.MethodGet, path, "", e2e.Headers()["table"]).Body, &table))
	var cells []string
	for i, column := range table.ColumnDefinitions {
		cell := e2e.Must(json.Marshal(newStabilizer(document).value(table.Rows[0].Cells[i])))
		cells = append(cells, fmt.Sprintf("%s (%s%s %d) %s", column.Name, column.Type, column.Format, column.Priority, cell))
	}
	for _, condition := range table.Rows[0].Conditions {
		cells = append(cells, fmt.Sprint(condition.Type, " ", condition.Status, " ", condition.Reason))
	}
	s.note("table", cells...)
}

func (s *sampler) collection() string {
	root := "/apis/" + s.kind.GroupVersion().String()
	if s.kind.Group == "" {
		root = "/api/v1"
	}
	served := e2e.Must(s.Typed.Discovery.ServerResourcesForGroupVersion(s.kind.GroupVersion().String())).APIResources
	resource := served[slices.IndexFunc(served, func(r metav1.APIResource) bool {
		return r.Kind == s.kind.Kind && !strings.Contains(r.Name, "/")
	})]
	if resource.Namespaced {
		root += "/namespaces/" + s.namespace
	}
	return root + "/" + resource.Name
}

// write stores an object, notes the whole answer, and returns the object to go on from.
func (s *sampler) write(what, method, path string, obj any) (stored any) {
	body := string(e2e.Must(json.Marshal(obj)))
	got := e2e.Must(s.Try(method, path, body))
	if got.Code > http.StatusCreated {
		s.T.Fatalf("%s is not valid: %s", s.label, got.Body)
	}
	whole := newStabilizer(body).answer(got)
	outcomes := []string{fmt.Sprintf("warnings=%d", whole.Warnings)}
	fields := whole.Body.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		outcomes = append(outcomes, name+"="+string(e2e.Must(json.Marshal(fields[name]))))
	}
	s.note(what, outcomes...)
	e2e.Check(s.T, json.Unmarshal(got.Body, &stored))
	return withValueAt(stored, e2e.JSONPath{"metadata", "managedFields"}, nil)
}

func (s *sampler) spoil(way string, parents []string, method, path string, obj any) {
	if len(parents) == 0 {
		return
	}
	dryRun := func(obj any) answer {
		body := string(e2e.Must(json.Marshal(obj)))
		a := newStabilizer(body).answer(e2e.Must(s.Try(method, path+"?dryRun=All", body)))
		a.Body = withValueAt(a.Body, e2e.JSONPath{"metadata", "managedFields"}, nil)
		return a
	}
	unspoiled := dryRun(obj)
	try := func(at e2e.JSONPath, replacements []spoiled) {
		if !slices.ContainsFunc(parents, func(parent string) bool { return isWithin(at.String(), parent) }) {
			return
		}
		var outcomes []string
		names := map[string][]string{}
		for _, replacement := range replacements {
			if changed := withValueAt(obj, at, replacement.value); s.fitsKind(changed) {
				expected := runtime.DeepCopyJSONValue(withValueAt(unspoiled.Body, at, replacement.value))
				outcome := describe(dryRun(changed), newStabilizer(string(e2e.Must(json.Marshal(changed)))).value(expected), at)
				names[outcome] = append(names[outcome], replacement.name)
				if len(names[outcome]) == 1 {
					outcomes = append(outcomes, outcome)
				}
			}
		}
		for i, outcome := range outcomes {
			outcomes[i] = strings.Join(names[outcome], ", ") + " => " + outcome
		}
		s.note(way+" "+at.String(), outcomes...)
	}
	e2e.WalkJSON(obj, nil, func(at e2e.JSONPath, value any) { try(at, wrongValues(value)) })
	for _, field := range slices.Sorted(maps.Keys(s.plan.Try)) {
		try(parsePath(field), spoiledAs(s.plan.Try[field]...))
	}
}

func parsePath(path string) (at e2e.JSONPath) {
	for _, step := range regexp.MustCompile(`[^.\[\]]+`).FindAllString(path, -1) {
		if index, err := strconv.Atoi(step); err == nil {
			at = append(at, index)
		} else {
			at = append(at, step)
		}
	}
	return at
}

// fitsKind leaves out what fails in decoding already, which is the same for every resource.
func (s *sampler) fitsKind(obj any) bool {
	unknown, err := kjson.UnmarshalStrict(e2e.Must(json.Marshal(obj)), e2e.Must(scheme.Scheme.New(s.kind)))
	return err == nil && len(unknown) == 0
}

// describe says in short why a write was refused, or how the object differs from the expected one.
func describe(got answer, expected any, at e2e.JSONPath) string {
	var words []string
	if got.Code > http.StatusCreated {
		var status metav1.Status
		_ = json.Unmarshal(e2e.Must(json.Marshal(got.Body)), &status) // a body that is not a Status has no causes
		words = append(words, strconv.Itoa(got.Code))
		if status.Details != nil {
			for _, cause := range status.Details.Causes {
				words = append(words, strings.TrimPrefix(string(cause.Type), "FieldValue")+"("+cause.Field+")")
			}
		}
	} else {
		words = append(words, "ok")
		if got.Warnings > 0 {
			words = append(words, fmt.Sprintf("warnings=%d", got.Warnings))
		}
		is, was := leaves(got.Body), leaves(expected)
		for path := range was {
			if is[path] == "" {
				words = append(words, "-"+path)
			}
		}
		for path, value := range is {
			if was[path] != value {
				words = append(words, fmt.Sprintf("+%s=%.80s", path, value))
			}
		}
	}
	slices.Sort(words[1:])
	return strings.ReplaceAll(strings.Join(words, " "), at.String(), "@")
}

// leaves returns the values in an object that are not empty, by path.
func leaves(obj any) map[string]string {
	found := map[string]string{}
	e2e.WalkJSON(obj, nil, func(at e2e.JSONPath, value any) {
		switch value.(type) {
		case string, float64, bool:
			if value != "" && value != 0.0 && value != false {
				found[at.String()] = string(e2e.Must(json.Marshal(value)))
			}
		}
	})
	delete(found, "metadata.resourceVersion")
	return found
}
