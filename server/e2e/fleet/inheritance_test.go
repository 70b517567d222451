package fleet

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

// referrer is an object that gives something to the node named NAME.
type referrer struct{ collection, fields string }

func referrers() []referrer {
	const (
		apps     = "/apis/apps/v1/namespaces/default/"
		batch    = "/apis/batch/v1/namespaces/default/"
		byName   = `"nodeName":"NAME"`
		byLabel  = `"nodeSelector":{"kubernetes.io/hostname":"NAME"}`
		hostTerm = `{"nodeSelectorTerms":[{"matchExpressions":[{"key":"kubernetes.io/hostname",` +
			`"operator":"In","values":["other","NAME"]}]}]}`
		nameTerm = `{"nodeSelectorTerms":[{"matchFields":[{"key":"metadata.name","operator":"In","values":["NAME"]}]}]}`
		binding  = `"roleRef":{"kind":"ClusterRole","name":"edit"},"subjects":[{"kind":"User","name":"system:node:NAME"}]`
	)
	pod := func(pin string) string { return `"spec":{` + pin + `,"containers":[{"name":"c","image":"app:1"}]}` }
	requiring := func(term string) string {
		return `"affinity":{"nodeAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":` + term + `}}`
	}
	template := func(pin string) string { return `"template":{"metadata":{"labels":{"a":"b"}},` + pod(pin) + `}` }
	workload := func(pin string) string { return `"spec":{"selector":{"matchLabels":{"a":"b"}},` + template(pin) + `}` }
	job := `"spec":{` + template(byName+`,"restartPolicy":"Never"`) + `}`
	return []referrer{
		{e2e.Pods, pod(byName)}, {e2e.Pods, pod(byLabel)}, {e2e.Pods, pod(requiring(hostTerm))}, {e2e.Pods, pod(requiring(nameTerm))},
		{e2e.RoleBindings, binding}, {e2e.ClusterRoleBindings, binding},
		{apps + "deployments", workload(byLabel)}, {apps + "statefulsets", workload(byName)},
		{apps + "daemonsets", workload(requiring(hostTerm))}, {apps + "replicasets", workload(byName)},
		{"/api/v1/namespaces/default/replicationcontrollers", `"spec":{` + template(byName) + `}`},
		{batch + "jobs", job}, {batch + "cronjobs", `"spec":{"schedule":"@daily","jobTemplate":{` + job + `}}`},
		{"/api/v1/persistentvolumes",
			`"spec":{"capacity":{"storage":"1Gi"},"accessModes":["ReadWriteOnce"],"local":{"path":"/d"},` +
				`"nodeAffinity":{"required":` + hostTerm + `}}`},
		{"/api/v1/namespaces/default/persistentvolumeclaims",
			`"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}`},
		{
			"/apis/storage.k8s.io/v1/volumeattachments",
			`"spec":{"attacher":"csi.example",` + byName + `,"source":{"persistentVolumeName":"v"}}`,
		},
	}
}

func TestANewBoardInheritsNothingThatRefersToItsName(t *testing.T) {
	t.Parallel()
	log := new(e2e.Transcript)
	c := e2e.Start(t, server.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	inviter := c.WithJoinToken()
	for i, r := range referrers() {
		name, object := fmt.Sprint("board-", i), fmt.Sprint("left-", i)
		inviter.Join(name)
		metadata := fmt.Sprintf(`"metadata":{"name":%q,"annotations":{"volume.kubernetes.io/selected-node":"NAME"}}`, object)
		c.Create(r.collection, strings.ReplaceAll("{"+metadata+","+r.fields+"}", "NAME", name))
		c.Delete(e2e.Nodes + "/" + name)

		resource := r.collection[strings.LastIndex(r.collection, "/")+1:]
		refusal := inviter.Expect(http.StatusConflict, http.MethodPost, e2e.JoinPath, e2e.JoinBody(name, "a stranger's")).Object().Message
		if !strings.Contains(refusal, "are "+resource) || !strings.Contains(refusal, "--node "+name) || strings.Contains(refusal, object) {
			t.Errorf("the refusal for %s is %q", resource, refusal)
		}
		log.Await(t, resource+"/"+object)
		c.ExpectGet(http.StatusNotFound, e2e.Nodes+"/"+name)
		inviter.Join(name + "x")

		c.Delete(r.collection + "/" + object + "?gracePeriodSeconds=0")
		c.AwaitCode(http.StatusNotFound, r.collection+"/"+object)
		inviter.Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody(name, "the next of "+name))
	}
}

