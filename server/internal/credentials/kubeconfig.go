package credentials

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/coracle/coracle/server/internal/datadir"
)

// adminUser names the administrator's entry in a kubeconfig.
const adminUser = "coracle-admin"

// Kubeconfig returns the administrator's kubeconfig for a server at url.
func (id *Identity) Kubeconfig(url string) []byte {
	return id.kubeconfig(url, adminUser, fmt.Sprintf("token: %q", id.adminToken))
}

// KubeconfigWith returns one that has a client certificate instead.
func (id *Identity) KubeconfigWith(url string, client *ClientCertificate) []byte {
	return id.kubeconfig(url, "coracle-"+client.Serial, fmt.Sprintf("client-certificate-data: %s\n    client-key-data: %s",
		base64.StdEncoding.EncodeToString(client.Certificate), base64.StdEncoding.EncodeToString(client.Key)))
}

// kubeconfig asks for InternalName, so a copy works at any address that leads here,
// and whether or not the server has the user's own certificate.
func (id *Identity) kubeconfig(url, user, credential string) []byte {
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
- name: %[4]s
  user:
    %[5]s
contexts:
- name: coracle
  context:
    cluster: coracle
    user: %[4]s
`, url, InternalName, base64.StdEncoding.EncodeToString(id.certificatePEM), user, credential)
}

// SaveKubeconfig writes the kubeconfig unless the one there still has this server's address and credentials: kubectl keeps settings in it.
func (id *Identity) SaveKubeconfig(dir *datadir.Dir, url string) error {
	saved := readKubeconfig(dir)
	isCurrent := slices.ContainsFunc(saved.Clusters, func(c savedCluster) bool {
		return c.Cluster.Server == url && c.Cluster.ServerName == InternalName && bytes.Equal(c.Cluster.Authority, id.certificatePEM)
	})
	if isCurrent && saved.hasToken(id.adminToken) && len(saved.Contexts) > 0 && saved.Contexts[0].Context.User != "" {
		return nil
	}
	return dir.WriteEvenIfFull(datadir.Kubeconfig, id.Kubeconfig(url))
}

// AddressIn returns the URL of the server's own entry in a directory's kubeconfig, to which kubectl may have added others.
func AddressIn(dir *datadir.Dir, fallback string) string {
	clusters := readKubeconfig(dir).Clusters
	for _, entry := range clusters {
		if entry.Cluster.Server != "" && (entry.Name == "coracle" || len(clusters) == 1) {
			return entry.Cluster.Server
		}
	}
	return fallback
}

type savedKubeconfig struct {
	Clusters []savedCluster
	Users    []savedUser
	Contexts []struct {
		Context struct{ Cluster, User string }
	}
}

type savedCluster struct {
	Name    string
	Cluster struct {
		Server     string
		ServerName string `json:"tls-server-name"`
		Authority  []byte `json:"certificate-authority-data"`
	}
}

type savedUser struct {
	Name string
	User struct{ Token string }
}

// AdminTokensIn returns the tokens of the administrator's entries in a kubeconfig. A damaged one has none.
func AdminTokensIn(kubeconfig []byte) (tokens [][]byte) {
	var saved struct{ Users []savedUser }
	_ = yaml.Unmarshal(kubeconfig, &saved) // what could be read still counts
	for _, user := range saved.Users {
		if user.Name == adminUser {
			tokens = append(tokens, []byte(user.User.Token))
		}
	}
	return tokens
}

// readKubeconfig returns an empty one for a file that is missing or damaged.
func readKubeconfig(dir *datadir.Dir) (saved savedKubeconfig) {
	if content, err := dir.Read(datadir.Kubeconfig); err != nil || yaml.Unmarshal(content, &saved) != nil {
		return savedKubeconfig{}
	}
	return saved
}

func (k savedKubeconfig) hasToken(token []byte) bool {
	return slices.ContainsFunc(k.Users, func(u savedUser) bool { return u.User.Token == string(token) })
}
