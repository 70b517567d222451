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
	"github.com/coracle/coracle/server/internal/reconcile"
	"github.com/coracle/coracle/sqlstore"
)

// target is an object that a document asks for.
type target struct {
	*document
	retryState
	key      sqlstore.Key        // empty if the kind is unknown
	resource *resources.Resource // nil if it is not served in the document's version
	applied  applied
	// isTemporaryFailure is set if the last try failed for something that may be about to change.
	isTemporaryFailure bool
	refusal            metav1.StatusReason // of the last try
	// absentOwners names the owner references that the last try left out.
	absentOwners string

	// checkedHead is the store's head at the last check for drift.
	checkedHead int64
	// hasDrifted is set from a check that finds drift until the next apply.
	hasDrifted    bool
	repairBackoff repairBackoff
}

// applied is an object as the last apply left it.
type applied struct {
	uid         types.UID
	revision    int64
	origin      origin
	directories []directoryID
	// from is where the file was. The provenance may name another source, whose disk is missing.
	from source
}

var (
	errUnknownKind = errors.New("this server does not serve the kind in that apiVersion")
	errTerminating = errors.New("the object is being deleted, and is made again once it is gone")
	errShadowed    = errors.New("the object comes from a later file, which is empty or has a fault")
)

// applyDue applies each object that is due, and reports whether there was one.
func (a *Applier) applyDue(ctx context.Context) (worked bool) {
	for _, t := range a.ordered {
		if !a.dir.isStable(t.file) {
			continue
		}
		if t.done && t.applied.from != a.sourceOf(t.file) {
			t.retryState = retryState{}
		}
		if t.isDue(a.round) && ctx.Err() == nil {
			err := a.apply(ctx, t)
			problem, refusal := t.explain(err), apierrors.ReasonForError(err)
			if refusal != "" && refusal == t.refusal {
				problem = t.problem // the message for several mistakes varies between tries, and each variant would be logged
			}
			t.isTemporaryFailure = isTemporary(err) || errors.Is(err, errUnknownKind) && a.definesKinds
			t.refusal = refusal
			t.record(a.round, problem)
			worked = true
		}
	}
	return worked
}

// client returns one that writes as the manifests' field manager.
func (a *Applier) client(resource *resources.Resource) resources.Client[resources.Object] {
	return resources.NewDynamicClient(a.Registry, resource).WithFieldManager(managerName)
}

func objectKey(key sqlstore.Key) resources.Key {
	return resources.Key{Namespace: key.Namespace, Name: key.Name}
}

// liveMetadata returns nil if there is no such object.
func (a *Applier) liveMetadata(ctx context.Context, resource *resources.Resource, key sqlstore.Key) (*metav1.ObjectMeta, error) {
	metadata, err := a.client(resource).GetMetadata(ctx, objectKey(key))
	return metadata, reconcile.IgnoreNotFound(err)
}

func (a *Applier) apply(ctx context.Context, t *target) error {
	if t.resource == nil {
		return errUnknownKind
	}
	live, err := a.liveMetadata(ctx, t.resource, t.key)
	isDamaged := t.mayOverwrite(err)
	if err != nil && !isDamaged {
		return err
	}
	p, err := a.provenanceFor(t, live)
	if err != nil {
		return err
	}
	result, err := a.patch(ctx, t, p)
	if err == nil && !isDamaged && result.Created != (live == nil) { // somebody made or deleted it since it was read
		p.origin = adopted
		if result.Created {
			p.origin = created
		}
		result, err = a.patch(ctx, t, p)
	}
	if err != nil {
		return err
	}
	metadata, err := resources.MetadataOf(&result.Record)
	if err != nil {
		return err
	}
	if isDamaged {
		a.log(warning{"a damaged object has been replaced from its manifest",
			t.file, t.line, t.title(), "what others had set in it is lost"})
	} else if t.hasDrifted && (live == nil || live.ResourceVersion != fmt.Sprint(result.Record.Revision)) {
		t.repairBackoff.recordRepair(a.round, describeDrift(live, metadata))
	}
	t.applied = applied{
		uid: metadata.UID, revision: result.Record.Revision, origin: p.origin, directories: p.directories, from: a.sourceOf(t.file),
	}
	t.hasDrifted = false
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

// provenanceFor returns what to record on an object. live is nil if the object does not exist.
func (a *Applier) provenanceFor(t *target, live *metav1.ObjectMeta) (provenance, error) {
	p := provenance{origin: created, file: t.file, source: a.sourceOf(t.file), directories: a.dir.parentIDs(t.file)}
	if live == nil {
		return p, nil
	}
	if live.DeletionTimestamp != nil {
		return p, errTerminating
	}
	old, isManaged := provenanceOf(t.key, live)
	switch {
	case live.UID == t.applied.uid: // a replace may have removed the label and the annotations
		p.origin = t.applied.origin
	case isManaged:
		p.origin = old.origin
	default:
		p.origin = adopted
	}
	if _, isUnreliable := a.dir.unreliablePath(old.file); isManaged && isUnreliable && old.file > t.file {
		return p, errShadowed
	}
	if isManaged && a.isUnderMissingDisk(p.source, old.source) {
		p.source = old.source // or deleting a stray copy of a file would remove objects that the disk still has
	}
	if isManaged && old.file == t.file && (old.source == p.source || old.source == source{}) {
		for depth, id := range p.directories {
			if was := old.directoryAt(depth); was != "" && !was.is(id) {
				p.directories[depth] = was
			}
		}
	}
	return p, nil
}

// patch sends the document as a forced server-side apply.
func (a *Applier) patch(ctx context.Context, t *target, p provenance) (resources.Result, error) {
	var obj unstructured.Unstructured
	if err := kjson.UnmarshalCaseSensitivePreserveInts(t.json, &obj.Object); err != nil {
		return resources.Result{}, err
	}
	obj.SetNamespace(t.key.Namespace)
	metadata := obj.Object["metadata"].(map[string]any) // it has a name
	// An object that was exported from a server has these.
	for _, name := range []string{
		"uid", "resourceVersion", "generation", "selfLink", "managedFields", "creationTimestamp",
		"deletionTimestamp", "deletionGracePeriodSeconds",
	} {
		delete(metadata, name)
	}
	if err := a.dropAbsentOwners(ctx, t, metadata); err != nil {
		return resources.Result{}, err
	}
	p.writeTo(t.key, metadata)
	if t.isSecret() {
		foldStringData(obj.Object)
	}
	body, err := encode(&obj)
	if err != nil {
		return resources.Result{}, err
	}
	return a.Registry.Patch(ctx, &resources.Request{
		Resource: t.resource, Namespace: t.key.Namespace, Name: t.key.Name,
		FieldManager: managerName, Force: true, FieldValidation: metav1.FieldValidationStrict,
	}, resources.Body{MediaType: string(types.ApplyYAMLPatchType), Data: body})
}

func (d *document) isSecret() bool { return d.kind == corev1.SchemeGroupVersion.WithKind("Secret") }

// foldStringData moves a Secret's stringData into data. The manifests then own the keys where they are stored,
// so a key that leaves the file leaves the Secret.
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
