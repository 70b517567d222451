package extensions

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const relaysV2 = "/apis/fleet.example/v2/namespaces/default/relays"

// converter is a webhook for relays, whose data has a pin in v1 and a line in v2.
type converter struct {
	*httptest.Server
	// spoil, if set, sees each response and its object before they are sent.
	spoil atomic.Pointer[spoiler]
}

type spoiler func(*apiextensionsv1.ConversionResponse, *unstructured.Unstructured)

func startConverter(t *testing.T) *converter {
	v := new(converter)
	v.Server = httptest.NewUnstartedServer(v)
	v.Config.ErrorLog = log.New(io.Discard, "", 0)
	v.StartTLS()
	t.Cleanup(v.Close)
	return v
}

func (v *converter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review apiextensionsv1.ConversionReview
	if json.NewDecoder(r.Body).Decode(&review) != nil {
		return
	}
	from, to := "pin", "line"
	if review.Request.DesiredAPIVersion == "fleet.example/v1" {
		from, to = to, from
	}
	response := &apiextensionsv1.ConversionResponse{UID: review.Request.UID, ConvertedObjects: review.Request.Objects}
	response.Result.Status = "Success"
	for i := range review.Request.Objects {
		raw := &review.Request.Objects[i].Raw
		obj := new(unstructured.Unstructured)
		if obj.UnmarshalJSON(*raw) != nil {
			return
		}
		obj.SetAPIVersion(review.Request.DesiredAPIVersion)
		if data, has := obj.Object["data"].(map[string]any); has {
			obj.Object["data"] = map[string]any{to: data[from], "unknown": "pruned"}
		}
		if spoil := v.spoil.Load(); spoil != nil {
			(*spoil)(response, obj)
		}
		*raw = e2e.Must(obj.MarshalJSON())
	}
	review.Request, review.Response = nil, response
	_, _ = w.Write(e2e.Must(json.Marshal(review))) // the server under test reports a failure
}

func (v *converter) spec(storage string) string {
	version := func(name, field string) string {
		return fmt.Sprintf(`{"name":%q,"served":true,"storage":%t,"selectableFields":[{"jsonPath":".data.%s"}],"schema":{"openAPIV3Schema":
			{"type":"object","properties":{"data":{"type":"object","properties":{%[3]q:{"type":"string"}}}}}}}`,
			name, name == storage, field)
	}
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: v.Certificate().Raw}))
	return fmt.Sprintf(`"versions":[%s,%s],"conversion":{"strategy":"Webhook",`+
		`"webhook":{"conversionReviewVersions":["v1"],"clientConfig":{"url":%q,"caBundle":%q}}}`,
		version("v1", "pin"), version("v2", "line"), v.URL, authority)
}

// specWithoutSelectors has no selectable fields, so a write in the storage version needs no conversion call.
func (v *converter) specWithoutSelectors(storage string) string {
	return strings.NewReplacer(`{"jsonPath":".data.pin"}`, "", `{"jsonPath":".data.line"}`, "").Replace(v.spec(storage))
}

func relayOnPin(name, pin string) string {
	return `{"data":{"pin":"` + pin + `"},` + e2e.Relay(name)[1:]
}

func relayOnLine(name, line string) string {
	return strings.NewReplacer(`"pin"`, `"line"`, "/v1", "/v2").Replace(relayOnPin(name, line))
}

func TestAWebhookConvertsBetweenVersions(t *testing.T) {
	t.Parallel()
	webhook, c := startConverter(t), e2e.Start(t, server.Config{})
	c.DefineRelays(webhook.spec("v1"))
	w := c.WatchSocket(relaysV2 + "?watch=true")
	c.Create(e2e.Relays, relayOnPin("old", "1"))
	e2e.Equal(t, "line in an event", w.Expect("ADDED", "old").Data["line"], "1")
	e2e.Equal(t, "line in a reply", c.Create(relaysV2, relayOnLine("new", "2")).Data["line"], "2")
	c.ExpectFields(e2e.Relays+"/new", "data.pin", "2", "data.unknown", "")
	c.ExpectFields(relaysV2+"?fieldSelector=data.line%3D1", "items[0].metadata.name", "old", "items[0].data.line", "1", "items[1].kind", "")

	c.Expect(http.StatusConflict, http.MethodPatch, relaysV2+"/old?fieldManager=m", relayOnLine("old", "3"), e2e.ApplyPatch)
	c.Expect(http.StatusOK, http.MethodPatch, relaysV2+"/old?fieldManager=m&force=true", relayOnLine("old", "3"), e2e.ApplyPatch)
	c.ExpectFields(e2e.Relays+"/old", "data.pin", "3", "metadata.generation", "2")
}

