package apps

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	appsv1beta1 "k8s.io/api/apps/v1beta1"
	extensionsv1beta1 "k8s.io/api/extensions/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

const (
	revisionAnnotation    = "deployment.kubernetes.io/revision"
	changeCauseAnnotation = "kubernetes.io/change-cause"
)

// Rollback defines deployments/rollback, which restores the template of an earlier revision from its ReplicaSet.
func Rollback() *define.Action {
	return &define.Action{
		Name: "rollback", Kind: "DeploymentRollback",
		Versions: []schema.GroupVersion{appsv1beta1.SchemeGroupVersion, extensionsv1beta1.SchemeGroupVersion},
		New: func(version schema.GroupVersion) runtime.Object {
			if version == extensionsv1beta1.SchemeGroupVersion {
				return new(extensionsv1beta1.DeploymentRollback)
			}
			return new(appsv1beta1.DeploymentRollback)
		},
		Run: rollBack,
	}
}

func rollBack(c define.Client, namespace, name string, body runtime.Object) (*metav1.Status, error) {
	request, isNewer := body.(*appsv1beta1.DeploymentRollback)
	if !isNewer {
		old := body.(*extensionsv1beta1.DeploymentRollback)
		request = &appsv1beta1.DeploymentRollback{
			Name: old.Name, UpdatedAnnotations: old.UpdatedAnnotations, RollbackTo: appsv1beta1.RollbackConfig(old.RollbackTo),
		}
	}
	if request.Name != "" && request.Name != name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the rollback is for %.253q, but the URL names %q", request.Name, name))
	}
	var errs check.Errors
	errs.Annotations(field.NewPath("updatedAnnotations"), request.UpdatedAnnotations)
	check.NotNegative(&errs, field.NewPath("rollbackTo", "revision"), &request.RollbackTo.Revision)
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: appsv1.GroupName, Kind: "DeploymentRollback"}, name, errs.List())
	}

	done := &metav1.Status{Status: metav1.StatusSuccess, Code: http.StatusOK}
	err := define.Edit(c, appsv1.Resource("deployments"), namespace, name, "", func(d *appsv1.Deployment) error {
		if d.Spec.Paused {
			return apierrors.NewConflict(appsv1.Resource("deployments"), name, errors.New("it is paused; resume it first"))
		}
		set, err := findRevision(c, d, request.RollbackTo.Revision)
		if err != nil {
			return err
		}
		if equality.Semantic.DeepEqual(set.Spec.Template, d.Spec.Template) {
			done.Message = "the template is that of revision " + set.Annotations[revisionAnnotation] + " already"
			return nil
		}
		done.Message = "rolled back to revision " + set.Annotations[revisionAnnotation]
		d.Spec.Template = set.Spec.Template
		delete(d.Annotations, changeCauseAnnotation)
		if set.Annotations[changeCauseAnnotation] != "" {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, changeCauseAnnotation, set.Annotations[changeCauseAnnotation])
		}
		for key, value := range request.UpdatedAnnotations {
			metav1.SetMetaDataAnnotation(&d.ObjectMeta, key, value)
		}
		return nil
	})
	return done, err
}

// findRevision returns a ReplicaSet with its template as the deployment had it. Revision 0 is the newest
// whose template is not the present one, which is right even if the controller has yet to see that.
func findRevision(c define.Reader, d *appsv1.Deployment, wanted int64) (found *appsv1.ReplicaSet, err error) {
	var newest int64
	selector := metav1.FormatLabelSelector(d.Spec.Selector)
	err = define.Each(c, appsv1.Resource("replicasets"), d.Namespace, selector, func(set *appsv1.ReplicaSet) error {
		revision, _ := strconv.ParseInt(set.Annotations[revisionAnnotation], 10, 64) // without one it is no revision
		if revision <= newest || !metav1.IsControlledBy(set, d) {
			return nil
		}
		delete(set.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
		if revision == wanted || wanted == 0 && !equality.Semantic.DeepEqual(set.Spec.Template, d.Spec.Template) {
			found, newest = set, revision
		}
		return nil
	})
	if err != nil || found != nil {
		return found, err
	}
	missing := apierrors.NewNotFound(appsv1.Resource("deployments/rollback"), d.Name)
	missing.ErrStatus.Message = fmt.Sprintf("deployment %q has no ReplicaSet of revision %d", d.Name, wanted)
	if wanted == 0 {
		missing.ErrStatus.Message = fmt.Sprintf("deployment %q has no ReplicaSet of an earlier revision", d.Name)
	}
	return nil, missing
}
