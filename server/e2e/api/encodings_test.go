package api

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const acceptProtobuf = "Accept: " + runtime.ContentTypeProtobuf

func decode(content []byte) runtime.Object {
	return e2e.Must(runtime.Decode(scheme.Codecs.UniversalDeserializer(), content))
}

func canonical(content []byte) string {
	return strings.Replace(string(e2e.Must(json.Marshal(decode(content)))), `"items":null`, `"items":[]`, 1)
}

func TestEveryEncodingOfAReplySaysTheSame(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for i := range 30 {
		c.Create(e2e.ConfigMaps, e2e.WithData(fmt.Sprint("n", i), strings.Repeat("yes: \"é\"\n  - x\n\n", 1000)))
	}
	for _, path := range []string{"/n1?", "?", "?limit=25&", "?labelSelector=none&", "?labelSelector=none&limit=1&", "/absent?"} {
		plain := e2e.Must(c.Try(http.MethodGet, e2e.ConfigMaps+path, ""))
		for _, form := range []struct{ query, accept, starts string }{
			{"pretty=true", runtime.ContentTypeJSON, "{\n  "},
			{"", runtime.ContentTypeYAML, "apiVersion: "},
			{"", runtime.ContentTypeProtobuf, "k8s\x00"},
		} {
			got := c.Expect(plain.Code, http.MethodGet, e2e.ConfigMaps+path+form.query, "", "Accept: "+form.accept)
			e2e.Equal(t, "Content-Type", got.Header.Get("Content-Type"), form.accept)
			if !bytes.HasPrefix(got.Body, []byte(form.starts)) || canonical(got.Body) != canonical(plain.Body) {
				t.Errorf("%s as %s differs: %.300q", path, form.accept, got.Body)
			}
		}
	}
}

func TestNegotiationHonoursOrderAndWeightButPrefersJSONToProtobuf(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for accept, want := range map[string]string{
		runtime.ContentTypeProtobuf + ", application/json":        runtime.ContentTypeJSON,
		runtime.ContentTypeProtobuf + ", application/json;q=0.9":  runtime.ContentTypeProtobuf,
		runtime.ContentTypeProtobuf + ", */*":                     runtime.ContentTypeProtobuf,
		"application/yaml, application/json":                      runtime.ContentTypeYAML,
		"application/json;as=Unknown;g=a;v=b, application/yaml":   runtime.ContentTypeYAML,
		"text/html, application/xhtml+xml, image/webp, */*;q=0.8": runtime.ContentTypeJSON,
	} {
		e2e.Equal(t, accept, c.Expect(http.StatusOK, http.MethodGet, e2e.Nodes, "", "Accept: "+accept).Header.Get("Content-Type"), want)
	}
}

func TestOnlyLargeRepliesAreCompressed(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.ConfigMaps, e2e.WithData("large", strings.Repeat("x", 300<<10)))
	for _, path := range []string{e2e.ConfigMaps, e2e.ConfigMaps + "/large", "/openapi/v2"} {
		for range 3 { // more than there are compressors, so each must be handed back
			packed := c.Expect(http.StatusOK, http.MethodGet, path, "", "Accept-Encoding: br, gzip")
			e2e.Equal(t, "Content-Encoding", packed.Header.Get("Content-Encoding"), "gzip")
			unpacked := e2e.Must(io.ReadAll(e2e.Must(gzip.NewReader(bytes.NewReader(packed.Body)))))
			e2e.Equal(t, "same content",
				bytes.Equal(unpacked, c.Expect(http.StatusOK, http.MethodGet, path, "", "Accept-Encoding: gzip;q=0").Body), true)
		}
	}
	e2e.Equal(t, "a small reply",
		c.Expect(http.StatusOK, http.MethodGet, e2e.Nodes, "", "Accept-Encoding: gzip").Header.Get("Content-Encoding"), "")
}

func TestADescriptionIsNotSentAgainToAClientThatHasIt(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for _, path := range []string{"/apis", "/openapi/v3/api/v1"} {
		tag := c.Expect(http.StatusOK, http.MethodGet, path, "").Header.Get("ETag")
		c.Expect(http.StatusNotModified, http.MethodGet, path, "", "If-None-Match: "+tag)
	}
}

func TestAProtobufSocketSendsBinaryFrames(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Nodes, e2e.Named("n"))
	kind, frame, err := c.Socket(e2e.Nodes+"?watch=true", acceptProtobuf).ReadMessage()
	e2e.Check(t, err)
	var e metav1.WatchEvent
	e2e.Check(t, e.Unmarshal(frame))
	e2e.Equal(t, "frame", fmt.Sprint(kind == websocket.BinaryMessage, e.Type, decode(e.Object.Raw).(*corev1.Node).Name), "trueADDEDn")
}

func TestABodyMeansTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	for mediaType, text := range map[string]string{
		"application/json; charset=utf-8": "{\n\"metadata\": {\"name\": \"n\"},\n\"data\": {\"v\": \"é\\n\"}\n}\n",
		"application/yaml":                "# note\n---\nmetadata:\n  name: 'n'\ndata:\n  v: |\n    é\n",
	} {
		for _, body := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), e2e.InUTF16(text)} {
			got := c.Expect(http.StatusCreated, http.MethodPost, e2e.ConfigMaps+"?dryRun=All", body, "Content-Type: "+mediaType)
			e2e.Equal(t, fmt.Sprintf("value in %q", body), got.Object().Data["v"], "é\n")
		}
		latin1 := c.Expect(http.StatusBadRequest, http.MethodPost, e2e.ConfigMaps,
			strings.ReplaceAll(text, "é", "\xe9"), "Content-Type: "+mediaType)
		e2e.Equal(t, "names the cause", strings.Contains(latin1.Object().Message, "UTF-8"), true)
	}
}
