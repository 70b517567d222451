package join

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources"
	"github.com/coracle/coracle/server/internal/fleet"
)

// joinRequest is the body of a join, and the join token that it came with.
type joinRequest struct {
	Name string `json:"name"`
	// SHA256 is that of a token which the agent has made and saved.
	SHA256    string            `json:"sha256"`
	Labels    map[string]string `json:"labels"`
	Advertise []string          `json:"advertise"`

	invitation invitation
}

func parseJoin(body []byte, allowed *resources.TokenJoin) (*joinRequest, error) {
	var j joinRequest
	if len(body) > fleet.MaxMessageBytes {
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a join may have at most %d bytes", fleet.MaxMessageBytes))
	}
	if err := json.Unmarshal(body, &j); err != nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the join cannot be read: %.200s", err))
	}
	var errs field.ErrorList
	for _, problem := range validation.IsDNS1123Subdomain(j.Name) {
		errs = append(errs, field.Invalid(field.NewPath("name"), fmt.Sprintf("%.253s", j.Name), problem))
	}
	if hash, err := hex.DecodeString(j.SHA256); err != nil || len(hash) != sha256.Size || j.SHA256 != strings.ToLower(j.SHA256) {
		errs = append(errs, field.Invalid(field.NewPath("sha256"), field.OmitValueType{}, "must be 64 lower-case hex digits"))
	}
	if path := field.NewPath("labels"); len(j.Labels) > fleet.MaxListEntries {
		errs = append(errs, field.TooMany(path, len(j.Labels), fleet.MaxListEntries))
	} else {
		errs = append(errs, metavalidation.ValidateLabels(j.Labels, path)...)
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Node"}, fmt.Sprintf("%.253s", j.Name), errs)
	}
	for _, key := range slices.Sorted(maps.Keys(j.Labels)) {
		if !resources.NodeMaySetLabel(key) {
			return nil, fleet.Forbidden("a node may not set the label %q", key)
		}
	}
	if host, isGiven := j.Labels[corev1.LabelHostname]; isGiven && host != resources.HostnameLabel(j.Name) {
		return nil, fleet.Forbidden("a board may set the label %s only to its own name", corev1.LabelHostname)
	}
	for _, name := range j.Advertise {
		if !slices.Contains(allowed.Advertise, name) {
			return nil, fleet.Forbidden("the join token does not allow advertising %.63q; it allows %q", name, allowed.Advertise)
		}
	}
	return &j, nil
}

// id identifies the join in a label of its Node.
func (j *joinRequest) id() string {
	hash := sha256.Sum256([]byte(j.SHA256))
	return hex.EncodeToString(hash[:20])
}

func (j *joinRequest) errNameTaken(why string) error {
	return apierrors.NewConflict(corev1.Resource("nodes"), j.Name, errors.New("the name is taken: "+why))
}
