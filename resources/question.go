package resources

import (
	"context"

	"github.com/coracle/coracle/resources/internal/define"
)

// A question is a kind that is posted, filled in by the server and sent back, and never stored.

func questionFacet(question *define.Erased) *facet {
	return &facet{verbs: []string{"create"}, form: newForm(question), question: question}
}

// Answers reports whether a subresource, or with "" the resource itself, takes questions. See Registry.ReadQuestion.
func (r *Resource) Answers(subresource string) bool {
	f := r.facets[subresource]
	return f != nil && f.question != nil
}

// ReadQuestion returns the valid question in a body, with its defaults, for the caller to answer.
func (r *Registry) ReadQuestion(ctx context.Context, req *Request, body Body) (Object, error) {
	obj, err := req.Decode(body)
	if err == nil {
		err = req.checkNamespace(obj)
	}
	if err != nil {
		return nil, err
	}
	question := req.facet().question
	req.Representation().withKind(obj).SetNamespace(req.Namespace)
	obj.SetManagedFields(nil)
	question.Default(obj)
	admitted, err := r.admitPosted(ctx, req, obj)
	if err != nil {
		return nil, err
	}
	obj = admitted.(Object)
	return obj, question.Vet(cluster{ctx, r, req}, obj, nil)
}
