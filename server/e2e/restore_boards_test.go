package e2e

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
)

// restorable is a server that keeps its address when it is restored.
type restorable struct {
	*cluster
	settings server.Config
	log      *transcript
	file     string
}

func newRestorable(t *testing.T) *restorable {
	aboutSQLite(t)
	t.Parallel()
	s := &restorable{log: new(transcript), file: filepath.Join(t.TempDir(), "saved")}
	s.settings = server.Config{DataDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(s.log, nil))}
	s.cluster = start(t, s.settings)
	s.settings.Listen = s.address()
	return s
}

func (s *restorable) backUp() { mustOperate(s.t, "backup", s.settings.DataDir, s.file) }

func (s *restorable) restoreTo(dir string) (out string) {
	s.stop()
	s.settings.DataDir, out = dir, mustOperate(s.t, "restore", dir, "--force", s.file)
	s.cluster = start(s.t, s.settings)
	return out
}

// board returns the settings of a new board, which has joined and stopped.
func (s *restorable) board(b binary, name, token string) []string {
	env, _ := agentSettings(s.t, s.config.Host)
	b.agent(s.t, env[:2], "--name", name, "--token", token).connects().stop()
	return env[:2]
}

func TestABoardThatJoinedAfterTheBackupComesBackToABlankCard(t *testing.T) {
	s, b := newRestorable(t), build(t)
	early := s.operator().joinToken("--advertise mqtt")
	s.backUp()
	late := s.operator().joinToken("--advertise web")
	byItself := b.agent(t, s.board(b, "by-itself", early))
	first, second := b.agent(t, s.board(b, "first", late)), b.agent(t, s.board(b, "second", late))
	removed := s.board(b, "removed", early)
	s.remove(nodes + "/removed")
	b.agent(t, removed).ends(needsChange, "has been revoked")

	s.restoreTo(t.TempDir())
	s.awaitReadiness("by-itself", corev1.ConditionTrue)
	first.log.await(t, "keeps trying.*coracle token readmit first")
	s.log.await(t, "coracle token readmit first")
	s.operator().run("token readmit first")
	s.awaitReadiness("first", corev1.ConditionTrue)
	equal(t, "it may advertise what it could", strings.Contains(s.specOf(s.tokenPathOf("first")), `"advertise":["web"]`), true)
	second.log.await(t, "coracle token readmit second")
	equal(t, "Nodes", len(s.get(nodes).Items), 2)
	s.operator().run("token readmit --all")
	s.awaitReadiness("second", corev1.ConditionTrue)

	// This one has been told of its removal, which the server has lost.
	b.agent(t, removed, "--token", early).log.await(t, "keeps trying.*--id")
	s.remove(nodes + "/by-itself")
	byItself.ends(needsChange, "has been revoked")
	equal(t, "Nodes", len(s.get(nodes).Items), 2)
	equal(t, "lines in the log about one board", strings.Count(s.log.String(), "readmit second"), 1)
}

func TestARestoreInPlaceKeepsNewBoardsAndKeepsRemovedOnesOut(t *testing.T) {
	s, b := newRestorable(t), build(t)
	token := s.operator().joinToken("")
	before, replaced := s.board(b, "before", token), s.board(b, "replaced", token)
	s.backUp()
	after := s.board(b, "after", token)
	for _, name := range []string{"before", "replaced", "after"} { // while they are off, so each still has its receipt
		s.remove(nodes + "/" + name)
	}
	late := s.operator().joinToken("")
	kept, successor := s.board(b, "kept", late), s.board(b, "replaced", late)

	wantListed(t, s.restoreTo(s.settings.DataDir), "are kept", "kept", "replaced")
	s.operator().run("token readmit --all")
	for _, env := range [][]string{before, replaced, after} {
		b.agent(t, env, "--token", token).ends(needsChange, "has been revoked")
	}
	b.agent(t, kept).connects()
	b.agent(t, successor).connects()
	equal(t, "Nodes", len(s.get(nodes).Items), 2)
}

