package storage

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// restorable is a server that keeps its address when it is restored.
type restorable struct {
	*e2e.Cluster
	settings server.Config
	log      *e2e.Transcript
	file     string
}

func newRestorable(t *testing.T) *restorable {
	e2e.SQLiteOnly(t)
	t.Parallel()
	s := &restorable{log: new(e2e.Transcript), file: filepath.Join(t.TempDir(), "saved")}
	s.settings = server.Config{DataDir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(s.log, nil))}
	s.Cluster = e2e.Start(t, s.settings)
	s.settings.Listen = s.Address()
	return s
}

func (s *restorable) backUp() { e2e.MustRunOffline(s.T, "backup", s.settings.DataDir, s.file) }

func (s *restorable) restoreTo(dir string) (out string) {
	s.Stop()
	s.settings.DataDir, out = dir, e2e.MustRunOffline(s.T, "restore", dir, "--force", s.file)
	s.Cluster = e2e.Start(s.T, s.settings)
	return out
}

// board returns the settings of a new board, which has joined and stopped.
func (s *restorable) board(b e2e.Binary, name, token string) []string {
	env, _ := e2e.AgentSettings(s.T, s.Config.Host)
	b.Agent(s.T, env[:2], "--name", name, "--token", token).AwaitConnected().Stop()
	return env[:2]
}

func TestABoardThatJoinedAfterTheBackupComesBackToABlankCard(t *testing.T) {
	s, b := newRestorable(t), e2e.Build(t)
	early := s.CLI().JoinToken("--advertise mqtt")
	s.backUp()
	late := s.CLI().JoinToken("--advertise web")
	byItself := b.Agent(t, s.board(b, "by-itself", early))
	first, second := b.Agent(t, s.board(b, "first", late)), b.Agent(t, s.board(b, "second", late))
	removed := s.board(b, "removed", early)
	s.Delete(e2e.Nodes + "/removed")
	b.Agent(t, removed).ExpectExit(e2e.ExitNeedsChange, "has been revoked")

	s.restoreTo(t.TempDir())
	s.AwaitReadiness("by-itself", corev1.ConditionTrue)
	first.Log.Await(t, "keeps trying.*coracle token readmit first")
	s.log.Await(t, "coracle token readmit first")
	s.CLI().Run("token readmit first")
	s.AwaitReadiness("first", corev1.ConditionTrue)
	e2e.Equal(t, "it may advertise what it could", strings.Contains(s.SpecOf(s.TokenPathOf("first")), `"advertise":["web"]`), true)
	second.Log.Await(t, "coracle token readmit second")
	e2e.Equal(t, "Nodes", len(s.Get(e2e.Nodes).Items), 2)
	s.CLI().Run("token readmit --all")
	s.AwaitReadiness("second", corev1.ConditionTrue)

	// This one has been told of its removal, which the server has lost.
	b.Agent(t, removed, "--token", early).Log.Await(t, "keeps trying.*--id")
	s.Delete(e2e.Nodes + "/by-itself")
	byItself.ExpectExit(e2e.ExitNeedsChange, "has been revoked")
	e2e.Equal(t, "Nodes", len(s.Get(e2e.Nodes).Items), 2)
	e2e.Equal(t, "lines in the log about one board", strings.Count(s.log.String(), "readmit second"), 1)
}

func TestARestoreInPlaceKeepsNewBoardsAndKeepsRemovedOnesOut(t *testing.T) {
	s, b := newRestorable(t), e2e.Build(t)
	token := s.CLI().JoinToken("")
	before, replaced := s.board(b, "before", token), s.board(b, "replaced", token)
	s.backUp()
	after := s.board(b, "after", token)
	for _, name := range []string{"before", "replaced", "after"} { // while they are off, so each still has its receipt
		s.Delete(e2e.Nodes + "/" + name)
	}
	late := s.CLI().JoinToken("")
	kept, successor := s.board(b, "kept", late), s.board(b, "replaced", late)

	wantListed(t, s.restoreTo(s.settings.DataDir), "are kept", "kept", "replaced")
	s.CLI().Run("token readmit --all")
	for _, env := range [][]string{before, replaced, after} {
		b.Agent(t, env, "--token", token).ExpectExit(e2e.ExitNeedsChange, "has been revoked")
	}
	b.Agent(t, kept).AwaitConnected()
	b.Agent(t, successor).AwaitConnected()
	e2e.Equal(t, "Nodes", len(s.Get(e2e.Nodes).Items), 2)
}

