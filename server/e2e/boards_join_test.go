package e2e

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
)

func withoutCollector() server.Config {
	return server.Config{DisabledControllers: []string{"garbage-collector"}}
}

func (c *cluster) tokenPathOf(board string) string {
	return namedTokens + "/" + c.get(namedTokens + "?fieldSelector=spec.user=system:node:" + board).Items[0].Metadata.Name
}

func TestAJoinTokenCanOnlyJoin(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	inviter := c.inviter()
	c.create(clusterBindings, bindingOf("too-much", "cluster-admin", "coracle:join"))
	for _, path := range []string{nodes, "/api", agentPath, joinPath} {
		inviter.isRefused(http.StatusForbidden, path)
	}
	board := inviter.enrol("a")
	equal(t, "the board", board.whoami(), "system:node:a")
	board.isRefused(http.StatusForbidden, mqttEndpoints)
	for _, other := range []*cluster{c, board, c.user("somebody")} {
		other.expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("b", "b"))
	}
	c.expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("b", "b"), "Impersonate-User: coracle:join")
	c.isRefused(http.StatusForbidden, agentPath)
	c.nodeIdentity("kubelet").isRefused(http.StatusForbidden, agentPath)
	board.isRefused(http.StatusBadRequest, agentPath) // no websocket

	for _, spec := range []string{
		`"user":"coracle:join","join":{}`,
		`"user":"admin","lifetimeSeconds":9,"join":{}`,
		`"groups":["system:masters"],` + joinSpec(`{}`),
		`"role":{"kind":"ClusterRole","name":"view"},` + joinSpec(`{}`),
		joinSpec(`{"advertise":["Not a name"]}`),
		joinSpec(`{"advertise":["kubernetes"]}`),
		joinSpec(`{"namespace":"a/b"}`),
		`"user":"somebody","agent":{"nodeUID":"1"}`,
	} {
		c.expect(http.StatusUnprocessableEntity, http.MethodPost, namedTokens, tokenObject("bad", "bad", spec))
	}
}

func TestMakingAJoinTokenTakesTheRightsThatItGives(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	rights := []string{
		rule("impersonate", "", "users"), rule("impersonate", "", "groups"), rule("create", "", "nodes"),
		rule("create", "", "endpoints"), rule("update", "", "endpoints"),
	}
	for missing := range len(rights) + 1 {
		name, want := fmt.Sprint("maker-", missing), http.StatusCreated
		held := []string{rule("create", "coracle.internal", "tokens"), `{"verbs":["impersonate"],"apiGroups":[""],"resources":["users"],"resourceNames":["coracle:join"]}`}
		for i, right := range rights {
			if i == missing {
				want = http.StatusForbidden
			} else {
				held = append(held, right)
			}
		}
		c.grant(name, name, held...)
		c.user(name).expect(want, http.MethodPost, namedTokens, tokenObject("made", "made", joinSpec(`{"advertise":["mqtt"]}`)))
	}
	c.grant("forger", "forger", rule("create", "coracle.internal", "tokens"), rights[0], rights[1])
	c.user("forger").expect(http.StatusForbidden, http.MethodPost, namedTokens,
		tokenObject("forged", "forged", `"user":"system:node:a","groups":["system:nodes"],"agent":{"nodeUID":"1","advertise":["mqtt"]}`))
}

func TestABadJoinLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	inviter := c.inviter()
	for body, code := range map[string]int{
		`{"name":`:                                http.StatusBadRequest,
		`{"name":"a","sha256":"00"}`:              http.StatusUnprocessableEntity,
		joinBody("Not,a=name", "a"):               http.StatusUnprocessableEntity,
		joinBody("a", "a", `"labels":{"a b":""}`): http.StatusUnprocessableEntity,
		joinBody("a", "a", `"labels":{"node-role.kubernetes.io/boss":""}`): http.StatusForbidden,
		joinBody("a", "a", `"labels":{"coracle.internal/agent":"x"}`):      http.StatusForbidden,
		joinBody("a", "a", `"advertise":["mqtt","db"]`):                    http.StatusForbidden,
		joinBody("a", inviter.config.BearerToken):                          http.StatusForbidden,
		joinBody("a", "a") + strings.Repeat(" ", 40<<10):                   http.StatusRequestEntityTooLarge,
	} {
		equal(t, "kind", inviter.expect(code, http.MethodPost, joinPath, body).object().Kind, "Status")
	}
	equal(t, "nodes", len(c.get(nodes).Items), 0)
	inviter.enrol(strings.Repeat("long-name.", 25) + "end")

	forgetful := start(t, server.Config{InMemoryResources: []string{"nodes"}})
	forgetful.inviter().expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("a", "a"))
}

func TestAJoinCannotTakeOverAName(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	inviter := c.inviter()
	inviter.enrol("joined")
	c.create(nodes, named("unmanaged"))
	c.nodeIdentity("has-a-token")
	revoked := inviter.enrol("revoked").reporting(`{}`)
	c.awaitReady("revoked", corev1.ConditionTrue)
	c.remove(c.tokenPathOf("revoked"))
	revoked.isClosedWith(websocket.ClosePolicyViolation)
	c.awaitReady("revoked", corev1.ConditionUnknown)
	before := c.headRevision()
	for _, name := range []string{"joined", "unmanaged", "has-a-token", "revoked"} {
		inviter.expect(http.StatusConflict, http.MethodPost, joinPath, joinBody(name, "another secret"))
	}
	inviter.expect(http.StatusConflict, http.MethodPost, joinPath, joinBody("revoked", "secret-of-revoked"))
	inviter.expect(http.StatusOK, http.MethodPost, joinPath, joinBody("joined", "secret-of-joined"))
	equal(t, "revision", c.headRevision(), before)

	// This is what a power cut between the Node and the Token leaves.
	c.remove(c.tokenPathOf("joined"))
	inviter.expect(http.StatusConflict, http.MethodPost, joinPath, joinBody("joined", "another secret"))
	equal(t, "the board", inviter.enrol("joined").whoami(), "system:node:joined")
}

