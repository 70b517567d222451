// Package apps defines the resources of the apps group, and the ReplicationController that came before them.
package apps