func TestAReceiptIsGoodOnlyForItsOwnBoardAndAFreeName(t *testing.T) {
	s := newRestorable(t)
	inviter := s.WithJoinToken()
	s.backUp()
	receipt := inviter.Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "secret-of-a")).At("receipt")
	s.restoreTo(t.TempDir())
	knock := func(code int, board, receipt string) e2e.Object {
		t.Helper()
		return s.AsBoard(board).Expect(code, http.MethodGet, e2e.AgentPath, "", "Coracle-Joined: true",
			"Coracle-Receipt: "+receipt).Object()
	}
	e2e.Equal(t, "reason", knock(http.StatusUnauthorized, "b", receipt).Reason, "UnknownBoard")
	knock(http.StatusUnauthorized, "a", "x"+receipt)
	s.Create(e2e.Nodes, e2e.Named("a"))
	e2e.Equal(t, "it is told why", strings.Contains(knock(http.StatusUnauthorized, "a", receipt).Message, "the name is taken"), true)
	s.Delete(e2e.Nodes + "/a")
	knock(http.StatusBadRequest, "a", receipt) // it is let in, but this is no websocket
	e2e.Equal(t, "the board", s.AsBoard("a").WhoAmI(), "system:node:a")

	s.CLI().Run("token readmit --all")
	s.WithToken("coracle readmit all").Expect(http.StatusUnauthorized, http.MethodPost, e2e.JoinPath, e2e.JoinBody("c", "c"))
	for flags, saying := range map[string]string{
		"": "either", "a --all": "either", "a --id 12": "32 hex", "--all --id 12": "one name",
		"a --advertise web": "need --id", "A_": "not the name",
	} {
		s.CLI().Fails("token readmit "+flags, saying)
	}
}

func TestAnAgentOfTheLastReleaseIsNotStoppedByARestore(t *testing.T) {
	s := newRestorable(t)
	knock := func(code int, board string) e2e.Object {
		t.Helper()
		return s.AsBoard(board).Expect(code, http.MethodGet, e2e.AgentPath, "", "User-Agent: coracle-agent").Object()
	}
	knock(http.StatusUnauthorized, "joining") // without a restore, it can only be one whose join was cut short
	inviter := s.WithJoinToken()
	inviter.Join("removed")
	s.Delete(e2e.Nodes + "/removed")
	s.backUp()
	inviter.Join("lost")
	s.restoreTo(t.TempDir())

	knock(http.StatusUnauthorized, "removed")
	s.Create(e2e.Nodes, e2e.Named("joining"))
	s.WithToken(inviter.Config.BearerToken).Expect(http.StatusConflict, http.MethodPost, e2e.JoinPath,
		e2e.JoinBody("joining", "secret-of-joining"))
	knock(http.StatusUnauthorized, "joining")
	_, id, _ := strings.Cut(strings.TrimSuffix(knock(http.StatusServiceUnavailable, "lost").Message, "`"), "--id ")
	s.CLI().Run("token readmit lost --advertise mqtt --id " + id)
	knock(http.StatusServiceUnavailable, "stranger")
	knock(http.StatusBadRequest, "lost") // it is let in, but this is no websocket
	s.AsBoard("lost").ConnectAgent(e2e.HealthyReport(1, 1883))
	s.AwaitAdvertised("lost=192.0.2.1:1883")
}

func TestAnIdentityWithoutASoundReceiptGetsOne(t *testing.T) {
	s, b := newRestorable(t), e2e.Build(t)
	env := s.board(b, "a", s.CLI().JoinToken(""))
	path := strings.TrimPrefix(env[1], "CORACLE_DATA_DIR=") + "/identity.json"
	whole := string(e2e.Must(os.ReadFile(path)))
	for _, spoiled := range []string{`"other": "`, `"receipt": "\n`} {
		e2e.Check(t, os.WriteFile(path, []byte(strings.Replace(whole, `"receipt": "`, spoiled, 1)), 0o600))
		a := b.Agent(t, env).AwaitConnected()
		e2e.Eventually(t, "the identity has its receipt", func() bool { return string(e2e.Must(os.ReadFile(path))) == whole })
		a.Stop()
	}
}

func TestARestoreHandsNoBoardWhatWasMeantForAnother(t *testing.T) {
	s := newRestorable(t)
	inviter, once := s.WithJoinToken(), s.TokenFor("once", e2e.JoinSpec(`{"nodes":["stolen"]}`))
	inviter.Join("a")
	s.Create(e2e.Pods, `{"metadata":{"name":"for-a"},"spec":{"nodeName":"a","containers":[{"name":"c","image":"app:1"}]}}`)
	s.backUp()
	s.Delete(e2e.Nodes + "/a")
	s.Delete(e2e.Pods + "/for-a?gracePeriodSeconds=0")
	inviter.Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "successor"))
	once.Join("stolen")
	s.Delete(e2e.Nodes + "/stolen")

	wantListed(t, s.restoreTo(s.settings.DataDir), "names in use", "  a")
	s.WithToken("successor").ExpectGet(http.StatusUnauthorized, e2e.Pods+"/for-a")
	s.WithToken(once.Config.BearerToken).Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath,
		e2e.JoinBody("stolen", "another secret"))
}
