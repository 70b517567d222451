package api

import (
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const sendProtobuf = "Content-Type: " + runtime.ContentTypeProtobuf

type protobufMessage interface{ Marshal() ([]byte, error) }

func protobufOf(obj protobufMessage) string { return inProtobuf(e2e.Must(obj.Marshal())) }

func TestProtobufThatIsNotUTF8IsRefusedWithTheField(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	const bad, inDefault = "private\xff", e2e.Namespaces + "/default/"
	meta, before := metav1.ObjectMeta{Name: "a"}, c.Get(e2e.Nodes).Version()
	owned := metav1.ObjectMeta{
		Name: "a", ManagedFields: []metav1.ManagedFieldsEntry{{FieldsV1: metav1.NewFieldsV1(`{"f:` + bad + `":{}}`)}},
	}
	for field, sent := range map[string]struct {
		path string
		obj  protobufMessage
	}{
		"data": {e2e.ConfigMaps, &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"k": bad}}},
		"binaryData": {
			e2e.ConfigMaps, &corev1.ConfigMap{ObjectMeta: meta, BinaryData: map[string][]byte{bad: nil}},
		},
		"stringData": {
			inDefault + "secrets", &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"k": bad}},
		},
		"metadata.managedFields[0].fieldsV1": {e2e.Nodes, &corev1.Node{ObjectMeta: owned}},
		"spec.containers[0].args[1]": {inDefault + "pods", &corev1.Pod{
			ObjectMeta: meta, Spec: corev1.PodSpec{Containers: []corev1.Container{{Args: []string{"é", bad}}}},
		}},
		"spec.ports[0].targetPort": {e2e.Services, &corev1.Service{
			ObjectMeta: meta, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{TargetPort: intstr.FromString(bad)}}},
		}},
		"spec.extra": {"/apis/authorization.k8s.io/v1/subjectaccessreviews", &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{Extra: map[string]authorizationv1.ExtraValue{"k": {bad}}},
		}},
		`data"`: {"/apis/apps/v1/namespaces/default/controllerrevisions", &appsv1.ControllerRevision{
			ObjectMeta: meta, Data: runtime.RawExtension{Raw: []byte(`{"k":"` + bad + `"}`)},
		}},
	} {
		got := c.Expect(http.StatusBadRequest, http.MethodPost, sent.path, protobufOf(sent.obj), sendProtobuf).Object().Message
		if !strings.Contains(got, `"`+field) || !strings.Contains(got, "UTF-8") || strings.Contains(got, "private") {
			t.Errorf("got %q, want it to name %s and quote no value", got, field)
		}
	}
	e2e.Equal(t, "version after it all", c.Get(e2e.Nodes).Version(), before)

	whole := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"v": "é\ufffd😀"}, BinaryData: map[string][]byte{"b": []byte(bad)}}
	created := c.Expect(http.StatusCreated, http.MethodPost, e2e.ConfigMaps, protobufOf(whole), sendProtobuf)
	e2e.Equal(t, "text", created.Object().Data["v"], "é\ufffd😀")
}

func TestNoOtherSpellingOfBrokenTextIsStored(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	forms := e2e.Headers()
	c.Create(e2e.ConfigMaps, e2e.Named("a"))
	before := c.Get(e2e.ConfigMaps).Version()
	holding := func(value string) string {
		return `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"v":` + value + `}}`
	}
	refused := func(method, query, body, form string) {
		t.Helper()
		got := c.Expect(http.StatusBadRequest, method, e2e.ConfigMaps+"/a"+query, body, form).Object().Message
		if !strings.Contains(got, "UTF-") {
			t.Errorf("%q: got %q", body, got)
		}
	}
	for _, half := range []string{`"\ud83d"`, `"\uDE00\ud83d"`, `"\ud83d\u0041"`, `"\\\ud83d\\ude00"`} {
		refused(http.MethodPut, "", holding(half), "Content-Type: application/json")
		refused(http.MethodPatch, "?fieldManager=m", holding(half), forms["apply"])
		refused(http.MethodPatch, "", holding(half), forms["merge"])
		refused(http.MethodPatch, "", holding(half), forms["strategic"])
		refused(http.MethodPatch, "", `[{"op":"add","path":"/data","value":{"v":`+half+`}}]`, forms["json"])
	}
	refused(http.MethodPut, "", holding(`!!binary "/w=="`), forms["yaml"])
	refused(http.MethodPut, "", strings.Replace(e2e.InUTF16(holding(`"#"`)), "#\x00", "\x3d\xd8", 1), forms["yaml"])
	refused(http.MethodPatch, "?fieldManager=%FF", holding(`"x"`), forms["merge"])
	e2e.Equal(t, "version after it all", c.Get(e2e.ConfigMaps).Version(), before)

	e2e.Equal(t, "text", c.Patch(e2e.ConfigMaps+"/a", holding(`"\ud83d\uDE00 \\ud83d \ufffd"`)).Data["v"], "😀 \\ud83d \ufffd")
	tagged := c.Expect(http.StatusOK, http.MethodPut, e2e.ConfigMaps+"/a", holding(`!!binary "w6k="`), forms["yaml"])
	e2e.Equal(t, "text", tagged.Object().Data["v"], "é")
}