func TestAReceiptIsGoodOnlyForItsOwnBoardAndAFreeName(t *testing.T) {
	s := newRestorable(t)
	inviter := s.inviter()
	s.backUp()
	receipt := inviter.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody("a", "secret-of-a")).at("receipt")
	s.restoreTo(t.TempDir())
	knock := func(code int, board, receipt string) object {
		t.Helper()
		return s.asBoard(board).expect(code, http.MethodGet, agentPath, "", "Coracle-Joined: true", "Coracle-Receipt: "+receipt).object()
	}
	equal(t, "reason", knock(http.StatusUnauthorized, "b", receipt).Reason, "UnknownBoard")
	knock(http.StatusUnauthorized, "a", "x"+receipt)
	s.create(nodes, named("a"))
	equal(t, "it is told why", strings.Contains(knock(http.StatusUnauthorized, "a", receipt).Message, "the name is taken"), true)
	s.remove(nodes + "/a")
	knock(http.StatusBadRequest, "a", receipt) // it is let in, but this is no websocket
	equal(t, "the board", s.asBoard("a").whoami(), "system:node:a")

	s.operator().run("token readmit --all")
	s.withToken("coracle readmit all").expect(http.StatusUnauthorized, http.MethodPost, joinPath, joinBody("c", "c"))
	for flags, saying := range map[string]string{
		"": "either", "a --all": "either", "a --id 12": "32 hex", "--all --id 12": "one name",
		"a --advertise web": "need --id", "A_": "not the name",
	} {
		s.operator().fails("token readmit "+flags, saying)
	}
}

func TestAnAgentOfTheLastReleaseIsNotStoppedByARestore(t *testing.T) {
	s := newRestorable(t)
	knock := func(code int, board string) object {
		t.Helper()
		return s.asBoard(board).expect(code, http.MethodGet, agentPath, "", "User-Agent: coracle-agent").object()
	}
	knock(http.StatusUnauthorized, "joining") // without a restore, it can only be one whose join was cut short
	inviter := s.inviter()
	inviter.enrol("removed")
	s.remove(nodes + "/removed")
	s.backUp()
	inviter.enrol("lost")
	s.restoreTo(t.TempDir())

	knock(http.StatusUnauthorized, "removed")
	s.create(nodes, named("joining"))
	s.withToken(inviter.config.BearerToken).expect(http.StatusConflict, http.MethodPost, joinPath, joinBody("joining", "secret-of-joining"))
	knock(http.StatusUnauthorized, "joining")
	_, id, _ := strings.Cut(strings.TrimSuffix(knock(http.StatusServiceUnavailable, "lost").Message, "`"), "--id ")
	s.operator().run("token readmit lost --advertise mqtt --id " + id)
	knock(http.StatusServiceUnavailable, "stranger")
	knock(http.StatusBadRequest, "lost") // it is let in, but this is no websocket
	s.asBoard("lost").reporting(serving(1, 1883))
	s.awaitAdvertised("lost=192.0.2.1:1883")
}

func TestAnIdentityWithoutASoundReceiptGetsOne(t *testing.T) {
	s, b := newRestorable(t), build(t)
	env := s.board(b, "a", s.operator().joinToken(""))
	path := strings.TrimPrefix(env[1], "CORACLE_DATA_DIR=") + "/identity.json"
	whole := string(must(os.ReadFile(path)))
	for _, spoiled := range []string{`"other": "`, `"receipt": "\n`} {
		check(t, os.WriteFile(path, []byte(strings.Replace(whole, `"receipt": "`, spoiled, 1)), 0o600))
		a := b.agent(t, env).connects()
		eventually(t, "the identity has its receipt", func() bool { return string(must(os.ReadFile(path))) == whole })
		a.stop()
	}
}

func TestARestoreHandsNoBoardWhatWasMeantForAnother(t *testing.T) {
	s := newRestorable(t)
	inviter, once := s.inviter(), s.tokenFor("once", joinSpec(`{"nodes":["stolen"]}`))
	inviter.enrol("a")
	s.create(pods, `{"metadata":{"name":"for-a"},"spec":{"nodeName":"a","containers":[{"name":"c","image":"app:1"}]}}`)
	s.backUp()
	s.remove(nodes + "/a")
	s.remove(pods + "/for-a?gracePeriodSeconds=0")
	inviter.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody("a", "successor"))
	once.enrol("stolen")
	s.remove(nodes + "/stolen")

	wantListed(t, s.restoreTo(s.settings.DataDir), "names in use", "  a")
	s.withToken("successor").isRefused(http.StatusUnauthorized, pods+"/for-a")
	s.withToken(once.config.BearerToken).expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("stolen", "another secret"))
}
