// Package services defines Service and Endpoints, and allocates the addresses and node ports of Services.
//
// Allocation keeps no state. A write picks values that are free, and returns them as the Service's unique keys.
// The commit fails if another Service has taken one meanwhile, and the write then picks again.
package services
