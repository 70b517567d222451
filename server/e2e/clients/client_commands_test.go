package clients

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

const revocationObjects = "/apis/coracle.internal/v1/certificaterevocations"

func createRoles(c *e2e.Cluster) {
	const rbac = "/apis/rbac.authorization.k8s.io/v1"
	c.Create(rbac+"/clusterroles", e2e.Named("wide"))
	c.Create(rbac+"/clusterroles", e2e.Named("both"))
	c.Create(rbac+"/namespaces/default/roles", e2e.Named("local"))
	c.Create(rbac+"/namespaces/default/roles", e2e.Named("both"))
}

func TestTokenCreateSendsOnlyTheHash(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	out, remarks := c.CLI().Run("token create --user Ops@Example")
	e2e.Equal(t, "the token stands alone", regexp.MustCompile(`^coracle_[A-Z2-7]{52}\n$`).MatchString(out), true)
	name, secret := c.Get(e2e.Tokens).Items[0].Metadata.Name, strings.TrimSpace(out)
	e2e.Equal(t, "the name is after the user, and is told",
		strings.HasPrefix(name, "ops-example-") && strings.Contains(remarks, name), true)
	stored := string(c.Expect(http.StatusOK, http.MethodGet, e2e.Tokens+"/"+name, "").Body)
	hash := fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))
	e2e.Equal(t, "the hash is stored", strings.Contains(stored, hash), true)
	table, _ := c.CLI().Run("token list -owide")
	e2e.Equal(t, "listed", regexp.MustCompile(`^NAME +USER .* GROUPS\n`+name+` +Ops@Example `).MatchString(table), true)
	e2e.Equal(t, "the secret is elsewhere", strings.Contains(stored+remarks+table, secret) || strings.Contains(table, hash), false)
}

func TestTokenCreateTakesItsFlagsAnywhere(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	createRoles(c)
	o := c.CLI()
	for line, want := range map[string]string{
		"token --kubeconfig FILE --user create create t --ttl 30d":     `{"user":"create","lifetimeSeconds":2592000}`,
		"token create --kubeconfig=FILE t --user=u --duration 1d1h":    `{"user":"u","lifetimeSeconds":90000}`,
		"token create t --user u --lifetime 1ms --group a,b --group c": `{"user":"u","groups":["a","b","c"],"lifetimeSeconds":1}`,
		"token create t --user u --group cn=ops,ou=groups":             `{"user":"u","groups":["cn=ops,ou=groups"]}`,
		"token create t --user system:node:b1":                         `{"user":"system:node:b1","groups":["system:nodes"]}`,
		"token create t --user u --role wide":                          `{"user":"u","role":{"kind":"ClusterRole","name":"wide"}}`,
		"token -ndefault create t --user u --role wide": `{"user":"u","role":{"kind":"ClusterRole",` +
			`"name":"wide","namespace":"default"}}`,
		"token create t --user u --role local -n default": `{"user":"u","role":{"kind":"Role",` +
			`"name":"local","namespace":"default"}}`,
		"token create t --user u --role role/both " +
			"--namespace default": `{"user":"u","role":{"kind":"Role","name":"both","namespace":"default"}}`,
		"token create t --user u --role ClusterRole/both " +
			"-n=default -o token": `{"user":"u","role":{"kind":"ClusterRole","name":"both","namespace":"default"}}`,
	} {
		o.Run(line)
		e2e.Equal(t, line, c.SpecOf(e2e.Tokens+"/t"), want)
		c.Delete(e2e.Tokens + "/t")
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
		o.Fails("token create "+flags, saying)
	}
	e2e.Equal(t, "tokens left", len(c.Get(e2e.Tokens).Items), 0)
}

