package manifest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kjson "sigs.k8s.io/json"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/sqlstore"
)

// target is an object that a document asks for.
type target struct {
	*document
	attempt
	key      sqlstore.Key        // empty if the kind is unknown
	resource *resources.Resource // nil if it is not served in the document's version
	applied  applied
	// isWaiting is set if the last try failed for something that may be about to change.
	isWaiting bool
	refusal   metav1.StatusReason // of the last try
	// absentOwners names the owner references that the last try left out.
	absentOwners string

	// checkedHead is the store's head at the last look for drift, and hasDrifted is set from such a find until the next apply.
	checkedHead int64
	hasDrifted  bool
	fight       fight
}

// applied is an object as the last apply left it.
type applied struct {
	uid         types.UID
	revision    int64
	origin      origin
	directories []directoryID
	// from is where the file was. The mark may name another source, whose disk is missing.
	from source
}

var (
	errUnknownKind = errors.New("this server does not serve the kind in that apiVersion")
	errTerminating = errors.New("the object is being deleted, and is made again once it is gone")
	errOutranked   = errors.New("the object comes from a later file, which is empty or has a fault")
)

func (k *Keeper) applyDue(ctx context.Context) (worked bool) {
	for _, t := range k.ordered {
		if !k.dir.isSettled(t.file) {
			continue
		}
		if t.done && t.applied.from != k.sourceOf(t.file) {
			t.attempt = attempt{}
		}
		if t.isDue(k.round) && ctx.Err() == nil {
			err := k.apply(ctx, t)
			problem, refusal := t.explain(err), apierrors.ReasonForError(err)
			if refusal != "" && refusal == t.refusal {
				problem = t.problem // the words for several mistakes vary from try to try, and each would be logged
			}
			t.isWaiting, t.refusal = isWait(err) || errors.Is(err, errUnknownKind) && k.definesKinds, refusal
			t.end(k.round, problem)
			worked = true
		}
	}
	return worked
}

// metadataAt returns nil if there is no such object.
func (k *Keeper) metadataAt(ctx context.Context, key sqlstore.Key) (*metav1.ObjectMeta, error) {
	record, err := k.Store.Get(ctx, key)
	if errors.Is(err, sqlstore.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	metadata, err := resources.MetadataOf(&record)
	if err == nil {
		metadata.ResourceVersion = fmt.Sprint(record.Revision)
	}
	return metadata, err
}

func (k *Keeper) apply(ctx context.Context, t *target) error {
	if t.resource == nil {
		return errUnknownKind
	}
	live, err := k.metadataAt(ctx, t.key)
	isDamaged := t.mayOverwrite(err)
	if err != nil && !isDamaged {
		return err
	}
	m, err := k.markFor(t, live)
	if err != nil {
		return err
	}
	result, err := k.send(ctx, t, m)
	if err == nil && !isDamaged && result.Created != (live == nil) { // somebody made or deleted it since the look
		if m.origin = adopted; result.Created {
			m.origin = created
		}
		result, err = k.send(ctx, t, m)
	}
	if err != nil {
		return err
	}
	metadata, err := resources.MetadataOf(&result.Record)
	if err != nil {
		return err
	}
	if isDamaged {
		k.log(notice{"a damaged object has been replaced from its manifest", t.file, t.line, t.title(), "what others had set in it is lost"})
	} else if t.hasDrifted && (live == nil || live.ResourceVersion != fmt.Sprint(result.Record.Revision)) {
		t.fight.recordRepair(k.round, describeDrift(live, metadata))
	}
	t.applied, t.hasDrifted = applied{metadata.UID, result.Record.Revision, m.origin, m.directories, k.sourceOf(t.file)}, false
	return nil
}

// mayOverwrite reports whether a read failed for damage to an object that the manifests made.
// The document of one that they adopted may be only a small part of it.
func (t *target) mayOverwrite(err error) bool {
	damaged, isDamaged := errors.AsType[*sqlstore.DamagedError](err)
	if !isDamaged {
		return false
	}
	wasCreatedHere := damaged.Record.Revision == t.applied.revision && t.applied.origin == created
	return wasCreatedHere || origin(damaged.Record.Labels.Get(originLabel)) == created
}

func (k *Keeper) markFor(t *target, live *metav1.ObjectMeta) (mark, error) {
	m := mark{origin: created, file: t.file, source: k.sourceOf(t.file), directories: k.dir.idsAbove(t.file)}
	if live == nil {
		return m, nil
	}
	if live.DeletionTimestamp != nil {
		return m, errTerminating
	}
	old, isMarked := markOf(t.key, live)
	switch {
	case live.UID == t.applied.uid: // a replace may have wiped the mark
		m.origin = t.applied.origin
	case isMarked:
		m.origin = old.origin
	default:
		m.origin = adopted
	}
	if _, isDoubtful := k.dir.doubtful(old.file); isMarked && isDoubtful && old.file > t.file {
		return m, errOutranked
	}
	if isMarked && k.standsInFor(m.source, old.source) {
		m.source = old.source // or deleting a stray copy of a file would remove objects that the disk still has
	}
	if isMarked && old.file == t.file && (old.source == m.source || old.source == source{}) {
		for depth, id := range m.directories {
			if was := old.directoryAt(depth); was != "" && !was.is(id) {
				m.directories[depth] = was
			}
		}
	}
	return m, nil
}

func (k *Keeper) send(ctx context.Context, t *target, m mark) (resources.Result, error) {
	var obj unstructured.Unstructured
	if err := kjson.UnmarshalCaseSensitivePreserveInts(t.json, &obj.Object); err != nil {
		return resources.Result{}, err
	}
	obj.SetNamespace(t.key.Namespace)
	metadata := obj.Object["metadata"].(map[string]any) // it has a name
	// An object that was exported from a server has these.
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, name)
	}
	if err := k.dropAbsentOwners(ctx, t, metadata); err != nil {
		return resources.Result{}, err
	}
	m.putOn(t.key, metadata)
	if t.isSecret() {
		foldStringData(obj.Object)
	}
	body, err := encode(&obj)
	if err != nil {
		return resources.Result{}, err
	}
	return k.Registry.Patch(ctx, &resources.Request{
		Resource: t.resource, Namespace: t.key.Namespace, Name: t.key.Name,
		FieldManager: managerName, Force: true, FieldValidation: metav1.FieldValidationStrict,
	}, resources.Body{MediaType: string(types.ApplyYAMLPatchType), Data: body})
}

func (d *document) isSecret() bool { return d.kind == corev1.SchemeGroupVersion.WithKind("Secret") }

// foldStringData makes the manifests own the keys where they are stored, or one that left the file would stay.
func foldStringData(secret map[string]any) {
	plain, _ := secret["stringData"].(map[string]any)
	if secret["data"] == nil && len(plain) > 0 {
		secret["data"] = map[string]any{}
	}
	data, _ := secret["data"].(map[string]any)
	for key, value := range plain {
		if text, ok := value.(string); ok && data != nil {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if plain != nil && len(plain) == 0 {
		delete(secret, "stringData")
	}
}
