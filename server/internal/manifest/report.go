package manifest

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// warning is one line of the log. Whatever comes from a file is among its values, never in its message.
type warning struct {
	message, file string
	line          int
	object, cause string
}

// report logs the problems that are new since the last report.
func (a *Applier) report() {
	present := map[warning]bool{}
	for _, w := range a.warnings() {
		if !a.reported[w] && !present[w] {
			a.log(w)
		}
		present[w] = true
	}
	a.reported = present
}

func (a *Applier) log(w warning) {
	values := []any{"file", a.pathOf(w.file)}
	if w.line != 0 {
		values = append(values, "line", w.line)
	}
	if w.object != "" {
		values = append(values, "object", fmt.Sprintf("%.400s", w.object))
	}
	a.Logger.Warn(w.message, append(values, "error", fmt.Sprintf("%.1000s", w.cause))...)
}

func (a *Applier) warnings() []warning {
	all := slices.Clone(a.shadowed)
	for _, name := range slices.Sorted(maps.Keys(a.dir.templates)) {
		all = append(all, warning{
			message: "a directory holds patches or templates; none of it is applied, and its objects are kept",
			file:    name, cause: a.dir.templates[name],
		})
	}
	for _, name := range slices.Sorted(maps.Keys(a.dir.files)) {
		if line := a.dir.files[name].renamedKeyLine; line != 0 {
			all = append(all, warning{
				message: "a key in a manifest is read as a number or a boolean, as kubectl reads it", file: name, line: line,
				cause: "1.10 becomes 1.1, and on becomes true; put the key in quotes to keep its spelling",
			})
		}
		if f := a.dir.files[name].fileError; f != nil {
			all = append(all, warning{message: "a manifest has a fault; its objects are kept", file: name, line: f.line, cause: f.text})
		}
	}
	for _, t := range a.ordered {
		if t.problem != "" && (!t.isTemporaryFailure || t.isPersistent()) {
			all = append(all, warning{"a manifest's object is not applied; it will be tried again", t.file, t.line, t.title(), t.problem})
		}
		if t.absentOwners != "" {
			cause := "there is no " + t.absentOwners
			all = append(all, warning{"a manifest's reference to an owner is left out", t.file, t.line, t.title(), cause})
		}
		if t.repairBackoff.cause != "" {
			const message = "another writer keeps undoing a manifest; it is put back ever less often"
			all = append(all, warning{message, t.file, t.line, t.title(), t.repairBackoff.cause})
		}
	}
	for _, o := range a.orphans {
		if o.isPersistent() && !o.isReported && a.desired[o.key] == nil {
			all = append(all, warning{
				message: "an object that no manifest names is kept", file: o.file, object: objectPath(o.key), cause: o.problem,
			})
		}
	}
	if a.orphanSearch.problem != "" {
		all = append(all, warning{
			message: "the search for objects to remove failed; it will be tried again", cause: a.orphanSearch.problem,
		})
	}
	return all
}

func (a *Applier) shadowWarning(loser, winner *document) warning {
	return warning{
		"two manifests name one object; the later is applied", loser.file, loser.line, loser.title(),
		fmt.Sprintf("it is also at line %d of %q", winner.line, a.pathOf(winner.file)),
	}
}

func (a *Applier) pathOf(file string) string { return filepath.Join(a.Dir, file) }

func (d *document) title() string {
	return fmt.Sprintf("%s %s %s", d.kind.GroupVersion(), d.kind.Kind, path.Join(d.namespace, d.name))
}

// isTemporary reports whether an apply failed for something that another file or a controller may be about to change.
func isTemporary(err error) bool {
	return errors.Is(err, errTerminating) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// explain returns the text of an error for the log. For a Secret it names only fields, since the server's message may quote values.
func (d *document) explain(err error) string {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	if !d.isSecret() || !isRefusal || isTemporary(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return errorText(err)
	}
	var causes []string
	if details := refusal.ErrStatus.Details; details != nil {
		for _, cause := range details.Causes {
			field, _, _ := strings.Cut(cause.Field, "[")
			causes = append(causes, fmt.Sprintf("%s: %s", field, cause.Type))
		}
	}
	if apierrors.IsBadRequest(err) {
		causes = []string{"a field is unknown, or a value is not text, or one under data is not base64"}
	}
	slices.Sort(causes)
	return fmt.Sprintf("the Secret is refused with status %d: %s", refusal.ErrStatus.Code, strings.Join(slices.Compact(causes), "; "))
}
