package e2e

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/tools/clientcmd"

	clientcli "github.com/coracle/coracle/client/cli"
	"github.com/coracle/coracle/server"
)

const (
	tokenObjects      = "/apis/coracle.internal/v1/tokens"
	revocationObjects = "/apis/coracle.internal/v1/certificaterevocations"
)

// operator runs the client's commands in this process, with one kubeconfig.
type operator struct {
	t          *testing.T
	kubeconfig string
}

func (c *cluster) operator() operator {
	return operator{c.t, writeFile(c.t, string(c.server.Kubeconfig()))}
}

func (o operator) runTo(ctx context.Context, out, remarks io.Writer, line string) error {
	app := &cli.App{
		Name: "coracle", Writer: out, ErrWriter: remarks, HideHelp: true,
		Commands: []*cli.Command{clientcli.Token(), clientcli.Watch(), clientcli.RevokeCertificate()},
	}
	for _, command := range slices.Concat(app.Commands, app.Commands[0].Subcommands) {
		command.HideHelp = true // the help flag is one variable, which parallel tests would share
	}
	if !strings.Contains(line, "FILE") {
		line += " --kubeconfig FILE"
	}
	args := strings.Fields("coracle " + line)
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "FILE", o.kubeconfig)
	}
	return app.RunContext(ctx, args)
}

func (o operator) run(line string) (out, remarks string) {
	o.t.Helper()
	var stdout, stderr bytes.Buffer
	check(o.t, o.runTo(o.t.Context(), &stdout, &stderr, line))
	return stdout.String(), stderr.String()
}

// fails returns the error of a command that must print nothing.
func (o operator) fails(line, saying string) string {
	o.t.Helper()
	ctx, cancel := context.WithTimeout(o.t.Context(), patience)
	defer cancel()
	var out bytes.Buffer
	err := o.runTo(ctx, &out, &out, line)
	if err == nil || !strings.Contains(err.Error(), saying) || out.Len() > 0 {
		o.t.Fatalf("%s: printed %q and gave %v, want an error with %q", line, out.String(), err, saying)
	}
	return err.Error()
}

func (c *cluster) specOf(path string) string {
	var stored struct{ Spec json.RawMessage }
	check(c.t, json.Unmarshal(c.expect(http.StatusOK, http.MethodGet, path, "").body, &stored))
	return regexp.MustCompile(`"sha256":"\w+",`).ReplaceAllString(string(stored.Spec), "")
}

func (c *cluster) createRoles() {
	const rbac = "/apis/rbac.authorization.k8s.io/v1"
	c.create(rbac+"/clusterroles", named("wide"))
	c.create(rbac+"/clusterroles", named("both"))
	c.create(rbac+"/namespaces/default/roles", named("local"))
	c.create(rbac+"/namespaces/default/roles", named("both"))
}

func TestTokenCreateSendsOnlyTheHash(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	out, remarks := c.operator().run("token create --user Ops@Example")
	equal(t, "the token stands alone", regexp.MustCompile(`^coracle_[A-Z2-7]{52}\n$`).MatchString(out), true)
	name, secret := c.get(tokenObjects).Items[0].Metadata.Name, strings.TrimSpace(out)
	equal(t, "the name is after the user, and is told", strings.HasPrefix(name, "ops-example-") && strings.Contains(remarks, name), true)
	stored := string(c.expect(http.StatusOK, http.MethodGet, tokenObjects+"/"+name, "").body)
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))
	equal(t, "the hash is stored", strings.Contains(stored, hash), true)
	table, _ := c.operator().run("token list -owide")
	equal(t, "listed", regexp.MustCompile(`^NAME +USER .* GROUPS\n`+name+` +Ops@Example `).MatchString(table), true)
	equal(t, "the secret is elsewhere", strings.Contains(stored+remarks+table, secret) || strings.Contains(table, hash), false)
}