func TestATokenForANameHandsItOverOnce(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	c.Create(e2e.Secrets, e2e.Named("key"))
	c.Create(e2e.Pods, e2e.PodOn("p", "a", `"volumes":[{"name":"v","secret":{"secretName":"key"}}]`))
	inviter := c.WithToken(c.CLI().JoinToken("--node a,b"))
	inviter.Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath, e2e.JoinBody("c", "c"))
	inviter.Join("a").Read(e2e.Secrets + "/key")
	inviter.Expect(http.StatusOK, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "secret-of-a"))

	// This is what a power cut between the Node and the Token leaves.
	c.Delete(c.TokenPathOf("a"))
	inviter.Join("a")

	c.Delete(e2e.Nodes + "/a")
	c.Patch(e2e.Tokens+"/"+c.Get(e2e.Tokens + "?fieldSelector=spec.user=coracle:join").Items[0].Metadata.Name+"/status", `{"status":null}`)
	for _, secret := range []string{"secret-of-a", "another"} {
		inviter.Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", secret))
	}
	c.ExpectGet(http.StatusNotFound, e2e.Nodes+"/a")
	inviter.Join("b")

	c.CLI().Fails("token create --user ann --node a", "needs --join")
	c.CLI().Fails("token create --join --node ,", "needs a name")
	c.CLI().Fails("token create --join --node Not_a_name", "spec.join.nodes[0]")
}

func TestABoardCannotTakeAnotherNameAsItsHostnameLabel(t *testing.T) {
	t.Parallel()
	const foreign = `"labels":{"kubernetes.io/hostname":"b"}`
	c := e2e.Start(t, server.Config{})
	inviter := c.WithJoinToken()
	inviter.Expect(http.StatusForbidden, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "a", foreign))
	board := inviter.Join("a").ConnectAgent(`{` + foreign + `}`)
	board.ExpectProblems("only to its own name")
	e2e.Equal(t, "the label", c.AwaitReadiness("a", corev1.ConditionTrue).Labels[corev1.LabelHostname], "")
	board.Expect(http.StatusForbidden, http.MethodPatch, e2e.Nodes+"/a", `{"metadata":{`+foreign+`}}`, e2e.MergePatch)
	board.Patch(e2e.Nodes+"/a", `{"metadata":{"labels":{"kubernetes.io/hostname":"a"}}}`)
}

func TestAForgottenBoardInheritsOnlyWhenReadmittedByName(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	authority := e2e.NewSigner()
	before := e2e.Start(t, server.Config{DataDir: e2e.DirectoryWithCA(t, authority)})
	inviter := before.WithToken(before.CLI().JoinToken("--node a"))
	receipt := inviter.Expect(http.StatusCreated, http.MethodPost, e2e.JoinPath, e2e.JoinBody("a", "secret-of-a")).At("receipt")

	c := e2e.Start(t, server.Config{DataDir: e2e.DirectoryWithCA(t, authority), Logger: slog.New(slog.DiscardHandler)})
	c.Create(e2e.Pods, e2e.PodOn("p", "a", `"hostname":"p"`))
	knock := func(code int) string {
		return c.AsBoard("a").Expect(code, http.MethodGet, e2e.AgentPath, "", "Coracle-Joined: true", "Coracle-Receipt: "+receipt).
			Object().Message
	}
	c.CLI().Run("token readmit --all")
	if refusal := knock(http.StatusUnauthorized); !strings.Contains(refusal, "there are pods") || !strings.Contains(refusal, "readmit a") {
		t.Errorf("the refusal is %q", refusal)
	}
	c.CLI().Run("token readmit a")
	knock(http.StatusBadRequest) // it is let in, but is no websocket
	c.AsBoard("a").Read(e2e.Pods + "/p")
}

func TestReplacingABoardsHardware(t *testing.T) {
	t.Parallel()
	b, c := e2e.Build(t), e2e.Start(t, server.Config{Logger: slog.New(slog.DiscardHandler)})
	c.Create(e2e.Pods, e2e.PodOn("p", "board-1", `"hostname":"p"`))
	env, _ := e2e.AgentSettings(t, c.Config.Host)
	b.Agent(t, append(env, "CORACLE_TOKEN="+c.CLI().JoinToken(""))).ExpectExit(1, "coracle token create --join --node board-1")
	b.Agent(t, append(env, "CORACLE_TOKEN="+c.CLI().JoinToken("--node board-1"))).AwaitConnected()
}
