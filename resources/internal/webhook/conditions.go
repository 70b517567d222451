package webhook

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/cel-go/cel"
	celtypes "github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	apicel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/apiserver/pkg/cel/library"
)

// conditionEnvironment never changes once it is built, which takes megabytes and so waits for the first match condition.
var conditionEnvironment = sync.OnceValues(func() (*environment.EnvSet, error) {
	request := requestType()
	return environment.MustBaseEnvSet(version.MajorMinor(1, 33)).Extend(environment.VersionedOptions{
		IntroducedVersion: version.MajorMinor(1, 0),
		DeclTypes:         []*apicel.DeclType{request},
		EnvOptions: []cel.EnvOption{
			cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType), cel.Variable("request", request.CelType()),
			cel.Variable("namespaceObject", cel.DynType), // always null: only admission policies are given it
			cel.Variable("authorizer", library.AuthorizerType), cel.Variable("authorizer.requestResource", library.ResourceCheckType),
		},
	})
})

func requestType() *apicel.DeclType {
	const anySize = -1
	type fields = map[string]*apicel.DeclType
	object := func(name string, types fields) *apicel.DeclType {
		declared := map[string]*apicel.DeclField{}
		for name, t := range types {
			declared[name] = apicel.NewDeclField(name, t, false, nil, nil)
		}
		return apicel.NewObjectType("admission."+name, declared)
	}
	text := apicel.StringType
	texts := apicel.NewListType(text, anySize)
	kind := object("Kind", fields{"group": text, "version": text, "kind": text})
	resource := object("Resource", fields{"group": text, "version": text, "resource": text})
	return object("Request", fields{
		"kind": kind, "resource": resource, "subResource": text,
		"requestKind": kind, "requestResource": resource, "requestSubResource": text,
		"name": text, "namespace": text, "operation": text, "dryRun": apicel.BoolType, "options": apicel.DynType,
		"userInfo": object("User", fields{
			"username": text, "uid": text, "groups": texts, "extra": apicel.NewMapType(text, texts, anySize),
		}),
	})
}

// CheckCondition says what is wrong with the expression of a match condition.
func CheckCondition(expression string) error {
	_, err := compile(expression, environment.NewExpressions)
	return err
}

func compile(expression string, use environment.Type) (cel.Program, error) {
	language, err := conditionEnvironment()
	if err != nil {
		return nil, err
	}
	env, err := language.Env(use)
	if err != nil {
		return nil, err
	}
	tree, issues := env.Compile(expression)
	if err := issues.Err(); err != nil {
		return nil, fmt.Errorf("does not compile: %.1024s", err.Error())
	}
	if !tree.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("must give a bool, not %s", tree.OutputType())
	}
	return env.Program(tree, cel.InterruptCheckFrequency(celconfig.CheckFrequency))
}

func compileAll(conditions []v1.MatchCondition) (programs []cel.Program, err error) {
	programs = make([]cel.Program, len(conditions))
	for i := 0; i < len(conditions) && err == nil; i++ {
		programs[i], err = compile(conditions[i].Expression, environment.StoredExpressions)
	}
	return programs, err
}

// meetsConditions lets a condition that is false outweigh one that fails.
func (d *Dispatcher) meetsConditions(ctx context.Context, h *Hook, request *admissionv1.AdmissionRequest) (bool, error) {
	programs, err := h.conditions()
	if err != nil || len(programs) == 0 {
		return err == nil, err
	}
	variables, err := d.variables(ctx, *request)
	if err != nil {
		return false, err
	}
	var spent uint64
	var failure error
	for i, program := range programs {
		value, details, err := program.ContextEval(ctx, variables)
		if cost := details.ActualCost(); cost != nil {
			spent += *cost
		}
		switch {
		case spent > celconfig.RuntimeCELCostBudgetMatchConditions:
			return false, errors.New("together they cost more than the limit")
		case err != nil && failure == nil:
			failure = fmt.Errorf("%s: %w", h.spec.MatchConditions[i].Name, err)
		case value == celtypes.False:
			return false, nil
		}
	}
	return failure == nil, failure
}

func (d *Dispatcher) variables(ctx context.Context, request admissionv1.AdmissionRequest) (variables map[string]any, err error) {
	user := userOf(d.User)
	access := requestAuthorizer{ctx: ctx, review: d.ReviewAccess}
	variables = map[string]any{
		"object": nil, "oldObject": nil, "namespaceObject": nil,
		"authorizer":                 library.NewAuthorizerVal(user, access),
		"authorizer.requestResource": library.NewResourceAuthorizerVal(user, access, requestResource{d}),
	}
	values := map[string]any{"object": request.Object.Object, "oldObject": request.OldObject.Object, "request": &request}
	request.Object, request.OldObject = runtime.RawExtension{}, runtime.RawExtension{}
	for name, value := range values {
		if value != nil && err == nil {
			variables[name], err = runtime.DefaultUnstructuredConverter.ToUnstructured(value)
		}
	}
	return variables, err
}
