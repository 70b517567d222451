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

// serveWrite serves create, update and patch.
func (h *Handler) serveWrite(c *call) error {
	body, err := h.readBody(c.exchange)
	if err != nil {
		return err
	}
	if err := c.parseWriteOptions(body.MediaType); err != nil {
		return err
	}
	if c.Resource.Acts(c.Subresource) {
		status, err := h.Registry.Act(c.context(), &c.Request, body)
		if err != nil {
			return err
		}
		c.reply.Code = int(status.Code)
		return c.replyStatus(status)
	}
	c.WriteAuthorizer = h.Access.WriteAuthorizer(c.caller.User, &c.right)
	result, err := h.write(c, body)
	for apierrors.IsConflict(err) && c.Resource.Lifetime() != nil && c.Resource.Lifetime().Err() != nil { // its definition changed under it
		if err = c.locate(h.Registry); err == nil {
			result, err = h.write(c, body)
		}
	}
	if err != nil {
		return err
	}
	if result.Created {
		c.reply.Code = http.StatusCreated
	}
	return c.replyRecord(&result.Record)
}

func (h *Handler) write(c *call, body resources.Body) (resources.Result, error) {
	if c.request.Method == http.MethodPatch {
		return h.Registry.Patch(c.context(), &c.Request, body)
	}
	if c.request.Method == http.MethodPut {
		obj, err := h.Registry.DecodeUpdate(c.context(), &c.Request, body)
		if err != nil {
			return resources.Result{}, err
		}
		return h.Registry.Update(c.context(), &c.Request, obj)
	}
	obj, err := c.Decode(body)
	if err != nil {
		return resources.Result{}, err
	}
	return h.Registry.Create(c.context(), &c.Request, obj)
}

func (c *call) parseWriteOptions(mediaType string) (err error) {
	options := metav1.PatchOptions{
		DryRun: c.query["dryRun"], FieldManager: c.query.Get("fieldManager"), FieldValidation: c.query.Get("fieldValidation"),
	}
	if !utf8.ValidString(options.FieldManager) {
		return apierrors.NewBadRequest("fieldManager is not UTF-8 text")
	}
	kind, patchType := "CreateOptions", types.MergePatchType // whose rules are those of a create or an update
	switch c.request.Method {
	case http.MethodPut:
		kind = "UpdateOptions"
	case http.MethodPatch:
		kind, patchType = "PatchOptions", types.PatchType(mediaType)
		if c.Force = isTrue(c.query, "force"); c.query.Has("force") {
			options.Force = &c.Force
		}
	}
	c.DryRun, c.FieldValidation = len(options.DryRun) > 0, options.FieldValidation
	if c.FieldManager = options.FieldManager; c.FieldManager == "" {
		c.FieldManager, c.IsManagerImplied = managerFromAgent(c.request.UserAgent()), true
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
