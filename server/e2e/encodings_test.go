package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/coracle/coracle/server"
)

const acceptProtobuf = "Accept: " + runtime.ContentTypeProtobuf

func decode(content []byte) runtime.Object {
	return must(runtime.Decode(scheme.Codecs.UniversalDeserializer(), content))
}

func canonical(content []byte) string {
	return strings.Replace(string(must(json.Marshal(decode(content)))), `"items":null`, `"items":[]`, 1)
}

func TestEveryEncodingOfAReplySaysTheSame(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for i := range 30 {
		c.create(configMaps, withData(fmt.Sprint("n", i), strings.Repeat("yes: \"é\"\n  - x\n\n", 1000)))
	}
	for _, path := range []string{"/n1?", "?", "?limit=25&", "?labelSelector=none&", "?labelSelector=none&limit=1&", "/absent?"} {
		plain := must(c.try(http.MethodGet, configMaps+path, ""))
		for _, form := range []struct{ query, accept, starts string }{
			{"pretty=true", runtime.ContentTypeJSON, "{\n  "},
			{"", runtime.ContentTypeYAML, "apiVersion: "},
			{"", runtime.ContentTypeProtobuf, "k8s\x00"},
		} {
			got := c.expect(plain.code, http.MethodGet, configMaps+path+form.query, "", "Accept: "+form.accept)
			equal(t, "Content-Type", got.header.Get("Content-Type"), form.accept)
			if !bytes.HasPrefix(got.body, []byte(form.starts)) || canonical(got.body) != canonical(plain.body) {
				t.Errorf("%s as %s differs: %.300q", path, form.accept, got.body)
			}
		}
	}
}

func TestNegotiationHonoursOrderAndWeightButPrefersJSONToProtobuf(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for accept, want := range map[string]string{
		runtime.ContentTypeProtobuf + ", application/json":        runtime.ContentTypeJSON,
		runtime.ContentTypeProtobuf + ", application/json;q=0.9":  runtime.ContentTypeProtobuf,
		runtime.ContentTypeProtobuf + ", */*":                     runtime.ContentTypeProtobuf,
		"application/yaml, application/json":                      runtime.ContentTypeYAML,
		"application/json;as=Unknown;g=a;v=b, application/yaml":   runtime.ContentTypeYAML,
		"text/html, application/xhtml+xml, image/webp, */*;q=0.8": runtime.ContentTypeJSON,
	} {
		equal(t, accept, c.expect(http.StatusOK, http.MethodGet, nodes, "", "Accept: "+accept).header.Get("Content-Type"), want)
	}
}

func TestOnlyLargeRepliesAreCompressed(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(configMaps, withData("large", strings.Repeat("x", 300<<10)))
	for _, path := range []string{configMaps, configMaps + "/large", "/openapi/v2"} {
		for range 3 { // more than there are compressors, so each must be handed back
			packed := c.expect(http.StatusOK, http.MethodGet, path, "", "Accept-Encoding: br, gzip")
			equal(t, "Content-Encoding", packed.header.Get("Content-Encoding"), "gzip")
			unpacked := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(packed.body)))))
			equal(t, "same content", bytes.Equal(unpacked, c.expect(http.StatusOK, http.MethodGet, path, "", "Accept-Encoding: gzip;q=0").body), true)
		}
	}
	equal(t, "a small reply", c.expect(http.StatusOK, http.MethodGet, nodes, "", "Accept-Encoding: gzip").header.Get("Content-Encoding"), "")
}

func TestADescriptionIsNotSentAgainToAClientThatHasIt(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for _, path := range []string{"/apis", "/openapi/v3/api/v1"} {
		tag := c.expect(http.StatusOK, http.MethodGet, path, "").header.Get("ETag")
		c.expect(http.StatusNotModified, http.MethodGet, path, "", "If-None-Match: "+tag)
	}
}

func TestAProtobufSocketSendsBinaryFrames(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(nodes, named("n"))
	kind, frame, err := c.socket(nodes+"?watch=true", acceptProtobuf).ReadMessage()
	check(t, err)
	var e metav1.WatchEvent
	check(t, e.Unmarshal(frame))
	equal(t, "frame", fmt.Sprint(kind == websocket.BinaryMessage, e.Type, decode(e.Object.Raw).(*corev1.Node).Name), "trueADDEDn")
}

func inUTF16(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

func TestABodyMeansTheSameHoweverItWasSaved(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	for mediaType, text := range map[string]string{
		"application/json; charset=utf-8": "{\n\"metadata\": {\"name\": \"n\"},\n\"data\": {\"v\": \"é\\n\"}\n}\n",
		"application/yaml":                "# note\n---\nmetadata:\n  name: 'n'\ndata:\n  v: |\n    é\n",
	} {
		for _, body := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), inUTF16(text)} {
			got := c.expect(http.StatusCreated, http.MethodPost, configMaps+"?dryRun=All", body, "Content-Type: "+mediaType)
			equal(t, fmt.Sprintf("value in %q", body), got.object().Data["v"], "é\n")
		}
		latin1 := c.expect(http.StatusBadRequest, http.MethodPost, configMaps, strings.ReplaceAll(text, "é", "\xe9"), "Content-Type: "+mediaType)
		equal(t, "names the cause", strings.Contains(latin1.object().Message, "UTF-8"), true)
	}
}
