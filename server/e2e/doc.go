// Package e2e holds the black-box tests: real servers, driven over sockets by real clients.
package e2e
