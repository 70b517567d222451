package e2e

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/coracle/coracle/server"
)

// referrer is an object that gives something to the node named NAME.
type referrer struct{ collection, fields string }

func referrers() []referrer {
	const (
		apps     = "/apis/apps/v1/namespaces/default/"
		batch    = "/apis/batch/v1/namespaces/default/"
		byName   = `"nodeName":"NAME"`
		byLabel  = `"nodeSelector":{"kubernetes.io/hostname":"NAME"}`
		hostTerm = `{"nodeSelectorTerms":[{"matchExpressions":[{"key":"kubernetes.io/hostname","operator":"In","values":["other","NAME"]}]}]}`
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
		{pods, pod(byName)}, {pods, pod(byLabel)}, {pods, pod(requiring(hostTerm))}, {pods, pod(requiring(nameTerm))},
		{roleBindings, binding}, {clusterBindings, binding},
		{apps + "deployments", workload(byLabel)}, {apps + "statefulsets", workload(byName)},
		{apps + "daemonsets", workload(requiring(hostTerm))}, {apps + "replicasets", workload(byName)},
		{"/api/v1/namespaces/default/replicationcontrollers", `"spec":{` + template(byName) + `}`},
		{batch + "jobs", job}, {batch + "cronjobs", `"spec":{"schedule":"@daily","jobTemplate":{` + job + `}}`},
		{"/api/v1/persistentvolumes",
			`"spec":{"capacity":{"storage":"1Gi"},"accessModes":["ReadWriteOnce"],"local":{"path":"/d"},` +
				`"nodeAffinity":{"required":` + hostTerm + `}}`},
		{"/api/v1/namespaces/default/persistentvolumeclaims",
			`"spec":{"accessModes":["ReadWriteOnce"],"resources":{"requests":{"storage":"1Gi"}}}`},
		{"/apis/storage.k8s.io/v1/volumeattachments", `"spec":{"attacher":"csi.example",` + byName + `,"source":{"persistentVolumeName":"v"}}`},
	}
}

func TestANewBoardInheritsNothingThatRefersToItsName(t *testing.T) {
	t.Parallel()
	log := new(transcript)
	c := start(t, server.Config{Logger: slog.New(slog.NewTextHandler(log, nil))})
	inviter := c.inviter()
	for i, r := range referrers() {
		name, object := fmt.Sprint("board-", i), fmt.Sprint("left-", i)
		inviter.enrol(name)
		metadata := fmt.Sprintf(`"metadata":{"name":%q,"annotations":{"volume.kubernetes.io/selected-node":"NAME"}}`, object)
		c.create(r.collection, strings.ReplaceAll("{"+metadata+","+r.fields+"}", "NAME", name))
		c.remove(nodes + "/" + name)

		resource := r.collection[strings.LastIndex(r.collection, "/")+1:]
		refusal := inviter.expect(http.StatusConflict, http.MethodPost, joinPath, joinBody(name, "a stranger's")).object().Message
		if !strings.Contains(refusal, "are "+resource) || !strings.Contains(refusal, "--node "+name) || strings.Contains(refusal, object) {
			t.Errorf("the refusal for %s is %q", resource, refusal)
		}
		log.await(t, resource+"/"+object)
		c.isRefused(http.StatusNotFound, nodes+"/"+name)
		inviter.enrol(name + "x")

		c.remove(r.collection + "/" + object + "?gracePeriodSeconds=0")
		c.awaitCode(http.StatusNotFound, r.collection+"/"+object)
		inviter.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody(name, "the next of "+name))
	}
}

func TestATokenForANameHandsItOverOnce(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.create(ownSecrets, named("key"))
	c.create(pods, podOn("p", "a", `"volumes":[{"name":"v","secret":{"secretName":"key"}}]`))
	inviter := c.withToken(c.operator().joinToken("--node a,b"))
	inviter.expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("c", "c"))
	inviter.enrol("a").read(ownSecrets + "/key")
	inviter.expect(http.StatusOK, http.MethodPost, joinPath, joinBody("a", "secret-of-a"))

	// This is what a power cut between the Node and the Token leaves.
	c.remove(c.tokenPathOf("a"))
	inviter.enrol("a")

	c.remove(nodes + "/a")
	c.patch(namedTokens+"/"+c.get(namedTokens + "?fieldSelector=spec.user=coracle:join").Items[0].Metadata.Name+"/status", `{"status":null}`)
	for _, secret := range []string{"secret-of-a", "another"} {
		inviter.expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("a", secret))
	}
	c.isRefused(http.StatusNotFound, nodes+"/a")
	inviter.enrol("b")

	c.operator().fails("token create --user ann --node a", "needs --join")
	c.operator().fails("token create --join --node ,", "needs a name")
	c.operator().fails("token create --join --node Not_a_name", "spec.join.nodes[0]")
}

func TestABoardCannotTakeAnotherNameAsItsHostnameLabel(t *testing.T) {
	t.Parallel()
	const foreign = `"labels":{"kubernetes.io/hostname":"b"}`
	c := start(t, server.Config{})
	inviter := c.inviter()
	inviter.expect(http.StatusForbidden, http.MethodPost, joinPath, joinBody("a", "a", foreign))
	board := inviter.enrol("a").reporting(`{` + foreign + `}`)
	board.isTold("only to its own name")
	equal(t, "the label", c.awaitReadiness("a", corev1.ConditionTrue).Labels[corev1.LabelHostname], "")
	board.expect(http.StatusForbidden, http.MethodPatch, nodes+"/a", `{"metadata":{`+foreign+`}}`, mergePatch)
	board.patch(nodes+"/a", `{"metadata":{"labels":{"kubernetes.io/hostname":"a"}}}`)
}

func TestAForgottenBoardInheritsOnlyWhenReadmittedByName(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	authority := newSigner()
	before := start(t, server.Config{DataDir: directoryWithCA(t, authority)})
	inviter := before.withToken(before.operator().joinToken("--node a"))
	receipt := inviter.expect(http.StatusCreated, http.MethodPost, joinPath, joinBody("a", "secret-of-a")).at("receipt")

	c := start(t, server.Config{DataDir: directoryWithCA(t, authority), Logger: slog.New(slog.DiscardHandler)})
	c.create(pods, podOn("p", "a", `"hostname":"p"`))
	knock := func(code int) string {
		return c.asBoard("a").expect(code, http.MethodGet, agentPath, "", "Coracle-Joined: true", "Coracle-Receipt: "+receipt).object().Message
	}
	c.operator().run("token readmit --all")
	if refusal := knock(http.StatusUnauthorized); !strings.Contains(refusal, "there are pods") || !strings.Contains(refusal, "readmit a") {
		t.Errorf("the refusal is %q", refusal)
	}
	c.operator().run("token readmit a")
	knock(http.StatusBadRequest) // it is let in, but is no websocket
	c.asBoard("a").read(pods + "/p")
}

func TestReplacingABoardsHardware(t *testing.T) {
	t.Parallel()
	b, c := build(t), start(t, server.Config{Logger: slog.New(slog.DiscardHandler)})
	c.create(pods, podOn("p", "board-1", `"hostname":"p"`))
	env, _ := agentSettings(t, c.config.Host)
	b.agent(t, append(env, "CORACLE_TOKEN="+c.operator().joinToken(""))).ends(1, "coracle token create --join --node board-1")
	b.agent(t, append(env, "CORACLE_TOKEN="+c.operator().joinToken("--node board-1"))).connects()
}
