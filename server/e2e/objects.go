package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf16"
)

// Paths in the default namespace, and the header of a server-side apply.
const (
	Pods        = "/api/v1/namespaces/default/pods"
	Services    = "/api/v1/namespaces/default/services"
	Deployments = "/apis/apps/v1/namespaces/default/deployments"
	ReplicaSets = "/apis/apps/v1/namespaces/default/replicasets"
	ApplyPatch  = "Content-Type: application/apply-patch+yaml"
)

// PodTemplate returns the template member of a workload's spec.
func PodTemplate(image string) string {
	return fmt.Sprintf(`"template":{"metadata":{"labels":{"app":"web"}},"spec":{"containers":[{"name":"app","image":%q}]}}`, image)
}

// Workload returns a Deployment or a ReplicaSet as JSON, with the label app=web.
func Workload(name, image string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"selector":{"matchLabels":{"app":"web"}},%s}}`, name, PodTemplate(image))
}

// At returns the JSON at a path such as spec.ports[0].port in a reply, without quotes, or "".
func (r Reply) At(path string) string {
	var value any
	if err := json.Unmarshal(r.Body, &value); err != nil {
		panic(fmt.Sprintf("%v in %.300s", err, r.Body))
	}
	found := ""
	WalkJSON(value, nil, func(at JSONPath, inner any) {
		if at.String() == path {
			found = strings.Trim(string(Must(json.Marshal(inner))), `"`)
		}
	})
	return found
}

// Read makes a GET that must get 200.
func (c *Cluster) Read(path string) Reply {
	c.T.Helper()
	return c.Expect(http.StatusOK, http.MethodGet, path, "")
}

// ExpectFields gets an object and checks its fields. pairs has a field path and then its value, repeated.
func (c *Cluster) ExpectFields(path string, pairs ...string) {
	c.T.Helper()
	got := c.Read(path)
	for i := 0; i < len(pairs); i += 2 {
		Equal(c.T, path+" "+pairs[i], got.At(pairs[i]), pairs[i+1])
	}
}

// AwaitValue waits until an object exists and one of its fields has a value.
func (c *Cluster) AwaitValue(path, field, want string) {
	c.T.Helper()
	Eventually(c.T, fmt.Sprintf("%s has %s = %q", path, field, want), func() bool {
		got := Must(c.Try(http.MethodGet, path, ""))
		return got.Code == http.StatusOK && got.At(field) == want
	})
}

// Numbered formats each number below count, and joins the results with commas.
func Numbered(format string, count int) string {
	parts := make([]string, count)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

// OwnerReference returns a reference that blocks its owner's deletion, as JSON.
func OwnerReference(owner Object) string {
	return fmt.Sprintf(`{"apiVersion":"v1","kind":%q,"name":%q,"uid":%q,"blockOwnerDeletion":true}`,
		owner.Kind, owner.Metadata.Name, owner.Metadata.UID)
}

// Owned returns an object with owner references, as JSON.
func Owned(name string, references ...string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q,"ownerReferences":[%s]}}`, name, strings.Join(references, ","))
}

// AwaitCollector returns once the collector has dealt with every change so far, since it takes them in order.
func (c *Cluster) AwaitCollector() {
	c.T.Helper()
	for range 2 { // the first may share a batch with those changes
		c.Create(ConfigMaps, Owned("probe", `{"apiVersion":"v1","kind":"Secret","name":"none","uid":"none"}`))
		c.AwaitCode(http.StatusNotFound, ConfigMaps+"/probe")
	}
}

// The path of all namespaces, and that of the one that tests delete.
const (
	Namespaces      = "/api/v1/namespaces"
	DoomedNamespace = Namespaces + "/doomed"
)

// InUTF16 encodes text as little-endian UTF-16 with a byte-order mark.
func InUTF16(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

// ExtensionsV1beta1 is the default namespace's path in that group. A resource's name follows it.
const ExtensionsV1beta1 = "/apis/extensions/v1beta1/namespaces/default/"

// PodOn returns a Pod that is bound to a node, as JSON, with more members in its spec.
func PodOn(name, node, more string) string {
	return fmt.Sprintf(`{"metadata":{"name":%q},"spec":{"nodeName":%q,"containers":[{"name":"c","image":"app:1"}],%s}}`, name, node, more)
}

// Headers returns header lines by the short names that tests and recorded requests use.
func Headers() map[string]string {
	const as = "Accept: application/json;g=meta.k8s.io;v=v1;as="
	return map[string]string{
		"merge":     MergePatch,
		"json":      "Content-Type: application/json-patch+json",
		"strategic": "Content-Type: application/strategic-merge-patch+json",
		"apply":     "Content-Type: application/apply-patch+yaml",
		"yaml":      "Content-Type: application/yaml",
		"text":      "Content-Type: text/plain",
		"untyped":   "Content-Type:",
		"anonymous": "Authorization: Bearer wrong",
		"html":      "Accept: text/html",
		"table":     as + "Table",
		"metadata":  as + "PartialObjectMetadata",
		"metadatas": as + "PartialObjectMetadataList",
	}
}

// WebService is a Service that selects the Pods of RunPod.
const WebService = `{"metadata":{"name":"web","labels":{"tier":"front"}},` +
	`"spec":{"selector":{"app":"web"},"ports":[{"name":"http","port":80,"targetPort":"http"}]}}`

// RunPod creates a pod for the web Service and reports it as ready.
func (c *Cluster) RunPod(name, ip string, port int) {
	c.T.Helper()
	c.Create(Pods, fmt.Sprintf(`{"metadata":{"name":%q,"labels":{"app":"web"}},
		"spec":{"nodeName":"board","containers":[{"name":"a","image":"a","ports":[{"name":"http","containerPort":%d}]}]}}`, name, port))
	c.Patch(Pods+"/"+name+"/status",
		fmt.Sprintf(`{"status":{"phase":"Running","podIP":%q,"conditions":[{"type":"Ready","status":"True"}]}}`, ip))
}
