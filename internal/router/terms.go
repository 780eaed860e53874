package router

import (
	"errors"
	"time"
)

// ErrObjective is what a *Shed wraps.
var ErrObjective = errors.New("the fleet is too busy to give a first token within the TTFT objective")

// Shed is the rejection of a request that cannot meet its objective.
type Shed struct{ RetryAfter time.Duration }

func (*Shed) Error() string { return ErrObjective.Error() }
func (*Shed) Unwrap() error { return ErrObjective }

// ErrQueueWait is the rejection of a waiter that has reached the queue's other bound. It counts as an ErrQueueFull.
var ErrQueueWait error = queueWaitError{}

type queueWaitError struct{}

func (queueWaitError) Unwrap() error { return ErrQueueFull }
func (queueWaitError) Error() string {
	return "it waited routing.queue.max_wait for its tenant's share of the fleet"
}

// Priority is a class of requests. A higher one is served sooner and refused later.
type Priority int8

// The classes.
const (
	Low Priority = iota - 1
	Normal
	High
)

// Terms is whose a request is, and what it is owed. With the zero value all requests are alike and none is shed.
type Terms struct {
	Tenant    uint64 // a digest of its name, or 0
	Weight    int    // the tenant's share of the queue; 0 is 1
	Priority  Priority
	Objective time.Duration // for the time to first token; 0 is none
	Elapsed   time.Duration // the part of that which has passed before this call
	TPOT      time.Duration // the objective for the mean time of each later token; 0 is none
}

// plain reports whether the terms ask for nothing.
func (t *Terms) plain() bool {
	return t.Tenant == 0 && t.Priority == Normal && t.Objective <= 0 && t.TPOT <= 0
}
