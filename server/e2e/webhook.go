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

// The paths of webhook configurations.
const (
	MutatingWebhooks   = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	ValidatingWebhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
)

// WebhookServer serves admission webhooks on loopback, with a certificate that is also good for the Service default/hook.
type WebhookServer struct {
	*httptest.Server
	CABundle    []byte
	Connections atomic.Int64
}

// WebhookCall is one review. The Reply allows the request unless the handler changes it.
type WebhookCall struct {
	*admissionv1.AdmissionRequest
	Webhook     string
	Body        []byte
	HTTPRequest *http.Request
	Writer      http.ResponseWriter
	Reply       *admissionv1.AdmissionReview // nil once the handler has answered by itself
}

// ServeWebhooks starts a server that passes each review to handle.
func ServeWebhooks(t *testing.T, handle func(*WebhookCall)) *WebhookServer {
	s := &WebhookServer{Server: httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
		call := &WebhookCall{AdmissionRequest: review.Request, Webhook: r.URL.Path[1:], Body: body, HTTPRequest: r, Writer: w}
		call.Reply = &admissionv1.AdmissionReview{
			TypeMeta: review.TypeMeta, Response: &admissionv1.AdmissionResponse{UID: call.UID, Allowed: true},
		}
		w.Header().Set("Content-Type", "application/json")
		handle(call)
		if call.Reply != nil {
			_ = json.NewEncoder(w).Encode(call.Reply)
		}
	}))}
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), DNSNames: []string{"hook.default.svc"}, IPAddresses: []net.IP{{127, 0, 0, 1}},
	}
	der := Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	s.CABundle = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	s.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			s.Connections.Add(1)
		case http.StateClosed:
			s.Connections.Add(-1)
		default:
		}
	}
	s.StartTLS()
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

// Patch adds a JSON patch to the reply.
func (c *WebhookCall) Patch(operations string) {
	c.Reply.Response.Patch, c.Reply.Response.PatchType = []byte(operations), new(admissionv1.PatchTypeJSONPatch)
}

// Deny makes the reply a refusal.
func (c *WebhookCall) Deny(status *metav1.Status) {
	c.Reply.Response.Allowed, c.Reply.Response.Result = false, status
}

// Respond sends a raw HTTP response in place of the review.
func (c *WebhookCall) Respond(code int, body string) {
	c.Reply = nil
	c.Writer.WriteHeader(code)
	_, _ = io.WriteString(c.Writer, body)
}

// HoldUntil returns when release is closed, or the caller has gone.
func (c *WebhookCall) HoldUntil(release <-chan struct{}) {
	select {
	case <-release:
	case <-c.HTTPRequest.Context().Done():
	}
}

// Webhook describes a webhook for some operations and resources. The fields in more are JSON, and override the others.
func (s *WebhookServer) Webhook(name, operations, resources string, more ...string) string {
	list := func(words string) []byte { return Must(json.Marshal(strings.Fields(words))) }
	spec := registrationv1.MutatingWebhook{
		Name: name + ".hooks.test", ClientConfig: registrationv1.WebhookClientConfig{URL: new(s.URL + "/" + name), CABundle: s.CABundle},
		SideEffects: new(registrationv1.SideEffectClassNone), AdmissionReviewVersions: []string{"v1"}, TimeoutSeconds: new(int32(30)),
	}
	rules := fmt.Sprintf(`"rules":[{"operations":%s,"apiGroups":["*"],"apiVersions":["*"],"resources":%s}]`,
		list(operations), list(resources))
	for _, field := range append([]string{rules}, more...) {
		if err := json.Unmarshal([]byte("{"+field+"}"), &spec); err != nil {
			panic(err)
		}
	}
	return string(Must(json.Marshal(spec)))
}

// ConfigureWebhooks creates a configuration at MutatingWebhooks or ValidatingWebhooks.
func (c *Cluster) ConfigureWebhooks(kind, name string, hooks ...string) {
	c.T.Helper()
	c.Create(kind, fmt.Sprintf(`{"metadata":{"name":%q},"webhooks":[%s]}`, name, strings.Join(hooks, ",")))
}

// MatchCondition returns the matchConditions member of a webhook.
func MatchCondition(expression string) string {
	return fmt.Sprintf(`"matchConditions":[{"name":"c","expression":%q}]`, expression)
}
