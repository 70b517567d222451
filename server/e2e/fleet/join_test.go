package fleet

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func withoutCollector() server.Config {
	return server.Config{DisabledControllers: []string{"garbage-collector"}}
}

func TestAJoinTokenCanOnlyJoin(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	inviter := c.WithJoinToken()
	c.Create(e2e.ClusterRoleBindings, e2e.BindingOf("too-much", "cluster-admin", "coracle:join"))
	for _, path := range []string{e2e.Nodes, "/api", e2e.AgentPath, e2e.JoinPath} {
		inviter.ExpectGet(http.StatusForbidden, path)
	}
	board := inviter.Join("a")
	e2e.Equal(t, "the board", board.WhoAmI(), "system:node:a")
	board.ExpectGet(http.StatusForbidden, e2e.MQTTEndpoints)
	for _, other := range []*e2e.Cluster{c, board, c.User("somebody")} {
		other.Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath, e2e.JoinBody("b", "b"))
	}
	c.Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath, e2e.JoinBody("b", "b"), "Impersonate-User: coracle:join")
	c.ExpectGet(http.StatusForbidden, e2e.AgentPath)
	c.NodeIdentity("kubelet").ExpectGet(http.StatusForbidden, e2e.AgentPath)
	board.ExpectGet(http.StatusBadRequest, e2e.AgentPath) // no websocket

	for _, spec := range []string{
		`"user":"coracle:join","join":{}`,
		`"user":"admin","lifetimeSeconds":9,"join":{}`,
		`"groups":["system:masters"],` + e2e.JoinSpec(`{}`),
		`"role":{"kind":"ClusterRole","name":"view"},` + e2e.JoinSpec(`{}`),
		e2e.JoinSpec(`{"advertise":["Not a name"]}`),
		e2e.JoinSpec(`{"advertise":["kubernetes"]}`),
		e2e.JoinSpec(`{"namespace":"a/b"}`),
		`"user":"somebody","agent":{"nodeUID":"1"}`,
	} {
		c.Expect(http.StatusUnprocessableEntity, http.MethodPost, e2e.Tokens, e2e.TokenObject("bad", "bad", spec))
	}
}

func TestMakingAJoinTokenTakesTheRightsThatItGives(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	rights := []string{
		e2e.Rule("impersonate", "", "users"), e2e.Rule("impersonate", "", "groups"), e2e.Rule("create", "", "nodes"),
		e2e.Rule("create", "", "endpoints"), e2e.Rule("update", "", "endpoints"),
	}
	for missing := range len(rights) + 1 {
		name, want := fmt.Sprint("maker-", missing), http.StatusCreated
		held := []string{
			e2e.Rule("create", "coracle.internal", "tokens"),
			`{"verbs":["impersonate"],"apiGroups":[""],"resources":["users"],"resourceNames":["coracle:join"]}`,
		}
		for i, right := range rights {
			if i == missing {
				want = http.StatusForbidden
			} else {
				held = append(held, right)
			}
		}
		c.Grant(name, name, held...)
		c.User(name).Expect(want, http.MethodPost, e2e.Tokens, e2e.TokenObject("made", "made", e2e.JoinSpec(`{"advertise":["mqtt"]}`)))
	}
	c.Grant("forger", "forger", e2e.Rule("create", "coracle.internal", "tokens"), rights[0], rights[1])
	c.User("forger").Expect(http.StatusForbidden, http.MethodPost, e2e.Tokens,
		e2e.TokenObject("forged", "forged",
			`"user":"system:node:a","groups":["system:nodes"],"agent":{"nodeUID":"1","advertise":["mqtt"]}`))
}

func TestABadJoinLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	inviter := c.WithJoinToken()
	for body, code := range map[string]int{
		`{"name":`:                                    http.StatusBadRequest,
		`{"name":"a","sha256":"00"}`:                  http.StatusUnprocessableEntity,
		e2e.JoinBody("Not,a=name", "a"):               http.StatusUnprocessableEntity,
		e2e.JoinBody("a", "a", `"labels":{"a b":""}`): http.StatusUnprocessableEntity,
		e2e.JoinBody("a", "a", `"labels":{"node-role.kubernetes.io/boss":""}`): http.StatusForbidden,
		e2e.JoinBody("a", "a", `"labels":{"coracle.internal/agent":"x"}`):      http.StatusForbidden,
		e2e.JoinBody("a", "a", `"advertise":["mqtt","db"]`):                    http.StatusForbidden,
		e2e.JoinBody("a", inviter.Config.BearerToken):                          http.StatusForbidden,
		e2e.JoinBody("a", "a") + strings.Repeat(" ", 40<<10):                   http.StatusRequestEntityTooLarge,
	} {
		e2e.Equal(t, "kind", inviter.Expect(code, http.MethodPost, e2e.JoinPath, body).Object().Kind, "Status")
	}
	e2e.Equal(t, "nodes", len(c.Get(e2e.Nodes).Items), 0)
	inviter.Join(strings.Repeat("long-name.", 25) + "end")

	forgetful := e2e.Start(t, server.Config{InMemoryResources: []string{"nodes"}})
	forgetful.WithJoinToken().Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "a"))
}

func TestAJoinCannotTakeOverAName(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	inviter := c.WithJoinToken()
	inviter.Join("joined")
	c.Create(e2e.Nodes, e2e.Named("unmanaged"))
	c.NodeIdentity("has-a-token")
	revoked := inviter.Join("revoked").ConnectAgent(`{}`)
	c.AwaitReady("revoked", corev1.ConditionTrue)
	c.Delete(c.TokenPathOf("revoked"))
	revoked.ExpectClose(websocket.ClosePolicyViolation)
	c.AwaitReady("revoked", corev1.ConditionUnknown)
	before := c.HeadRevision()
	for _, name := range []string{"joined", "unmanaged", "has-a-token", "revoked"} {
		inviter.Expect(http.StatusConflict, http.MethodPost, e2e.JoinPath, e2e.JoinBody(name, "another secret"))
	}
	inviter.Expect(http.StatusConflict, http.MethodPost, e2e.JoinPath, e2e.JoinBody("revoked", "secret-of-revoked"))
	inviter.Expect(http.StatusOK, http.MethodPost, e2e.JoinPath, e2e.JoinBody("joined", "secret-of-joined"))
	e2e.Equal(t, "revision", c.HeadRevision(), before)

	// This is what a power cut between the Node and the Token leaves.
	c.Delete(c.TokenPathOf("joined"))
	inviter.Expect(http.StatusConflict, http.MethodPost, e2e.JoinPath, e2e.JoinBody("joined", "another secret"))
	e2e.Equal(t, "the board", inviter.Join("joined").WhoAmI(), "system:node:joined")
}

func TestConcurrentJoinsOfOneNameHaveOneWinner(t *testing.T) {
	t.Parallel()
	inviter := e2e.Start(t, server.Config{}).WithJoinToken()
	for round := range 10 {
		name := fmt.Sprint("board-", round)
		var codes [4][2]int // each board asks twice
		var joining sync.WaitGroup
		for i := range 8 {
			joining.Go(func() {
				codes[i/2][i%2] = e2e.Must(inviter.Try(http.MethodPost, e2e.JoinPath, e2e.JoinBody(name, fmt.Sprint(name, i/2)))).Code
			})
		}
		joining.Wait()
		winners := 0
		for i, pair := range codes {
			board := inviter.WithToken(fmt.Sprint(name, i))
			if pair == [2]int{http.StatusConflict, http.StatusConflict} {
				board.ExpectGet(http.StatusUnauthorized, "/api")
				continue
			}
			winners++
			e2e.Equal(t, "the winner's codes, added", pair[0]+pair[1], http.StatusCreated+http.StatusOK)
			board.Get(e2e.Nodes + "/" + name)
		}
		e2e.Equal(t, "winners", winners, 1)
	}
}

