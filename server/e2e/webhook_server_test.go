package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	mutatingHooks   = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	validatingHooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
)

// hookServer serves admission webhooks on loopback, with a certificate that is also good for the Service default/hook.
type hookServer struct {
	*httptest.Server
	bundle      []byte
	connections atomic.Int64
}

// hookCall is one review. The reply allows the request unless the handler changes it.
type hookCall struct {
	*admissionv1.AdmissionRequest
	hook    string
	body    []byte
	request *http.Request
	writer  http.ResponseWriter
	reply   *admissionv1.AdmissionReview // nil once the handler has answered by itself
}

func serveHooks(t *testing.T, handle func(*hookCall)) *hookServer {
	s := &hookServer{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil { // it would pass for a webhook's failure
				t.Errorf("the webhook panicked: %v", cause)
			}
		}()
		body, _ := io.ReadAll(r.Body)
		var review admissionv1.AdmissionReview
		if json.Unmarshal(body, &review) != nil {
			return // the caller has gone
		}
		call := &hookCall{AdmissionRequest: review.Request, hook: r.URL.Path[1:], body: body, request: r, writer: w}
		call.reply = &admissionv1.AdmissionReview{TypeMeta: review.TypeMeta, Response: &admissionv1.AdmissionResponse{UID: call.UID, Allowed: true}}
		w.Header().Set("Content-Type", "application/json")
		if handle(call); call.reply != nil {
			_ = json.NewEncoder(w).Encode(call.reply)
		}
	}))}
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"hook.default.svc"}, IPAddresses: []net.IP{{127, 0, 0, 1}}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	s.bundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.connections.Add(1)
		case http.StateClosed:
			s.connections.Add(-1)
		default:
		}
	}
	s.StartTLS()
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

func (c *hookCall) patch(operations string) {
	c.reply.Response.Patch, c.reply.Response.PatchType = []byte(operations), new(admissionv1.PatchTypeJSONPatch)
}

func (c *hookCall) deny(status *metav1.Status) {
	c.reply.Response.Allowed, c.reply.Response.Result = false, status
}

func (c *hookCall) answer(code int, body string) {
	c.reply = nil
	c.writer.WriteHeader(code)
	_, _ = io.WriteString(c.writer, body)
}

// holdUntil returns when release is closed, or the caller has gone.
func (c *hookCall) holdUntil(release <-chan struct{}) {
	select {
	case <-release:
	case <-c.request.Context().Done():
	}
}

// hook describes a webhook for some operations and resources. The fields in more are JSON, and override the others.
func (s *hookServer) hook(name, operations, resources string, more ...string) string {
	list := func(words string) []byte { return must(json.Marshal(strings.Fields(words))) }
	spec := registrationv1.MutatingWebhook{
		Name: name + ".hooks.test", ClientConfig: registrationv1.WebhookClientConfig{URL: new(s.URL + "/" + name), CABundle: s.bundle},
		SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
	}
	rules := fmt.Sprintf(`"rules":[{"operations":%s,"apiGroups":["*"],"apiVersions":["*"],"resources":%s}]`, list(operations), list(resources))
	for _, field := range append([]string{rules}, more...) {
		if err := json.Unmarshal([]byte("{"+field+"}"), &spec); err != nil {
			panic(err)
		}
	}
	return string(must(json.Marshal(spec)))
}

func (c *cluster) configure(kind, name string, hooks ...string) {
	c.t.Helper()
	c.create(kind, fmt.Sprintf(`{"metadata":{"name":%q},"webhooks":[%s]}`, name, strings.Join(hooks, ",")))
}

func condition(expression string) string {
	return fmt.Sprintf(`"matchConditions":[{"name":"c","expression":%q}]`, expression)
}