func TestConcurrentJoinsOfOneNameHaveOneWinner(t *testing.T) {
	t.Parallel()
	inviter := start(t, server.Config{}).inviter()
	for round := range 10 {
		name := fmt.Sprint("board-", round)
		var codes [4][2]int // each board asks twice
		var joining sync.WaitGroup
		for i := range 8 {
			joining.Go(func() {
				codes[i/2][i%2] = must(inviter.try(http.MethodPost, joinPath, joinBody(name, fmt.Sprint(name, i/2)))).code
			})
		}
		joining.Wait()
		winners := 0
		for i, pair := range codes {
			board := inviter.withToken(fmt.Sprint(name, i))
			if pair == [2]int{http.StatusConflict, http.StatusConflict} {
				board.isRefused(http.StatusUnauthorized, "/api")
				continue
			}
			winners++
			equal(t, "the winner's codes, added", pair[0]+pair[1], http.StatusCreated+http.StatusOK)
			board.get(nodes + "/" + name)
		}
		equal(t, "winners", winners, 1)
	}
}

func TestDeletingItsNodeRevokesABoard(t *testing.T) {
	t.Parallel()
	c := start(t, withoutCollector())
	inviter := c.inviter()
	plain, held := inviter.enrol("plain").reporting(serving(1, 1883)), inviter.enrol("held").reporting(serving(2, 1883))
	c.awaitAdvertised("plain=192.0.2.1:1883", "held=192.0.2.2:1883")
	c.patch(nodes+"/held", `{"metadata":{"finalizers":["example.com/hold"]}}`)

	late := c.raw("POST " + nodes + " HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer secret-of-plain\r\nContent-Type: application/json\r\n" +
		fmt.Sprintf("Content-Length: %d\r\nExpect: 100-continue\r\n\r\n", len(named("plain"))))
	replies := bufio.NewReader(late)
	lateCode := func() int {
		response, err := http.ReadResponse(replies, nil)
		check(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	equal(t, "interim status", lateCode(), http.StatusContinue)

	for name, agent := range map[string]*scriptedAgent{"plain": plain, "held": held} {
		c.remove(nodes + "/" + name)
		agent.isRefused(http.StatusUnauthorized, "/api")
		agent.isClosedWith(websocket.ClosePolicyViolation)
	}
	must(io.WriteString(late, named("plain")))
	equal(t, "a create that began before the delete", lateCode(), http.StatusForbidden)
	c.awaitAdvertised()
	c.awaitReady("held", corev1.ConditionUnknown)
	inviter.expect(http.StatusConflict, http.MethodPost, joinPath, joinBody("held", "secret-of-held"))

	c.create(nodes, named("plain"))
	plain.isRefused(http.StatusUnauthorized, agentPath)
	c.remove(nodes + "/plain")
	inviter.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody("plain", "its successor's"))
	plain.isRefused(http.StatusUnauthorized, agentPath)
	equal(t, "tokens", len(c.get(namedTokens+"?fieldSelector=spec.user=system:node:plain").Items), 1)
}

func TestABoardCannotUndoItsMarksOrWearOutTheCardThroughTheAPI(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	board := c.inviter().enrol("a").reporting(`{"labels":{"room":"attic"}}`)
	c.awaitReady("a", corev1.ConditionTrue)
	for _, metadata := range []string{
		`"labels":{"coracle.internal/agent":null}`, `"annotations":{"coracle.internal/agent-labels":null}`, `"finalizers":["example.com/stay"]`,
	} {
		for _, path := range []string{nodes + "/a", nodes + "/a/status"} {
			board.expect(http.StatusForbidden, http.MethodPatch, path, `{"metadata":{`+metadata+`}}`, mergePatch)
		}
	}
	note := func(text string) string { return fmt.Sprintf(`{"metadata":{"annotations":{"note":%q}}}`, text) }
	board.expect(http.StatusRequestEntityTooLarge, http.MethodPatch, nodes+"/a", note(strings.Repeat("x", 250<<10)), mergePatch)
	written := 0
	for ; written < 100 && must(board.try(http.MethodPatch, nodes+"/a", note(fmt.Sprint(written)), mergePatch)).code == http.StatusOK; written++ {
		continue
	}
	equal(t, fmt.Sprintf("%d writes were taken; that is some but not all", written), written >= 30 && written < 100, true)
}

func TestTheJoinNameGetsTheAuthorityWhateverCertificateTheUserHas(t *testing.T) {
	t.Parallel()
	other := newSigner()
	key := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(other.PrivateKey))})
	c := start(t, server.Config{TLSCertFile: other.file(t), TLSKeyFile: writeFile(t, string(key))})
	dialer := tls.Dialer{Config: &tls.Config{ServerName: "join.coracle.internal", InsecureSkipVerify: true}}
	conn := must(dialer.DialContext(t.Context(), "tcp", c.address()))
	defer conn.Close()
	chain := conn.(*tls.Conn).ConnectionState().PeerCertificates
	equal(t, "certificates", len(chain), 2)
	equal(t, "the second", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: chain[1].Raw})), string(c.config.CAData))
	must(chain[0].Verify(x509.VerifyOptions{Roots: c.tls.RootCAs, DNSName: "coracle.internal"}))
}