func TestDeletingItsNodeRevokesABoard(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, withoutCollector())
	inviter := c.WithJoinToken()
	plain := inviter.Join("plain").ConnectAgent(e2e.HealthyReport(1, 1883))
	held := inviter.Join("held").ConnectAgent(e2e.HealthyReport(2, 1883))
	c.AwaitAdvertised("plain=192.0.2.1:1883", "held=192.0.2.2:1883")
	c.Patch(e2e.Nodes+"/held", `{"metadata":{"finalizers":["example.com/hold"]}}`)

	late := c.SendRaw("POST " + e2e.Nodes +
		" HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer secret-of-plain\r\nContent-Type: application/json\r\n" +
		fmt.Sprintf("Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", len(e2e.Named("plain"))))
	replies := bufio.NewReader(late)
	lateCode := func() int {
		response, err := http.ReadResponse(replies, nil)
		e2e.Check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	e2e.Equal(t, "interim status", lateCode(), http.StatusContinue)

	for name, agent := range map[string]*e2e.ScriptedAgent{"plain": plain, "held": held} {
		c.Delete(e2e.Nodes + "/" + name)
		agent.ExpectGet(http.StatusUnauthorized, "/api")
		agent.ExpectClose(websocket.ClosePolicyViolation)
	}
	e2e.Must(io.WriteString(late, e2e.Named("plain")))
	e2e.Equal(t, "a create that began before the delete", lateCode(), http.StatusForbidden)
	c.AwaitAdvertised()
	c.AwaitReady("held", corev1.ConditionUnknown)
	inviter.Expect(http.StatusConflict, http.MethodPost, e2e.JoinPath, e2e.JoinBody("held", "secret-of-held"))

	c.Create(e2e.Nodes, e2e.Named("plain"))
	plain.ExpectGet(http.StatusUnauthorized, e2e.AgentPath)
	c.Delete(e2e.Nodes + "/plain")
	inviter.Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody("plain", "its successor's"))
	plain.ExpectGet(http.StatusUnauthorized, e2e.AgentPath)
	e2e.Equal(t, "tokens", len(c.Get(e2e.Tokens+"?fieldSelector=spec.user=system:node:plain").Items), 1)
}

func TestABoardCannotUndoItsMarksOrWearOutTheCardThroughTheAPI(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	board := c.WithJoinToken().Join("a").ConnectAgent(`{"labels":{"room":"attic"}}`)
	c.AwaitReady("a", corev1.ConditionTrue)
	for _, metadata := range []string{
		`"labels":{"coracle.internal/agent":null}`, `"annotations":{"coracle.internal/agent-labels":null}`,
		`"finalizers":["example.com/stay"]`,
	} {
		for _, path := range []string{e2e.Nodes + "/a", e2e.Nodes + "/a/status"} {
			board.Expect(http.StatusForbidden, http.MethodPatch, path, `{"metadata":{`+metadata+`}}`, e2e.MergePatch)
		}
	}
	note := func(text string) string { return fmt.Sprintf(`{"metadata":{"annotations":{"note":%q}}}`, text) }
	board.Expect(http.StatusRequestEntityTooLarge, http.MethodPatch, e2e.Nodes+"/a", note(strings.Repeat("x", 250<<10)), e2e.MergePatch)
	written := 0
	for written < 100 {
		if e2e.Must(board.Try(http.MethodPatch, e2e.Nodes+"/a", note(fmt.Sprint(written)), e2e.MergePatch)).Code != http.StatusOK {
			break
		}
		written++
	}
	e2e.Equal(t, fmt.Sprintf("%d writes were taken; that is some but not all", written), written >= 30 && written < 100, true)
}

func TestTheJoinNameGetsTheAuthorityWhateverCertificateTheUserHas(t *testing.T) {
	t.Parallel()
	other := e2e.NewSigner()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: e2e.Must(x509.MarshalPKCS8PrivateKey(other.PrivateKey))})
	c := e2e.Start(t, server.Config{TLSCertFile: other.File(t), TLSKeyFile: e2e.WriteFile(t, string(key))})
	dialer := tls.Dialer{Config: &tls.Config{ServerName: "join.coracle.internal", InsecureSkipVerify: true}}
	conn := e2e.Must(dialer.DialContext(t.Context(), "tcp", c.Address()))
	defer conn.Close()
	chain := conn.(*tls.Conn).ConnectionState().PeerCertificates
	e2e.Equal(t, "certificates", len(chain), 2)
	e2e.Equal(t, "the second", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[1].Raw})), string(c.Config.CAData))
	e2e.Must(chain[0].Verify(x509.VerifyOptions{Roots: c.TLS.RootCAs, DNSName: "coracle.internal"}))
}
