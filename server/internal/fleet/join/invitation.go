package join

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/access/authn"
	"github.com/coracle/coracle/server/internal/fleet"
)

// causeNameReferredTo, in a 409, tells an agent that there is no Node to delete.
const causeNameReferredTo metav1.CauseType = "NameReferredTo"

// invitation is the join token that lets a board in.
type invitation struct {
	token string
	// nodes has the only names that it is for, or is empty. By listing a name, an administrator hands over what refers to it.
	nodes []string
	// renewalHint tells how this board gets an invitation that lists its name.
	renewalHint string
}

func (j *joinRequest) checkNameIsAllowed() error {
	if len(j.invitation.nodes) > 0 && !slices.Contains(j.invitation.nodes, j.Name) {
		return fleet.Forbidden(
			"the join token is for other names than %s; start the agent with the --name that it was made for", j.Name)
	}
	return nil
}

// checkUnusedName checks that the board may take a name that no Node has.
func (s *Service) checkUnusedName(ctx context.Context, j *joinRequest) error {
	if len(j.invitation.nodes) > 0 {
		token, err := s.tokens.Get(ctx, resources.Key{Name: j.invitation.token})
		if err == nil && token.Status.JoinedNodes[j.Name] != "" {
			return j.errNameUsed()
		}
		return notFoundAsRevoked(err)
	}
	found, err := s.findReferences(ctx, j.Name)
	if err != nil || len(found.resources) == 0 {
		return err
	}
	// The objects' names are for the administrator, and not for whoever has a join token.
	examples := strings.Join(found.examples, ", ")
	if s.isNewWarning("name "+j.Name, examples) {
		s.runtime.Logger.Warn("a board was refused a name that objects refer to", "node", j.Name, "objects", examples)
	}
	refusal := apierrors.NewConflict(corev1.Resource("nodes"), j.Name, nil)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: causeNameReferredTo}}
	refusal.ErrStatus.Message = fmt.Sprintf(
		"there are %s that refer to the name %s, which the server's log lists; to hand them to this board, %s",
		strings.Join(found.resources, " and "), j.Name, j.invitation.renewalHint)
	return refusal
}

// markNameUsed binds a listed name to its Node before the board gets an identity, so the token cannot take the name a second time.
// Otherwise the copy on a stolen board would undo the deletion of its Node.
func (s *Service) markNameUsed(ctx context.Context, j *joinRequest, node types.UID) error {
	if len(j.invitation.nodes) == 0 {
		return nil
	}
	err := s.tokens.Status().Edit(ctx, resources.Key{Name: j.invitation.token}, func(token *resources.Token) error {
		status := &token.Status
		if earlier := status.JoinedNodes[j.Name]; earlier != "" && earlier != node {
			return j.errNameUsed()
		}
		if status.JoinedNodes == nil {
			status.JoinedNodes = map[string]types.UID{}
		}
		status.JoinedNodes[j.Name] = node
		return nil
	})
	return notFoundAsRevoked(err)
}

func (j *joinRequest) errNameUsed() error {
	return fleet.Forbidden("the token has been used for %s already; to let this board in, %s", j.Name, j.invitation.renewalHint)
}

// notFoundAsRevoked takes the error from reading or writing the join token.
func notFoundAsRevoked(err error) error {
	if apierrors.IsNotFound(err) {
		return authn.ErrInvalidCredential
	}
	return err
}
