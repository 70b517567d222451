package e2e

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coracle/coracle/server"
)

func TestARestoreGivesBackNoRoleThatWasTakenAway(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	const (
		inShop  = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings"
		binding = `{"metadata":{"name":%q},"roleRef":{"kind":"ClusterRole","name":"view"},"subjects":[%s]}`
	)
	dir, shelf := t.TempDir(), t.TempDir()
	c, tokens := start(t, server.Config{DataDir: dir}), map[string]string{}
	for _, name := range []string{"deleted", "left", "stayed", "renamed", "again"} {
		tokens[name] = c.user(name).config.BearerToken
	}
	c.create(clusterBindings, bindingOf("deleted", "view", "deleted"))
	c.create(roleBindings, fmt.Sprintf(binding, "team", `{"kind":"User","name":"left"},{"kind":"User","name":"stayed"}`))
	c.create(roleBindings, bindingOf("renamed", "view", "renamed"))
	c.create(roleBindings, bindingOf("again", "view", "again"))
	c.create(accounts, named("app"))
	c.create(roleBindings, fmt.Sprintf(binding, "app", `{"kind":"ServiceAccount","name":"app"}`))
	c.create("/api/v1/namespaces", named("shop"))
	c.create(inShop, bindingOf("staff", "view", "stayed"))
	c.create(clusterRoles, named("unused"))
	mustOperate(t, "backup", dir, shelf+"/old")

	for _, path := range []string{
		clusterBindings + "/deleted", roleBindings + "/renamed", roleBindings + "/again", roleBindings + "/app", accounts + "/app",
		"/api/v1/namespaces/shop", clusterRoles + "/unused",
	} {
		c.remove(path)
	}
	c.patch(roleBindings+"/team", `{"subjects":[{"kind":"User","name":"stayed"}]}`)
	c.create(roleBindings, bindingOf("new-name", "view", "renamed"))
	c.awaitCode(http.StatusNotFound, inShop+"/staff")
	mustOperate(t, "backup", dir, shelf+"/newer")
	c.create(roleBindings, bindingOf("again", "view", "again"))
	c.stop()

	out := mustOperate(t, "restore", dir, "--force", shelf+"/old")
	wantListed(t, out, "stay so", `ClusterRoleBinding "deleted"`, `RoleBinding "default/team", for the User "left"`)
	wantListed(t, out, "now grant", `RoleBinding "default/app"`, `RoleBinding "shop/staff"`, `ClusterRole "unused"`)
	mustOperate(t, "check", dir)
	c = start(t, server.Config{DataDir: dir})
	for _, name := range []string{"deleted", "left"} {
		c.withToken(tokens[name]).isRefused(http.StatusForbidden, configMaps)
	}
	for _, name := range []string{"stayed", "renamed", "again"} {
		c.withToken(tokens[name]).read(configMaps)
	}
	c.withToken(c.accountToken("app", "")).read(configMaps)
	c.read(inShop + "/staff")
	c.patch(roleBindings+"/team", `{"metadata":{"labels":{"still":"writable"}}}`)
	c.stop()

	mustOperate(t, "restore", dir, "--force", "--revive-revoked", shelf+"/old")
	start(t, server.Config{DataDir: dir}).withToken(tokens["deleted"]).read(configMaps)
}

func TestTakingARoleAwayIsBackedUpAtOnce(t *testing.T) {
	aboutSQLite(t)
	t.Parallel()
	config := server.Config{DataDir: t.TempDir(), BackupDir: t.TempDir()}
	c := start(t, config)
	c.create(roleBindings, bindingOf("changed", "view", "ann"))
	c.create(clusterBindings, bindingOf("deleted", "view", "ann"))
	awaitBackup := func(number string) {
		eventually(t, "there is backup "+number, func() bool {
			return strings.Contains(strings.Join(must(filepath.Glob(config.BackupDir+"/*.backup")), " "), "-"+number+"-")
		})
	}
	c.patch(roleBindings+"/changed", `{"subjects":[{"kind":"User","name":"bob"}]}`)
	awaitBackup("000001")
	c.remove(clusterBindings + "/deleted")
	awaitBackup("000002")
}