func TestTokenCreateTakesItsFlagsAnywhere(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.createRoles()
	o := c.operator()
	for line, want := range map[string]string{
		"token --kubeconfig FILE --user create create t --ttl 30d":            `{"user":"create","lifetimeSeconds":2592000}`,
		"token create --kubeconfig=FILE t --user=u --duration 1d1h":           `{"user":"u","lifetimeSeconds":90000}`,
		"token create t --user u --lifetime 1ms --group a,b --group c":        `{"user":"u","groups":["a","b","c"],"lifetimeSeconds":1}`,
		"token create t --user u --group cn=ops,ou=groups":                    `{"user":"u","groups":["cn=ops,ou=groups"]}`,
		"token create t --user system:node:b1":                                `{"user":"system:node:b1","groups":["system:nodes"]}`,
		"token create t --user u --role wide":                                 `{"user":"u","role":{"kind":"ClusterRole","name":"wide"}}`,
		"token -ndefault create t --user u --role wide":                       `{"user":"u","role":{"kind":"ClusterRole","name":"wide","namespace":"default"}}`,
		"token create t --user u --role local -n default":                     `{"user":"u","role":{"kind":"Role","name":"local","namespace":"default"}}`,
		"token create t --user u --role role/both --namespace default":        `{"user":"u","role":{"kind":"Role","name":"both","namespace":"default"}}`,
		"token create t --user u --role ClusterRole/both -n=default -o token": `{"user":"u","role":{"kind":"ClusterRole","name":"both","namespace":"default"}}`,
	} {
		o.run(line)
		equal(t, line, c.specOf(tokenObjects+"/t"), want)
		c.remove(tokenObjects + "/t")
	}
	for flags, saying := range map[string]string{
		"":                                  "--user",
		"--user u -n default":               "needs --role",
		"--user u --role wide --namespace=": "--namespace is empty",
		"--user u --lifetime=":              "--lifetime is empty",
		"--user u --role both -n default":   "ambiguous",
		"--user u --role local":             "does not exist",
		"--user u --role none -n default":   "does not exist",
		"--user u --role ClusterRole/none":  "does not exist",
		"--user u --role Role/local":        "needs --namespace",
		"--user u --role Pod/x":             "not a name",
		"--user u --user v":                 "twice",
		"--user u --ttl 0":                  "above zero",
		"--user u --ttl -1h":                "above zero",
		"--user u --ttl 30":                 "above zero",
		"--user u --ttl 999999999d":         "lifetimeSeconds",
		"--user u -o yaml":                  "token or kubeconfig",
		"--user u a b":                      "one name",
		"--user u ../x":                     "cannot name",
		"--user u --colour":                 "unknown flag",
	} {
		o.fails("token create "+flags, saying)
	}
	equal(t, "tokens left", len(c.get(tokenObjects).Items), 0)
}

func TestATokensKubeconfigHasNothingOfTheCallers(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	c.createRoles()
	own := must(clientcmd.Load(c.server.Kubeconfig()))
	for _, cluster := range own.Clusters {
		cluster.CertificateAuthority, cluster.CertificateAuthorityData = writeFile(t, string(cluster.CertificateAuthorityData)), nil
		cluster.Server = strings.Replace(cluster.Server, "//", "//me:password@", 1)
	}
	out, _ := operator{t, writeFile(t, string(must(clientcmd.Write(*own))))}.run("token create t --user u --role wide -n kube-public -o kubeconfig")
	made := must(clientcmd.NewClientConfigFromBytes([]byte(out)))
	config := must(made.ClientConfig())
	namespace, _, _ := made.Namespace()
	equal(t, "the way there", config.Host+config.ServerName+string(config.CAData)+namespace, c.config.Host+c.config.ServerName+string(c.config.CAData)+"kube-public")
	equal(t, "has the caller's token", strings.Contains(out, c.config.BearerToken), false)
	c.operator().run("token revoke " + config.BearerToken)
	c.expect(http.StatusNotFound, http.MethodGet, tokenObjects+"/t", "")
}

// Only on its real standard output does a broken pipe kill a process, so the test runs itself as one.
func TestATokenThatCannotBePrintedIsRevoked(t *testing.T) {
	const variable = "E2E_TOKEN_KUBECONFIG"
	if kubeconfig := os.Getenv(variable); kubeconfig != "" {
		fmt.Fprintln(os.Stderr, operator{t, kubeconfig}.runTo(t.Context(), os.Stdout, os.Stderr, "token create --user u"))
		return
	}
	t.Parallel()
	c := start(t, server.Config{})
	reader, writer, err := os.Pipe()
	check(t, err)
	defer writer.Close()
	check(t, reader.Close())
	var remarks bytes.Buffer
	command := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
	command.Env, command.Stdout, command.Stderr = []string{variable + "=" + c.operator().kubeconfig}, writer, &remarks
	_ = command.Run() // it dies when it prints its own verdict
	equal(t, "said so in "+remarks.String(), strings.Contains(remarks.String(), "has been revoked"), true)
	equal(t, "tokens left", len(c.get(tokenObjects).Items), 0)
}

func TestTokenRevoke(t *testing.T) {
	t.Parallel()
	c := start(t, server.Config{})
	o := c.operator()
	secret, _ := o.run("token create a --user u")
	secret = strings.TrimSpace(secret)
	for _, line := range []string{"b --user u", "c --user x,y=z", "d --user x,y=z", "e --user u"} {
		o.run("token create " + line)
	}
	out, _ := o.run("token revoke " + secret + " a")
	equal(t, "by the token", out, "Revoked the token a.\n")
	for line, saying := range map[string]string{"revoke ": "neither", "": "no command", "create --user u ": "cannot name"} {
		equal(t, "echoed", strings.Contains(o.fails("token "+line+secret, saying), secret), false)
	}
	equal(t, "echoed", strings.Contains(o.fails("token revoke "+c.config.BearerToken, "neither"), c.config.BearerToken), false)
	out, _ = o.run("token revoke --user x,y=z")
	equal(t, "by user", out, "Revoked the token c.\nRevoked the token d.\n")
	o.fails("token revoke --user nobody", "has no tokens")
	o.fails("token revoke --user=", "empty")
	o.fails("token revoke", "either")
	o.fails("token revoke e --user u", "either")
	equal(t, "a missing name fails", o.runTo(t.Context(), io.Discard, io.Discard, "token revoke missing b") != nil, true)
	left := c.get(tokenObjects).Items
	equal(t, "left", fmt.Sprint(len(left), left[0].Metadata.Name), "1e")
}
