package credentials

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/server/internal/datadir"
)

// Kubeconfig returns the administrator's kubeconfig for a server at url. It asks for InternalName,
// so a copy works at any address that leads here, and whether or not the server has the user's own certificate.
func (id *Identity) Kubeconfig(url string) []byte {
	return fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: coracle
clusters:
- name: coracle
  cluster:
    server: %s
    tls-server-name: %s
    certificate-authority-data: %s
users:
- name: coracle-admin
  user:
    token: %q
contexts:
- name: coracle
  context:
    cluster: coracle
    user: coracle-admin
`, url, InternalName, base64.StdEncoding.EncodeToString(id.certificatePEM), id.adminToken)
}

// SaveKubeconfig writes the kubeconfig unless the one there still leads here: kubectl keeps settings in it.
func (id *Identity) SaveKubeconfig(dir *datadir.Dir, url string) error {
	if saved, err := dir.Read(datadir.Kubeconfig); err == nil && id.leadsHere(saved, url) {
		return nil
	}
	return dir.Write(datadir.Kubeconfig, id.Kubeconfig(url))
}

func (id *Identity) leadsHere(kubeconfig []byte, url string) bool {
	type cluster struct {
		Cluster struct {
			Server     string
			ServerName string `json:"tls-server-name"`
			Authority  []byte `json:"certificate-authority-data"`
		}
	}
	type user struct{ User struct{ Token string } }
	var saved struct {
		Clusters []cluster
		Users    []user
		Contexts []struct {
			Context struct{ Cluster, User string }
		}
	}
	return yaml.Unmarshal(kubeconfig, &saved) == nil && len(saved.Contexts) > 0 && saved.Contexts[0].Context.User != "" &&
		slices.ContainsFunc(saved.Users, func(u user) bool { return id.IsAdminToken(u.User.Token) }) &&
		slices.ContainsFunc(saved.Clusters, func(c cluster) bool {
			return c.Cluster.Server == url && c.Cluster.ServerName == InternalName && bytes.Equal(c.Cluster.Authority, id.certificatePEM)
		})
}
