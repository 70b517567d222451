package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/coracle/coracle"

func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// folderOf returns a package's top-level folder, or "" if it is main or not of this module.
func folderOf(path string) string {
	inside, ok := strings.CutPrefix(path, module+"/")
	if !ok {
		return ""
	}
	folder, _, _ := strings.Cut(inside, "/")
	return folder
}

func TestImportsRunOneWay(t *testing.T) {
	layers := []string{"server", "resources", "watchhub", "sqlstore", "migrations"}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		from := folderOf(paths[0])
		// The harness of the black-box tests is test code, which may import anything.
		if from == "" || from == "scripts" || paths[0] == module+"/server/e2e" {
			continue
		}
		if from != "client" && !slices.Contains(layers, from) {
			t.Errorf("%s is outside the layout", paths[0])
		}
		for _, imported := range paths[1:] {
			to := folderOf(imported)
			if to != "" && to != from && (from == "client" || slices.Index(layers, to) < slices.Index(layers, from)) {
				t.Errorf("%s imports %s", paths[0], imported)
			}
		}
	}
}

// Each of these would add tens of megabytes to the binary and to its memory.
func TestTheBinaryLinksNoFramework(t *testing.T) {
	linked := goList(t, "-deps", ".")
	for _, heavy := range []string{"k8s.io/apiserver/pkg/server", "k8s.io/client-go/kubernetes", "k8s.io/client-go/applyconfigurations"} {
		if slices.Contains(linked, heavy) {
			t.Errorf("the binary links %s", heavy)
		}
	}
}
