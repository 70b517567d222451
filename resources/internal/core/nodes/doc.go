// Package nodes defines Node.
package nodes
