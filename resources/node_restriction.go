package resources

import (
	"github.com/coracle/coracle/resources/internal/admission/noderestriction"
	"github.com/coracle/coracle/resources/internal/admission/plugin"
)

// NodeUser is a user who is a node, as the NodeRestriction admission plugin needs to know them.
type NodeUser = plugin.Node

// ServerKeyPrefix starts the labels and annotations that the server keeps on a Node, and no node may change.
const ServerKeyPrefix = noderestriction.ServerKeyPrefix

// NodeMaySetLabel reports whether NodeRestriction lets a node put a label on itself.
func NodeMaySetLabel(key string) bool { return noderestriction.MaySetLabel(key) }

// HostnameLabel returns the one value that it lets an agent give its label kubernetes.io/hostname.
func HostnameLabel(node string) string { return noderestriction.HostnameLabel(node) }
