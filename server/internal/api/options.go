package api

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/sqlstore"
)

// isTrue reads a flag as Kubernetes does: whatever is present and not "0" or "false" is true.
func isTrue(query url.Values, name string) bool {
	value := query.Get(name)
	return query.Has(name) && value != "0" && !strings.EqualFold(value, "false")
}

func invalidOptions(kind string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: kind}, "", errs)
}

// parseVersion returns zero for no version.
func parseVersion(text string) (int64, error) {
	if text == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("resourceVersion %.64q is malformed; use one that this server gave out", text))
	}
	const maxRevision = 1 << 62 // above any that a store gives out
	return int64(min(revision, maxRevision)), nil
}

func parseIncludeObject(query url.Values) (metav1.IncludeObjectPolicy, error) {
	options := metav1.TableOptions{IncludeObject: metav1.IncludeObjectPolicy(query.Get("includeObject"))}
	if errs := metavalidation.ValidateTableOptions(&options); len(errs) > 0 {
		return "", apierrors.NewBadRequest(errs.ToAggregate().Error())
	}
	return options.IncludeObject, nil
}

// listOptions are the parameters of a list, a watch or a delete of a collection.
type listOptions struct {
	internalversion.ListOptions
	selection sqlstore.Selection
	revision  int64
}

// parseListOptions parses the query of a request whose verb is "list" or "watch".
func (r *request) parseListOptions(verb string) (*listOptions, error) {
	var given metav1.ListOptions
	if err := metav1.Convert_url_Values_To_v1_ListOptions(&r.query, &given, nil); err != nil {
		return nil, apierrors.NewBadRequest("limit and timeoutSeconds must be whole numbers: " + err.Error())
	}
	options := &listOptions{ListOptions: internalversion.ListOptions{
		Watch: verb == "watch", AllowWatchBookmarks: given.AllowWatchBookmarks, SendInitialEvents: given.SendInitialEvents,
		ResourceVersion: given.ResourceVersion, ResourceVersionMatch: given.ResourceVersionMatch,
		TimeoutSeconds: given.TimeoutSeconds, Limit: max(given.Limit, 0), Continue: given.Continue,
	}}
	var err error
	if options.selection, err = r.scope.Resource.Select(r.scope.Namespace, given.LabelSelector, given.FieldSelector); err != nil {
		return nil, err
	}
	if err := r.scope.Resource.AwaitIndex(r.context(), options.selection); err != nil {
		return nil, err
	}
	if r.scope.Name != "" {
		if given.FieldSelector != "" && options.selection.Name != r.scope.Name {
			return nil, apierrors.NewBadRequest("the fieldSelector of a watch on one name must select that metadata.name")
		}
		options.selection.Name = r.scope.Name
	}
	const withInitialEvents = true
	internalversion.SetListOptionsDefaults(&options.ListOptions, withInitialEvents)
	if err := invalidOptions("ListOptions", listvalidation.ValidateListOptions(&options.ListOptions, withInitialEvents)); err != nil {
		return nil, err
	}
	options.revision, err = parseVersion(options.ResourceVersion)
	return options, err
}
