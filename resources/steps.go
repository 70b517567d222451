package resources

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/resources/internal/core"
	"github.com/coracle/coracle/resources/internal/define"
	"github.com/coracle/coracle/resources/internal/document"
	"github.com/coracle/coracle/sqlstore"
)

// The steps in this file are shared by creates and updates.

// adopt makes a client's object agree with the request that carries it, and defaults it.
func (req *Request) adopt(obj Object) error {
	if err := req.checkNames(obj); err != nil {
		return err
	}
	form := req.editedForm()
	form.withKind(obj).SetNamespace(req.Namespace)
	req.dropRepeatedOwners(obj)
	form.setDefaults(obj)
	_, err := form.coerce(obj)
	return err
}

// editedForm is the request's form, unless that is an action's, which edits the resource itself.
func (req *Request) editedForm() *Representation {
	if req.facet().action != nil {
		return req.Resource.Representation
	}
	return req.Representation()
}

func (req *Request) checkNames(obj Object) error {
	if req.Name != "" && obj.GetName() != req.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("the object is named %.253q, but the URL names %q", obj.GetName(), req.Name))
	}
	return req.checkNamespace(obj)
}

func (req *Request) checkNamespace(obj Object) error {
	if namespace := obj.GetNamespace(); req.Resource.Namespaced && namespace != "" && namespace != req.Namespace {
		return apierrors.NewBadRequest(fmt.Sprintf("the object is in namespace %.253q, but the URL names %q", namespace, req.Namespace))
	}
	return nil
}

func (req *Request) dropRepeatedOwners(obj Object) {
	owners := obj.GetOwnerReferences()
	if len(owners) < 2 {
		return
	}
	seen := map[string]bool{}
	obj.SetOwnerReferences(slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool {
		identity := fmt.Sprintf("%q %v %v", []string{string(owner.UID), owner.APIVersion, owner.Kind, owner.Name},
			ptr.Deref(owner.Controller, false), ptr.Deref(owner.BlockOwnerDeletion, false))
		repeated := seen[identity]
		if seen[identity] = true; repeated {
			req.warn(fmt.Sprintf("metadata.ownerReferences: dropped a repeat of the entry with uid %q", owner.UID))
		}
		return repeated
	}))
}

// track records the fields in which obj differs from old as the request's field manager's.
func (req *Request) track(old, obj Object) error {
	if req.untracked {
		return nil
	}
	manager, err := req.facet().fieldManager()
	if err != nil {
		return err
	}
	if _, err := manager.Update(old, obj, req.FieldManager); err != nil {
		// Only a list entry without its key gets here, which is for validation to judge.
		obj.SetManagedFields(old.GetManagedFields())
	}
	return nil
}

// validate adds what holds for every version of an object to errs. If there are none, it asks the warden, warns and vets.
func (r *Registry) validate(ctx context.Context, req *Request, obj, old Object, errs field.ErrorList) error {
	d := req.Resource.definition
	errs = slices.Concat(errs, validateMetadata(d, obj), d.Validate(obj), req.Resource.validate(obj, old))
	more, err := req.checkSchema(ctx, obj, old, errs)
	if err != nil {
		return err
	}
	if errs = append(errs, more...); len(errs) > 0 {
		for _, err := range errs {
			err.Field = cmp.Or(req.Resource.causes[err.Field], err.Field)
		}
		return req.admission.discreetly(invalid(req.Resource.stored.groupVersionKind().GroupKind(), obj.GetName(), errs))
	}
	if req.WriteAuthorizer != nil {
		if err := req.WriteAuthorizer.MayWrite(ctx, obj, old); err != nil {
			return err
		}
	}
	if req.Subresource == "" {
		req.warn(d.Warn(obj, old)...)
	} else {
		req.warn(req.facet().update.Warn(obj, old)...)
	}
	if err := r.admit(ctx, req, d.Vet, obj, old); err != nil {
		return err
	}
	return req.admission.validate(ctx, obj, old)
}

func validateMetadata(d *define.Erased, obj Object) field.ErrorList {
	errs := apivalidation.ValidateObjectMetaAccessor(obj, d.Namespaced, d.ValidName, field.NewPath("metadata"))
	for _, err := range errs {
		// The library is newer than the kube-apiserver that Coracle answers like, which gives no index here.
		if rest, ok := strings.CutPrefix(err.Field, "metadata.ownerReferences["); ok {
			index, inner, _ := strings.Cut(rest, "]")
			*err = *field.Invalid(field.NewPath("metadata", "ownerReferences"+inner), err.BadValue, err.Detail+" (entry "+index+")")
		}
	}
	if !d.PlainFinalizers {
		errs = append(errs, core.CheckFinalizerDomains(obj.GetFinalizers())...)
	}
	if strings.ContainsRune(obj.GetName(), 0) || !utf8.ValidString(obj.GetName()) {
		errs = append(errs, field.Invalid(field.NewPath("metadata", "name"), obj.GetName(), "must be UTF-8 text without a NUL character"))
	}
	return errs
}

// commit stores a record, unless the request is a dry run, and sets its new revision.
func (r *Registry) commit(ctx context.Context, req *Request, write sqlstore.Write) (sqlstore.Record, error) {
	record := write.Record
	var err error
	if req.Resource.mounted != nil && write.Operation != sqlstore.Delete {
		record.Revision, err = r.commitCustom(ctx, req, write)
	} else if !req.DryRun {
		record.Revision, err = r.store.Commit(ctx, write)
	}
	return record, err
}

// encodeWithinLimits refuses an object that could not be read back, sent back, or changed at a fair cost.
// One that the marks of deletion have taken past the size limit may still shrink.
func (req *Request) encodeWithinLimits(obj Object, oldSize int) (sqlstore.Record, error) {
	record, err := req.Resource.encode(obj)
	if _, ok := errors.AsType[*json.MarshalerError](err); ok { // protobuf can hold what JSON cannot
		return record, document.Malformed(err)
	} else if err != nil {
		return record, err
	}
	if mayHaveOddYear(record.Body) {
		if req.Resource.custom != nil { // its only typed times are in its metadata
			_, err = MetadataOf(&record)
		} else {
			_, err = req.Resource.stored.Decode(&record)
		}
		if err != nil {
			return record, apierrors.NewBadRequest("a time is outside the years 0000 to 9999")
		}
	}
	if len(record.Body) <= oldSize && oldSize > MaxBodyBytes {
		return record, nil
	}
	return record, document.CheckShape(record.Body)
}

// mayHaveOddYear looks for text that ends like a time but has no year of four digits. Such a time is written, but never parsed.
func mayHaveOddYear(body []byte) bool {
	for piece := range bytes.SplitSeq(body, []byte(`Z"`)) {
		text := piece[bytes.LastIndexByte(piece, '"')+1:]
		if len(text) >= len("2006-01-02T15:04:05") && text[4] != '-' && bytes.Count(text, []byte(":")) == 2 {
			return true
		}
	}
	return false
}
