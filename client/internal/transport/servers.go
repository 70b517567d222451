package transport

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	kjson "sigs.k8s.io/json"
)

// extensionName is where a kubeconfig's cluster has more servers than the one that kubectl uses.
const extensionName = "coracle"

type extension struct {
	Servers []string `json:"servers"`
}

// checkURLs does not repeat a bad URL, which may hold a password.
func checkURLs(urls []string) error {
	isBad := func(text string) bool {
		target, err := url.Parse(text)
		return err != nil || target.Scheme != "https" || target.Host == ""
	}
	if slices.ContainsFunc(urls, isBad) {
		return errors.New("a server's URL must look like https://HOST:PORT")
	}
	return nil
}

// parseURLs leaves out repetitions.
func parseURLs(urls []string, config *rest.Config) (servers []*url.URL, err error) {
	for _, text := range urls {
		one := *config
		one.Host = text
		server, _, err := rest.DefaultServerUrlFor(&one)
		if err != nil {
			return nil, err
		}
		server.User = nil
		if !slices.ContainsFunc(servers, func(other *url.URL) bool { return *other == *server }) {
			servers = append(servers, server)
		}
	}
	return servers, nil
}

func extraServersOf(cluster *clientcmdapi.Cluster) ([]string, error) {
	raw, isThere := cluster.Extensions[extensionName].(*runtime.Unknown)
	if !isThere {
		return nil, nil
	}
	var more extension
	err := kjson.UnmarshalCaseSensitivePreserveInts(raw.Raw, &more)
	if err == nil {
		err = checkURLs(more.Servers)
	}
	if err != nil {
		return nil, fmt.Errorf("the kubeconfig's extension %q: %w", extensionName, err)
	}
	return more.Servers, nil
}

func extensionsFor(servers []*url.URL) (map[string]runtime.Object, error) {
	if len(servers) == 1 {
		return nil, nil
	}
	var all extension
	for _, server := range servers {
		all.Servers = append(all.Servers, server.String())
	}
	raw, err := json.Marshal(all)
	return map[string]runtime.Object{extensionName: &runtime.Unknown{Raw: raw}}, err
}
