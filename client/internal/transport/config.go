package transport

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Config has the fields of client.Config, which converts to it.
type Config struct {
	URL              string
	URLs             []string
	CA               []byte
	ServerName       string
	Token            string
	Certificate, Key []byte
}

// New makes a client without a kubeconfig.
func New(c Config) (*Client, error) {
	urls := c.URLs
	if c.URL != "" || len(urls) == 0 {
		urls = slices.Concat([]string{c.URL}, urls)
	}
	if err := checkURLs(urls); err != nil {
		return nil, err
	}
	return openChecked(&rest.Config{
		Host: urls[0], BearerToken: c.Token,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.CA, ServerName: c.ServerName, CertData: c.Certificate, KeyData: c.Key},
	}, urls, metav1.NamespaceDefault)
}

// Load reads a kubeconfig. With no path it looks where kubectl does, and with no context it takes the current one.
// Any URLs replace the kubeconfig's servers.
func Load(path, context string, urls ...string) (*Client, error) {
	if err := checkURLs(urls); err != nil {
		return nil, err
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = path, nil, false
	config, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if clientcmdapi.IsConfigEmpty(config) {
		searched := strings.Join(rules.GetLoadingPrecedence(), " or ")
		return nil, fmt.Errorf("there is no kubeconfig in %s; name one, or set KUBECONFIG", searched)
	}
	return fromKubeconfig(config, context, urls)
}

// Parse takes the content of a kubeconfig.
func Parse(kubeconfig []byte) (*Client, error) {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return fromKubeconfig(config, "", nil)
}

func fromKubeconfig(kubeconfig *clientcmdapi.Config, context string, urls []string) (*Client, error) {
	var overrides clientcmd.ConfigOverrides
	if len(urls) > 0 {
		overrides.ClusterInfo.Server = urls[0]
	}
	chosen := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, context, &overrides, nil)
	config, err := chosen.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("the kubeconfig has no current context that names a server")
	} else if err != nil {
		return nil, err
	}
	namespace, _, err := chosen.Namespace()
	if err != nil {
		return nil, err
	}
	if len(urls) == 0 {
		more, err := extraServersOf(kubeconfig.Clusters[kubeconfig.Contexts[cmp.Or(context, kubeconfig.CurrentContext)].Cluster])
		if err != nil {
			return nil, err
		}
		urls = append([]string{config.Host}, more...)
	}
	return openChecked(config, urls, namespace)
}

// openChecked refuses a token that no header can carry, which would otherwise look like a network failure.
func openChecked(config *rest.Config, urls []string, namespace string) (*Client, error) {
	config.BearerToken = strings.TrimSpace(config.BearerToken)
	if strings.ContainsFunc(config.BearerToken, unicode.IsControl) {
		return nil, errors.New("the token has a line break or another control character in it")
	}
	config.UserAgent = "coracle"
	return open(config, urls, namespace)
}

// KubeconfigFor returns a kubeconfig for the same servers with another user's token. It refers to no other file.
// It leaves out the proxy, whose URL may hold a password.
func (c *Client) KubeconfigFor(user, token, namespace string) ([]byte, error) {
	trust := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: c.config.CAFile, CAData: c.config.CAData}}
	if err := rest.LoadTLSFiles(trust); err != nil {
		return nil, err
	}
	extensions, err := extensionsFor(c.servers)
	if err != nil {
		return nil, err
	}
	const cluster = "coracle"
	context := user + "@" + cluster
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: context,
		Clusters: map[string]*clientcmdapi.Cluster{cluster: {
			Server: c.servers[0].String(), Extensions: extensions, CertificateAuthorityData: trust.CAData,
			TLSServerName: c.config.ServerName, InsecureSkipTLSVerify: c.config.Insecure,
		}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{user: {Token: token}},
		Contexts:  map[string]*clientcmdapi.Context{context: {Cluster: cluster, AuthInfo: user, Namespace: namespace}},
	})
}
