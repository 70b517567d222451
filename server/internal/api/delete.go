package api

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/utils/ptr"

	"github.com/coracle/coracle/server/internal/wire"
	"github.com/coracle/coracle/sqlstore"
)

// readDeleteOptions takes the options from the body, or if there is none from the query.
func (h *Handler) readDeleteOptions(r *request) (*metav1.DeleteOptions, error) {
	body, err := h.readBody(r)
	if err != nil {
		return nil, err
	}
	options := new(metav1.DeleteOptions)
	if len(body.Data) > 0 {
		if err := body.Decode(options); err != nil {
			return nil, err
		}
		if options.Kind != "" && options.Kind != "DeleteOptions" {
			return nil, apierrors.NewBadRequest("the body of a delete must be DeleteOptions")
		}
		// Whoever asked for a dry run, in either place, must not lose data.
		options.DryRun = append(options.DryRun, r.query["dryRun"]...)
	} else if err := metav1.Convert_url_Values_To_v1_DeleteOptions(&r.query, options, nil); err != nil {
		return nil, apierrors.NewBadRequest("gracePeriodSeconds must be a whole number: " + err.Error())
	}
	options.IgnoreStoreReadErrorWithClusterBreakingPotential = nil
	r.scope.DryRun = len(options.DryRun) > 0
	return options, invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(options))
}

func (h *Handler) delete(r *request) error {
	options, err := h.readDeleteOptions(r)
	if err != nil {
		return err
	}
	result, err := h.Registry.Delete(r.context(), &r.scope, options)
	switch {
	case err != nil:
		return err
	case result.Status != nil:
		return r.replyStatus(result.Status)
	case !result.Deleted && !ptr.Deref(options.OrphanDependents, true): //nolint:staticcheck // old clients still send it
		r.reply.Code = http.StatusAccepted
	}
	return r.replyRecord(&result.Record)
}

// deleteCollection deletes a page at a time, and answers with the objects as they were listed.
func (h *Handler) deleteCollection(r *request) error {
	listOptions, err := r.parseListOptions("list")
	if err != nil {
		return err
	}
	pager, err := h.newPager(r, listOptions)
	if err != nil {
		return err
	}
	options, err := h.readDeleteOptions(r)
	if err != nil {
		return err
	}
	// The deletes themselves could compact a fixed snapshot away.
	pager.followHead = pager.start.Revision == 0
	list := pager.list(r.context())
	list.Pages = func(visit func(*sqlstore.Page) error) (metav1.ListMeta, error) {
		return pager.pages(r.context(), func(page *sqlstore.Page) error {
			err := h.Registry.DeleteVersions(r.context(), &r.scope, options, page.Records, pager.selection.Matches)
			if err != nil {
				return err
			}
			return visit(page)
		})
	}
	if r.format.Encoding != wire.Protobuf {
		return r.encoder().WriteList(r.reply, list)
	}
	// A protobuf list takes two passes, and after the first there is nothing left to list.
	if _, err := list.Pages(func(*sqlstore.Page) error { return nil }); err != nil {
		return err
	}
	return r.replyStatus(&metav1.Status{Status: metav1.StatusSuccess})
}
