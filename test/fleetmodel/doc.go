// Package fleetmodel runs the controller's planner on seeded fleets, whose pods are placed by kube-scheduler's own filters.
// The agents and the autoscalers are models.
//
// It is a module of its own, so that nothing else has to compile the scheduler. `make fleet-model` runs it.
package fleetmodel
