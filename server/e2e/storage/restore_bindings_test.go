package storage

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/e2e"
)

func TestARestoreGivesBackNoRoleThatWasTakenAway(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	const (
		inShop  = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings"
		binding = `{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":"view"},"subjects":[%s]}`
	)
	dir, shelf := t.TempDir(), t.TempDir()
	c, tokens := e2e.Start(t, server.Config{DataDir: dir}), map[string]string{}
	for _, name := range []string{"deleted", "left", "stayed", "renamed", "again"} {
		tokens[name] = c.User(name).Config.BearerToken
	}
	c.Create(e2e.ClusterRoleBindings, e2e.BindingOf("deleted", "view", "deleted"))
	c.Create(e2e.RoleBindings, fmt.Sprintf(binding, "team", `{"kind":"User","name":"left"},{"kind":"User","name":"stayed"}`))
	c.Create(e2e.RoleBindings, e2e.BindingOf("renamed", "view", "renamed"))
	c.Create(e2e.RoleBindings, e2e.BindingOf("again", "view", "again"))
	c.Create(e2e.ServiceAccounts, e2e.Named("app"))
	c.Create(e2e.RoleBindings, fmt.Sprintf(binding, "app", `{"kind":"ServiceAccount","name":"app"}`))
	c.Create("/api/v1/namespaces", e2e.Named("shop"))
	c.Create(inShop, e2e.BindingOf("staff", "view", "stayed"))
	c.Create(e2e.ClusterRoles, e2e.Named("unused"))
	e2e.MustRunOffline(t, "backup", dir, shelf+"/old")

	for _, path := range []string{
		e2e.ClusterRoleBindings + "/deleted", e2e.RoleBindings + "/renamed", e2e.RoleBindings + "/again",
		e2e.RoleBindings + "/app", e2e.ServiceAccounts + "/app",
		"/api/v1/namespaces/shop", e2e.ClusterRoles + "/unused",
	} {
		c.Delete(path)
	}
	c.Patch(e2e.RoleBindings+"/team", `{"subjects":[{"kind":"User","name":"stayed"}]}`)
	c.Create(e2e.RoleBindings, e2e.BindingOf("new-name", "view", "renamed"))
	c.AwaitCode(http.StatusNotFound, inShop+"/staff")
	e2e.MustRunOffline(t, "backup", dir, shelf+"/newer")
	c.Create(e2e.RoleBindings, e2e.BindingOf("again", "view", "again"))
	c.Stop()

	out := e2e.MustRunOffline(t, "restore", dir, "--force", shelf+"/old")
	wantListed(t, out, "stay so", `ClusterRoleBinding "deleted"`, `RoleBinding "default/team", for the User "left"`)
	wantListed(t, out, "now grant", `RoleBinding "default/app"`, `RoleBinding "shop/staff"`, `ClusterRole "unused"`)
	e2e.MustRunOffline(t, "check", dir)
	c = e2e.Start(t, server.Config{DataDir: dir})
	for _, name := range []string{"deleted", "left"} {
		c.WithToken(tokens[name]).ExpectGet(http.StatusForbidden, e2e.ConfigMaps)
	}
	for _, name := range []string{"stayed", "renamed", "again"} {
		c.WithToken(tokens[name]).Read(e2e.ConfigMaps)
	}
	c.WithToken(c.AccountToken("app", "")).Read(e2e.ConfigMaps)
	c.Read(inShop + "/staff")
	c.Patch(e2e.RoleBindings+"/team", `{"metadata":{"labels":{"still":"writable"}}}`)
	c.Stop()

	e2e.MustRunOffline(t, "restore", dir, "--force", "--revive-revoked", shelf+"/old")
	e2e.Start(t, server.Config{DataDir: dir}).WithToken(tokens["deleted"]).Read(e2e.ConfigMaps)
}

func TestTakingARoleAwayIsBackedUpAtOnce(t *testing.T) {
	e2e.SQLiteOnly(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), BackupDir: t.TempDir()}
	c := e2e.Start(t, config)
	c.Create(e2e.RoleBindings, e2e.BindingOf("changed", "view", "ann"))
	c.Create(e2e.ClusterRoleBindings, e2e.BindingOf("deleted", "view", "ann"))
	awaitBackup := func(number string) {
		e2e.Eventually(t, "there is backup "+number, func() bool {
			return strings.Contains(strings.Join(e2e.Must(filepath.Glob(config.BackupDir+"/*.backup")), " "), "-"+number+"-")
		})
	}
	c.Patch(e2e.RoleBindings+"/changed", `{"subjects":[{"kind":"User","name":"bob"}]}`)
	awaitBackup("000001")
	c.Delete(e2e.ClusterRoleBindings + "/deleted")
	awaitBackup("000002")
}
