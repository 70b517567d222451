// Package connect defines the subresources that pass a request on to another server: the proxies, and the log of a pod.
package connect
