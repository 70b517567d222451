package coracletest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/coracle/coracle/server/coracletest"
)

func TestAStoppedServerLeavesNothingBehind(t *testing.T) {
	use := func() {
		config, stop, err := coracletest.Run(t.Context(), coracletest.Options{CRDs: []string{"testdata/crds"}})
		check(t, err)
		resource := schema.GroupVersionResource{Group: "garden.example", Version: "v1", Resource: "sensors"}
		sensors := dynamic.NewForConfigOrDie(config).Resource(resource)
		watch, err := sensors.Watch(t.Context(), metav1.ListOptions{AllowWatchBookmarks: true})
		check(t, err)
		check(t, stop())
		for isOpen := true; isOpen; {
			_, isOpen = <-watch.ResultChan()
		}
	}
	open := func() int {
		files, err := os.ReadDir("/dev/fd")
		check(t, err)
		return len(files) + runtime.NumGoroutine()
	}
	use() // libraries start some things once for the process
	before := open()
	for range 10 {
		use()
	}
	eventually(t, "its goroutines and descriptors have gone", func() bool { return open() <= before })
}

func TestAFaultInADefinitionNamesItsFile(t *testing.T) {
	text, err := os.ReadFile("testdata/crds/sensors.yaml")
	check(t, err)
	good := string(text)
	for content, want := range map[string]string{
		"\ufeff---\n" + strings.ReplaceAll(good, "\n", "\r\n") + "---\n": "<nil>",
		strings.Replace(good, "type: integer", "type: count", 1):         "crd.YML:1: ",
		strings.Replace(good, "scope: ", "scope: [", 1):                  "crd.YML:",
		good + "---\n" + strings.ReplaceAll(good, "sensors", "probes"):   "is taken by",
		"kind: Other\n": "holds no CustomResourceDefinition",
	} {
		dir := t.TempDir()
		check(t, os.WriteFile(filepath.Join(dir, "crd.YML"), []byte(content), 0o600))
		_, stop, err := coracletest.Run(t.Context(), coracletest.Options{CRDs: []string{dir}})
		if err == nil {
			check(t, stop())
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func BenchmarkStart(b *testing.B) {
	for name, crds := range map[string][]string{"bare": nil, "with a definition": {"testdata/crds"}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, stop, err := coracletest.Run(b.Context(), coracletest.Options{CRDs: crds})
				b.StopTimer()
				if err != nil || stop() != nil {
					b.Fatal(err)
				}
				b.StartTimer()
			}
		})
	}
}
