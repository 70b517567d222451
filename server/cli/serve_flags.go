package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/coracle/coracle/server"
	"github.com/coracle/coracle/server/internal/controller"
)

func serveFlags(config *server.Config) []cli.Flag {
	return []cli.Flag{
		setting("data-dir", "keep the database and credentials in `DIR` (required without a datastore)", pathIn(&config.DataDir)),
		setting(datastoreFlag, "keep them in the PostgreSQL database at this `URL` instead, with any other servers",
			secret{text{&config.Datastore}}),
		setting("listen", "serve on `HOST:PORT`", listenAddress{text{&config.Listen}}),
		configFlag(),
		setting("tls-san", "put these host `NAMES` and addresses in the serving certificate too", plainList(&config.TLSNames)),
		setting("tls-cert-file", "serve the certificate in this PEM `FILE`, and reload it when it changes", pathIn(&config.TLSCertFile)),
		setting("tls-key-file", "the PEM `FILE` with that certificate's key", pathIn(&config.TLSKeyFile)),
		setting(keyFileFlag, "encrypt Secrets under the key in `FILE`, not one in the data directory", pathIn(&config.EncryptionKeyFile)),
		setting("client-ca-file", "take client certificates from the authorities in this PEM `FILE` too", pathIn(&config.ClientCAFile)),
		setting("cors-allowed-origins", "let browser pages of these `ORIGINS` call, as in https://ui.example",
			plainList(&config.CORSAllowedOrigins)),
		setting("max-db-size", "take only deletes once the database has this `SIZE`", sizeValue{&config.MaxDatabaseBytes}),
		setting("in-memory", "keep these `RESOURCES`, such as events,leases, in memory alone", plainList(&config.InMemoryResources)),
		setting("in-memory-size", "give those at most this `SIZE` of memory", sizeValue{&config.InMemoryBytes}),
		setting("manifests", "keep the objects in the YAML and JSON files in `DIR` applied", pathIn(&config.ManifestDir)),
		setting("backup-dir", "take backups on a schedule, into `DIR`", pathIn(&config.BackupDir)),
		setting("backup-interval", "take one after each `DURATION` of running",
			duration{into: &config.BackupInterval, minBare: 3600}),
		setting("backup-keep", "keep the newest `N` of them", countValue{&config.BackupsKept}),
		setting("event-ttl", "delete an Event after this `DURATION` without a change",
			duration{into: &config.EventTTL, minBare: 120}),
		setting("history-age", "keep superseded versions for this `DURATION`",
			duration{into: &config.HistoryAge, minBare: 120}),
		setting("history-size", "keep at most this `SIZE` of superseded versions", sizeValue{&config.HistoryBytes}),
		setting("min-request-timeout", "end a watch without a timeout after 1 to 2 times this `DURATION`",
			durationIn(&config.MinRequestTimeout)),
		setting("ping-interval", "ping each `DURATION`, and drop a peer that is silent for three", durationIn(&config.PingInterval)),
		setting("stall-timeout", "drop a client that holds up a request for this `DURATION`", durationIn(&config.StallTimeout)),
		setting("max-requests-inflight", "serve at most `N` reads and N writes at once", countValue{&config.MaxRequestsInFlight}),
		setting("max-watches", "keep at most `N` watches open", countValue{&config.MaxWatches}),
		setting("node-grace-period", "mark an agent's Node as Unknown within this `DURATION` of its last sign of life",
			durationIn(&config.NodeGracePeriod)),
		setting("runtime-config", "turn versions and resources on or off with a `SWITCH` such as batch/v1/jobs=false",
			&listValue{config: config, apply: setSwitches}),
		setting("disable-controllers", "turn off the controllers with these `NAMES`: "+strings.Join(controller.Optional(), ", "),
			plainList(&config.DisabledControllers)),
		setting("service-cluster-ip-range", "give Services addresses from this `CIDR`, or from one of each family",
			&listValue{config: config, apply: setServiceRanges, fallback: config.ServiceClusterIPRanges[0].String()}),
		setting("service-node-port-range", "give Services node ports from `FIRST-LAST`",
			portRange{&config.FirstNodePort, &config.LastNodePort}),
		setting("proxy-allow", "let proxies and logs reach these `KINDS` of address: loopback, link-local",
			&listValue{config: config, apply: setProxyAllow}),
		setting("kubelet-certificate-authority", "verify kubelets against this PEM `FILE`", pathIn(&config.KubeletCA)),
		setting("kubelet-client-certificate", "show kubelets the certificate in this PEM `FILE`", pathIn(&config.KubeletClientCertificate)),
		setting("kubelet-client-key", "the PEM `FILE` with that certificate's key", pathIn(&config.KubeletClientKey)),
	}
}