func TestATokensKubeconfigHasNothingOfTheCallers(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	createRoles(c)
	own := e2e.Must(clientcmd.Load(c.Server.Kubeconfig()))
	for _, cluster := range own.Clusters {
		cluster.CertificateAuthority, cluster.CertificateAuthorityData = e2e.WriteFile(t, string(cluster.CertificateAuthorityData)), nil
		cluster.Server = strings.Replace(cluster.Server, "//", "//me:password@", 1)
	}
	out, _ := e2e.CLI{
		T: t, Kubeconfig: e2e.WriteFile(t, string(e2e.Must(clientcmd.Write(*own)))),
	}.Run("token create t --user u --role wide -n kube-public -o kubeconfig")
	made := e2e.Must(clientcmd.NewClientConfigFromBytes([]byte(out)))
	config := e2e.Must(made.ClientConfig())
	namespace, _, _ := made.Namespace()
	e2e.Equal(t, "the way there", config.Host+config.ServerName+string(config.CAData)+namespace,
		c.Config.Host+c.Config.ServerName+string(c.Config.CAData)+"kube-public")
	e2e.Equal(t, "has the caller's token", strings.Contains(out, c.Config.BearerToken), false)
	c.CLI().Run("token revoke " + config.BearerToken)
	c.Expect(http.StatusNotFound, http.MethodGet, e2e.Tokens+"/t", "")
}

// Only on its real standard output does a broken pipe kill a process, so the test runs itself as one.
func TestATokenThatCannotBePrintedIsRevoked(t *testing.T) {
	const variable = "E2E_TOKEN_KUBECONFIG"
	if kubeconfig := os.Getenv(variable); kubeconfig != "" {
		fmt.Fprintln(os.Stderr, e2e.CLI{T: t, Kubeconfig: kubeconfig}.RunTo(t.Context(), os.Stdout, os.Stderr, "token create --user u"))
		return
	}
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	reader, writer, err := os.Pipe()
	e2e.Check(t, err)
	defer writer.Close()
	e2e.Check(t, reader.Close())
	var remarks bytes.Buffer
	command := exec.CommandContext(t.Context(), e2e.Must(os.Executable()), "-test.run=^"+t.Name()+"$")
	command.Env, command.Stdout, command.Stderr = []string{variable + "=" + c.CLI().Kubeconfig}, writer, &remarks
	_ = command.Run() // it dies when it prints its own test result
	e2e.Equal(t, "said so in "+remarks.String(), strings.Contains(remarks.String(), "has been revoked"), true)
	e2e.Equal(t, "tokens left", len(c.Get(e2e.Tokens).Items), 0)
}

func TestTokenRevoke(t *testing.T) {
	t.Parallel()
	c := e2e.Start(t, server.Config{})
	o := c.CLI()
	secret, _ := o.Run("token create a --user u")
	secret = strings.TrimSpace(secret)
	for _, line := range []string{"b --user u", "c --user x,y=z", "d --user x,y=z", "e --user u"} {
		o.Run("token create " + line)
	}
	out, _ := o.Run("token revoke " + secret + " a")
	e2e.Equal(t, "by the token", out, "Revoked the token a.\n")
	for line, saying := range map[string]string{"revoke ": "neither", "": "no command", "create --user u ": "cannot name"} {
		e2e.Equal(t, "echoed", strings.Contains(o.Fails("token "+line+secret, saying), secret), false)
	}
	e2e.Equal(t, "echoed", strings.Contains(o.Fails("token revoke "+c.Config.BearerToken, "neither"), c.Config.BearerToken), false)
	out, _ = o.Run("token revoke --user x,y=z")
	e2e.Equal(t, "by user", out, "Revoked the token c.\nRevoked the token d.\n")
	o.Fails("token revoke --user nobody", "has no tokens")
	o.Fails("token revoke --user=", "empty")
	o.Fails("token revoke", "either")
	o.Fails("token revoke e --user u", "either")
	e2e.Equal(t, "a missing name fails", o.RunTo(t.Context(), io.Discard, io.Discard, "token revoke missing b") != nil, true)
	left := c.Get(e2e.Tokens).Items
	e2e.Equal(t, "left", fmt.Sprint(len(left), left[0].Metadata.Name), "1e")
}
