package api

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
	"github.com/coracle/coracle/server/internal/controller"
)

var record = flag.String("record", "", "kubeconfig of a fresh kube-apiserver whose answers replace the recorded ones")

// TestAnswersMatchKubeAPIServer replays each testdata/reference/*.requests file. A line there is
//
//	[!CODE] METHOD[:HEADER] PATH [BODY]
//
// HEADER is a key of e2e.Headers. !CODE marks a deliberate difference and gives Coracle's status code.
// "set NAME TEXT" defines $NAME, and $VERSION, $UID, $CONTINUE and $TOKEN come from the last reply that had one.
// "as [USER [GROUP]]" has the following requests impersonate somebody.
// "await PATH TEXT" waits until a GET has TEXT in its reply, as when a definition has been established.
// $(TEXT*N) is TEXT repeated N times. scripts/record-answers writes the *.answers files.
func TestAnswersMatchKubeAPIServer(t *testing.T) {
	t.Parallel()
	eachRecording(t, "../testdata/reference/*.requests", func(t *testing.T, c *e2e.Cluster, file, answersFile string) {
		compareOrRecord(t, replay(c, file), answersFile)
	})
}

func compareOrRecord(t *testing.T, replayed []exchange, answersFile string) {
	t.Helper()
	if *record != "" {
		var lines []byte
		for _, e := range replayed {
			lines = append(append(lines, e2e.Must(json.Marshal(e.answer))...), '\n')
		}
		e2e.Check(t, os.WriteFile(answersFile, lines, 0o600))
		return
	}
	recorded := slices.Collect(strings.Lines(string(e2e.Must(os.ReadFile(answersFile)))))
	e2e.Equal(t, "number of recorded answers", len(recorded), len(replayed))
	for i, e := range replayed {
		var want answer
		e2e.Check(t, json.Unmarshal([]byte(recorded[i]), &want))
		e.compare(t, want)
	}
}

// eachRecording runs a subtest for each file of requests: on a server of its own, or when recording on kube-apiserver.
func eachRecording(t *testing.T, pattern string, run func(t *testing.T, c *e2e.Cluster, file, answersFile string)) {
	t.Helper()
	files := e2e.Must(filepath.Glob(pattern))
	if len(files) == 0 {
		t.Fatal("no files match " + pattern)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			answersFile := strings.TrimSuffix(file, filepath.Ext(file)) + ".answers"
			if *record != "" {
				run(t, e2e.Connect(t, e2e.Must(os.ReadFile(*record))), file, answersFile)
				return
			}
			t.Parallel()
			// The answers are those of a kube-apiserver without a controller manager.
			run(t, e2e.Start(t, server.Config{DisabledControllers: controller.Optional()}), file, answersFile)
		})
	}
}

type answer struct {
	Code     int `json:"code"`
	Warnings int `json:"warnings,omitempty"`
	Body     any `json:"body"`
}

// lines returns a "path = value" line for each leaf, so that a difference is short to read.
func (a answer) lines() []string {
	lines := []string{fmt.Sprint("code = ", a.Code), fmt.Sprint("warnings = ", a.Warnings)}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		fields, _ := value.(map[string]any)
		for name, inner := range fields {
			walk(path+"."+name, inner)
		}
		list, _ := value.([]any)
		for i, inner := range list {
			walk(fmt.Sprintf("%s[%d]", path, i), inner)
		}
		if len(fields)+len(list) == 0 {
			lines = append(lines, fmt.Sprintf("%s = %s", path, e2e.Must(json.Marshal(value))))
		}
	}
	walk("body", a.Body)
	slices.Sort(lines)
	return lines
}

func onlyIn(side string, these, those []string) (text string) {
	for _, line := range these {
		if !slices.Contains(those, line) {
			text += side + ": " + line + "\n"
		}
	}
	return text
}

type exchange struct {
	where         string
	differentCode int
	answer        answer
	raw           []byte
}

func (e *exchange) compare(t *testing.T, want answer) {
	t.Helper()
	wantLines, gotLines := want.lines(), e.answer.lines()
	difference := onlyIn("kube-apiserver", wantLines, gotLines) + onlyIn("coracle", gotLines, wantLines)
	switch {
	case e.differentCode == 0 && difference != "":
		t.Errorf("%s\n%s%.300s", e.where, difference, e.raw)
	case e.differentCode != 0 && (difference == "" || e.answer.Code != e.differentCode):
		t.Errorf("%s\nwant a %d that differs from kube-apiserver's %d, got %d %.300s", e.where,
			e.differentCode, want.Code, e.answer.Code, e.raw)
	}
}

func replay(c *e2e.Cluster, file string) (exchanges []exchange) {
	variables := map[string]string{}
	variable, repeat := regexp.MustCompile(`\$[A-Z]+`), regexp.MustCompile(`\$\(([^*]+)\*(\d+)\)`)
	expand := func(text string) string {
		text = variable.ReplaceAllStringFunc(text, func(name string) string { return variables[name[1:]] })
		return repeat.ReplaceAllStringFunc(text, func(match string) string {
			parts := repeat.FindStringSubmatch(match)
			return strings.Repeat(parts[1], e2e.Must(strconv.Atoi(parts[2])))
		})
	}
	var identity []string
	stable := newStabilizer(string(e2e.Must(os.ReadFile(file))))
	for number, line := range strings.Split(string(e2e.Must(os.ReadFile(file))), "\n") {
		e := exchange{where: fmt.Sprintf("%s:%d: %.300s", file, number+1, line)}
		if line == "" || line[0] == '#' {
			continue
		}
		if line[0] == '!' {
			e.differentCode, line = e2e.Must(strconv.Atoi(line[1:4])), line[5:]
		}
		words := append(strings.SplitN(expand(line), " ", 3), "")
		if words[0] == "set" {
			variables[words[1]] = words[2]
			continue
		}
		if words[0] == "await" {
			e2e.Eventually(c.T, e.where, func() bool { return bytes.Contains(e2e.Must(c.Try("GET", words[1], "")).Body, []byte(words[2])) })
			continue
		}
		if words[0] == "as" {
			words = append(words, "")
			identity = []string{"Impersonate-User:" + words[1], "Impersonate-Group:" + words[2]}
			continue
		}
		method, headerName, hasHeader := strings.Cut(words[0], ":")
		headers := slices.Clone(identity)
		if hasHeader {
			headers = append(headers, e2e.Headers()[headerName])
		}
		if headerName == "yaml" || headerName == "apply" {
			words[2] = strings.ReplaceAll(words[2], `\n`, "\n")
		}
		got := e2e.Must(c.Try(method, words[1], words[2], headers...))
		var seen struct {
			Metadata struct{ ResourceVersion, UID, Continue string }
			Status   struct{ Token string }
		}
		if json.Unmarshal(got.Body, &seen) == nil {
			for name, value := range map[string]string{
				"VERSION": seen.Metadata.ResourceVersion, "UID": seen.Metadata.UID, "CONTINUE": seen.Metadata.Continue,
				"TOKEN": seen.Status.Token,
			} {
				if value != "" {
					variables[name] = value
				}
			}
		}
		e.raw, e.answer = got.Body, stable.answer(got)
		exchanges = append(exchanges, e)
	}
	return exchanges
}