func TestObjectsKeepTheVersionThatTheyWereStoredIn(t *testing.T) {
	t.Parallel()
	webhook, c := startConverter(t), e2e.Start(t, server.Config{Logger: slog.New(slog.DiscardHandler)})
	c.DefineRelays(webhook.specWithoutSelectors("v1"))
	c.Create(e2e.Relays, relayOnPin("old", "1"))
	c.Create(e2e.Relays, relayOnPin("moved", "2"))
	c.Patch(e2e.RelayCRD, `{"spec":{`+webhook.specWithoutSelectors("v2")+`}}`)
	c.ExpectFields(relaysV2+"/old", "data.line", "1")
	c.Patch(relaysV2+"/moved", `{}`)

	webhook.Close()
	c.ExpectFields(e2e.Relays+"/old", "data.pin", "1")
	c.ExpectFields(relaysV2+"/moved", "data.line", "2")
	for _, path := range []string{relaysV2 + "/old", e2e.Relays + "/moved", e2e.Relays} {
		c.ExpectGet(http.StatusInternalServerError, path)
	}
	c.Expect(http.StatusInternalServerError, http.MethodPost, e2e.Relays, relayOnPin("refused", "3"))
	c.ExpectGet(http.StatusNotFound, relaysV2+"/refused")

	// The webhook is often deleted first, and there may be nobody to restore it.
	c.Delete(e2e.RelayCRD)
	c.AwaitCode(http.StatusNotFound, e2e.RelayCRD)
}

func TestAWrongConversionIsRefused(t *testing.T) {
	t.Parallel()
	type (
		response = *apiextensionsv1.ConversionResponse
		untyped  = *unstructured.Unstructured
	)
	webhook, c := startConverter(t), e2e.Start(t, server.Config{Logger: slog.New(slog.DiscardHandler)})
	c.DefineRelays(webhook.specWithoutSelectors("v1"))
	c.Create(e2e.Relays, relayOnPin("a", "1"))
	for fault, spoil := range map[string]spoiler{
		"another uid":     func(r response, _ untyped) { r.UID = "other" },
		"a failure":       func(r response, _ untyped) { r.Result.Status = "Failure" },
		"no object":       func(r response, _ untyped) { r.ConvertedObjects = nil },
		"another version": func(_ response, o untyped) { o.SetAPIVersion("fleet.example/v3") },
		"another kind":    func(_ response, o untyped) { o.SetKind("Lamp") },
		"another name":    func(_ response, o untyped) { o.SetName("other") },
		"a bad label":     func(_ response, o untyped) { o.SetLabels(map[string]string{"a b": ""}) },
		"a hang-up":       func(response, untyped) { panic(http.ErrAbortHandler) },
	} {
		webhook.spoil.Store(&spoil)
		e2e.Equal(t, "a read after "+fault, e2e.Must(c.Try(http.MethodGet, relaysV2+"/a", "")).Code, http.StatusInternalServerError)
		e2e.Equal(t, "a create after "+fault, e2e.Must(c.Try(http.MethodPost, relaysV2, relayOnLine("b", "2"))).Code,
			http.StatusInternalServerError)
		c.WatchHTTP(relaysV2 + "?watch=true").ExpectFailure(http.StatusInternalServerError)
	}
	c.ExpectFields(e2e.Relays, "items[0].data.pin", "1", "items[1].kind", "")

	webhook.spoil.Store(new(spoiler(func(_ response, o untyped) {
		o.SetLabels(map[string]string{"taken": "yes"})
		o.SetFinalizers([]string{"fleet.example/ignored"})
	})))
	c.ExpectFields(relaysV2+"/a", "metadata.labels.taken", "yes", "metadata.finalizers[0]", "")
}

func TestASlowConversionHoldsUpOnlyThoseWhoNeedIt(t *testing.T) {
	t.Parallel()
	webhook, c := startConverter(t), e2e.Start(t, server.Config{})
	c.DefineRelays(webhook.specWithoutSelectors("v1"))
	called, released := make(chan struct{}, 16), make(chan struct{})
	webhook.spoil.Store(new(spoiler(func(*apiextensionsv1.ConversionResponse, *unstructured.Unstructured) {
		called <- struct{}{}
		select {
		case <-released:
		case <-t.Context().Done():
		}
	})))
	slow, quick := c.WatchSocket(relaysV2+"?watch=true"), c.WatchSocket(e2e.Relays+"?watch=true")
	c.Create(e2e.Relays, relayOnPin("a", "1"))
	<-called
	c.Patch(e2e.Relays+"/a", `{"data":{"pin":"2"}}`)
	quick.Expect("ADDED", "a")
	quick.Expect("MODIFIED", "a")
	c.Create(e2e.CRDs, e2e.CRDOf("Lamp", e2e.OnlyV1))
	c.AwaitCode(http.StatusOK, "/apis/fleet.example/v1/lamps")
	close(released)
	e2e.Equal(t, "line", slow.Expect("ADDED", "a").Data["line"], "1")
	e2e.Equal(t, "line", slow.Expect("MODIFIED", "a").Data["line"], "2")
}

func TestAHungConversionLeavesPlacesForOtherRequests(t *testing.T) {
	t.Parallel()
	webhook, c := startConverter(t), e2e.Start(t, server.Config{MaxRequestsInFlight: 40})
	c.DefineRelays(webhook.specWithoutSelectors("v1"))
	c.Create(e2e.Relays, relayOnPin("a", "1"))
	called, released := make(chan struct{}, 64), make(chan struct{})
	webhook.spoil.Store(new(spoiler(func(*apiextensionsv1.ConversionResponse, *unstructured.Unstructured) {
		called <- struct{}{}
		<-released
	})))
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer close(released)
	for range 32 {
		waiting.Go(func() { _, _ = c.Try(http.MethodGet, relaysV2+"/a", "") })
		<-called
	}
	c.ExpectGet(http.StatusTooManyRequests, relaysV2+"/a")
	c.Read(e2e.Relays + "/a")
}
