// Package autoscaling defines the resources of the autoscaling group.
package autoscaling
