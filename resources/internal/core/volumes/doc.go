// Package volumes defines PersistentVolume and PersistentVolumeClaim.
// The rules for their sources and specs are in package volume, because pods share them.
package volumes
