package api

import (
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
)

// create reads the body and the options, decodes the object, has the registry's pipeline store it, and replies with what was stored.
func (h *Handler) create(r *request) error {
	body, err := h.readBodyAndOptions(r)
	if err != nil {
		return err
	}
	result, err := h.write(r, func() (resources.Result, error) {
		obj, err := r.scope.Decode(body)
		if err != nil {
			return resources.Result{}, err
		}
		return h.Registry.Create(r.context(), &r.scope, obj)
	})
	if err != nil {
		return err
	}
	return r.replyResult(&result)
}

func (h *Handler) update(r *request) error {
	body, err := h.readBodyAndOptions(r)
	if err != nil {
		return err
	}
	result, err := h.write(r, func() (resources.Result, error) {
		obj, err := h.Registry.DecodeUpdate(r.context(), &r.scope, body)
		if err != nil {
			return resources.Result{}, err
		}
		return h.Registry.Update(r.context(), &r.scope, obj)
	})
	if err != nil {
		return err
	}
	return r.replyResult(&result)
}

func (h *Handler) patch(r *request) error {
	body, err := h.readBodyAndOptions(r)
	if err != nil {
		return err
	}
	result, err := h.write(r, func() (resources.Result, error) { return h.Registry.Patch(r.context(), &r.scope, body) })
	if err != nil {
		return err
	}
	return r.replyResult(&result)
}

// action serves a subresource, such as a binding or an eviction, that makes other writes and answers with a Status.
func (h *Handler) action(r *request) error {
	body, err := h.readBodyAndOptions(r)
	if err != nil {
		return err
	}
	status, err := h.Registry.RunAction(r.context(), &r.scope, body)
	if err != nil {
		return err
	}
	r.reply.Code = int(status.Code)
	return r.replyStatus(status)
}

// write runs a write with the authorization checks that depend on its objects.
// If a custom resource's definition changed meanwhile, it runs the write again under the new definition.
func (h *Handler) write(r *request, attempt func() (resources.Result, error)) (resources.Result, error) {
	r.scope.WriteAuthorizer = h.Access.WriteAuthorizer(r.caller.User, &r.attributes)
	for {
		result, err := attempt()
		if !apierrors.IsConflict(err) || !isRedefined(r.scope.Resource) {
			return result, err
		}
		if err := h.resolveResource(r); err != nil {
			return resources.Result{}, err
		}
	}
}

func isRedefined(resource *resources.Resource) bool {
	lifetime := resource.Lifetime()
	return lifetime != nil && lifetime.Err() != nil
}

func (r *request) replyResult(result *resources.Result) error {
	if result.Created {
		r.reply.Code = http.StatusCreated
	}
	return r.replyRecord(&result.Record)
}

// readBodyAndOptions reads the body of a write, and puts the options from its query in the request's scope.
func (h *Handler) readBodyAndOptions(r *request) (resources.Body, error) {
	body, err := h.readBody(r)
	if err != nil {
		return body, err
	}
	return body, r.parseWriteOptions(body.MediaType)
}

func (r *request) parseWriteOptions(mediaType string) error {
	options := metav1.PatchOptions{
		DryRun: r.query["dryRun"], FieldManager: r.query.Get("fieldManager"), FieldValidation: r.query.Get("fieldValidation"),
	}
	if !utf8.ValidString(options.FieldManager) {
		return apierrors.NewBadRequest("fieldManager is not UTF-8 text")
	}
	kind, patchType := "CreateOptions", types.MergePatchType // whose rules are those of a create or an update
	switch r.http.Method {
	case http.MethodPut:
		kind = "UpdateOptions"
	case http.MethodPatch:
		kind, patchType = "PatchOptions", types.PatchType(mediaType)
		r.scope.Force = isTrue(r.query, "force")
		if r.query.Has("force") {
			options.Force = &r.scope.Force
		}
	}
	r.scope.DryRun = len(options.DryRun) > 0
	r.scope.FieldValidation = options.FieldValidation
	r.scope.FieldManager = options.FieldManager
	if r.scope.FieldManager == "" {
		r.scope.FieldManager = managerFromAgent(r.http.UserAgent())
		r.scope.FieldManagerDefaulted = true
	}
	return invalidOptions(kind, metavalidation.ValidatePatchOptions(&options, patchType))
}

// managerFromAgent makes "kubectl" of "kubectl/v1.34.3 (linux/arm64)".
func managerFromAgent(agent string) string {
	product, _, _ := strings.Cut(agent, "/")
	product = strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return -1
	}, product)
	return strings.ToValidUTF8(product[:min(len(product), metavalidation.FieldManagerMaxLength)], "")
}
