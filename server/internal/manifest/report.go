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

// notice is one line of the log. Whatever comes from a file is among its values, never in its message.
type notice struct {
	message, file string
	line          int
	object, cause string
}

// report logs the problems that are new since the last report.
func (k *Keeper) report() {
	present := map[notice]bool{}
	for _, n := range k.notices() {
		if !k.reported[n] && !present[n] {
			k.log(n)
		}
		present[n] = true
	}
	k.reported = present
}

func (k *Keeper) log(n notice) {
	values := []any{"file", k.pathOf(n.file)}
	if n.line != 0 {
		values = append(values, "line", n.line)
	}
	if n.object != "" {
		values = append(values, "object", fmt.Sprintf("%.400s", n.object))
	}
	k.Logger.Warn(n.message, append(values, "error", fmt.Sprintf("%.1000s", n.cause))...)
}

func (k *Keeper) notices() []notice {
	all := slices.Clone(k.shadowed)
	for _, name := range slices.Sorted(maps.Keys(k.dir.templates)) {
		all = append(all, notice{
			message: "a directory holds patches or templates; none of it is applied, and its objects are kept",
			file:    name, cause: k.dir.templates[name],
		})
	}
	for _, name := range slices.Sorted(maps.Keys(k.dir.files)) {
		if line := k.dir.files[name].renamedKeyLine; line != 0 {
			all = append(all, notice{
				message: "a key in a manifest is read as a number or a boolean, as kubectl reads it", file: name, line: line,
				cause: "1.10 becomes 1.1, and on becomes true; put the key in quotes to keep its spelling",
			})
		}
		if f := k.dir.files[name].flaw; f != nil {
			all = append(all, notice{message: "a manifest has a fault; its objects are kept", file: name, line: f.line, cause: f.text})
		}
	}
	for _, t := range k.ordered {
		if t.problem != "" && (!t.isWaiting || t.hasLasted()) {
			all = append(all, notice{"a manifest's object is not applied; it will be tried again", t.file, t.line, t.title(), t.problem})
		}
		if t.absentOwners != "" {
			cause := "there is no " + t.absentOwners
			all = append(all, notice{"a manifest's reference to an owner is left out", t.file, t.line, t.title(), cause})
		}
		if t.fight.cause != "" {
			const message = "another writer keeps undoing a manifest; it is put back ever less often"
			all = append(all, notice{message, t.file, t.line, t.title(), t.fight.cause})
		}
	}
	for _, o := range k.orphans {
		if o.hasLasted() && !o.isExplained && k.wanted[o.key] == nil {
			all = append(all, notice{message: "an object that no manifest names is kept", file: o.file, object: identify(o.key), cause: o.problem})
		}
	}
	if k.search.problem != "" {
		all = append(all, notice{message: "the search for objects to remove failed; it will be tried again", cause: k.search.problem})
	}
	return all
}

func (k *Keeper) shadowNotice(loser, winner *document) notice {
	return notice{
		"two manifests name one object; the later is applied", loser.file, loser.line, loser.title(),
		fmt.Sprintf("it is also at line %d of %q", winner.line, k.pathOf(winner.file)),
	}
}

func (k *Keeper) pathOf(file string) string { return filepath.Join(k.Dir, file) }

func (d *document) title() string {
	return fmt.Sprintf("%s %s %s", d.kind.GroupVersion(), d.kind.Kind, path.Join(d.namespace, d.name))
}

func isWait(err error) bool {
	return errors.Is(err, errTerminating) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// explain words a refusal. For a Secret it names only fields, since the server's own words may quote values.
func (d *document) explain(err error) string {
	refusal, isRefusal := errors.AsType[*apierrors.StatusError](err)
	if !d.isSecret() || !isRefusal || isWait(err) || apierrors.IsRequestEntityTooLargeError(err) {
		return textOf(err)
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
