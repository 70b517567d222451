package connect

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// PodLog defines pods/log, which reads a container's output from its node's kubelet.
func PodLog() *define.Connection {
	return &define.Connection{Name: "log", Kind: "Pod", Verbs: []string{"get"}, Locate: locateLog}
}

func locateLog(r define.Reader, namespace, name string, query url.Values) (*define.Target, error) {
	options, err := logOptions(name, query)
	if err != nil {
		return nil, err
	}
	pod, err := define.Get[*corev1.Pod](r, corev1.Resource("pods"), namespace, name)
	if err != nil {
		return nil, err
	}
	container, err := chooseContainer(pod, query.Get("container"))
	if err != nil || pod.Spec.NodeName == "" {
		return nil, err
	}
	target, err := locateNode(r, "", pod.Spec.NodeName, nil)
	if err != nil {
		return nil, err
	}
	target.URL.Path, target.URL.RawQuery = path.Join("/containerLogs", namespace, name, container), options.Encode()
	return target, nil
}

func chooseContainer(pod *corev1.Pod, asked string) (string, error) {
	var names []string
	for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
		names = append(names, container.Name)
	}
	switch {
	case asked == "" && len(pod.Spec.Containers) == 1:
		return names[0], nil
	case slices.Contains(names, asked):
		return asked, nil
	}
	return "", apierrors.NewBadRequest(fmt.Sprintf("the parameter container must name one of pod %s: %s",
		pod.Name, strings.Join(names, ", ")))
}

// logOptions returns the parameters that the kubelet is sent.
func logOptions(pod string, query url.Values) (url.Values, error) {
	options := url.Values{}
	for _, name := range []string{"follow", "previous", "timestamps"} {
		if value := query.Get(name); query.Has(name) && value != "0" && !strings.EqualFold(value, "false") {
			options.Set(name, "true")
		}
	}
	var errs check.Errors
	for _, count := range []struct {
		name  string
		least int64
	}{{"tailLines", 0}, {"limitBytes", 1}, {"sinceSeconds", 1}} {
		if !query.Has(count.name) {
			continue
		}
		number, err := strconv.ParseInt(query.Get(count.name), 10, 64)
		if err != nil {
			return nil, apierrors.NewBadRequest(count.name + " must be a whole number")
		}
		options.Set(count.name, strconv.FormatInt(number, 10))
		if number < count.least {
			errs.Invalid(field.NewPath(count.name), number, fmt.Sprint("must be at least ", count.least))
		}
	}
	if text := query.Get("sinceTime"); text != "" {
		since, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return nil, apierrors.NewBadRequest("sinceTime must be a time such as 2030-01-31T12:00:00Z")
		}
		options.Set("sinceTime", since.UTC().Format(time.RFC3339))
		if options.Has("sinceSeconds") {
			errs.Forbidden(field.NewPath(""), "give sinceTime or sinceSeconds, not both")
		}
	}
	if len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, pod, errs.List())
	}
	return options, nil
}
