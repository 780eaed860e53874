package kube

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/inferrail/inferrail/internal/config"
)

// podName is what Kubernetes allows. It does not check the names in a slice that was written by hand.
var podName = regexp.MustCompile(`^[a-z0-9.-]{1,253}$`)

// Pod is an endpoint that is not terminating.
type Pod struct {
	config.Replica
	// UID tells a pod from an earlier one of its name or address. It is "" for an endpoint that is no pod.
	UID   string
	Ready bool
}

// Set is all that a Service stands for at one moment.
type Set struct {
	// Pods have distinct ids and addresses, and are in the order of their ids.
	Pods []Pod
	// Fault says what a person has to fix, if anything.
	Fault error
	// Doubtful is true if the Service has endpoints that the fault hides, so that Pods says nothing about them.
	Doubtful bool
	// Unwatched is true while the Service can be listed, but a watch has yet to succeed after a failure.
	Unwatched bool
}

// setOf depends on neither the order of the slices nor that of their endpoints, so every gateway finds the same.
func setOf(g config.KubernetesGroup, all []*endpointSlice) Set {
	service := fmt.Sprintf("the Service %s in the namespace %s", g.Service, g.Namespace)
	if len(all) == 0 { // one that is scaled to zero keeps an empty slice
		return Set{Fault: fmt.Errorf("%s is unknown, or has no EndpointSlice: check both names, and that it has a selector", service)}
	}
	var set Set
	var portless []*endpointSlice
	chosen := ofOneFamily(all)
	ending := map[string]bool{}
	for _, slice := range chosen {
		number, ok := slice.port(g.Port)
		if !ok {
			portless = append(portless, slice)
			continue
		}
		for _, e := range slice.Endpoints {
			if pod, ok := podOf(g, e, number); ok {
				set.Pods = append(set.Pods, pod)
				ending[pod.identity()] = ending[pod.identity()] || e.Conditions.Terminating
			}
		}
	}
	// A pod that moves between slices is in both for a while. It never stops terminating, so that is the later news.
	set.Pods = distinct(slices.DeleteFunc(set.Pods, func(p Pod) bool { return ending[p.identity()] }))

	switch {
	case len(set.Pods) > config.MaxGroupSize:
		return Set{Doubtful: true, Fault: fmt.Errorf("%s has %d endpoints, over the limit of %d: split it", service, len(set.Pods), config.MaxGroupSize)}
	case len(portless) > 0 && len(portless) < len(chosen):
		set.Fault = fmt.Errorf("a part of %s %s", service, portFault(g.Port, portless))
	case len(portless) > 0:
		set.Fault, set.Doubtful = fmt.Errorf("%s %s", service, portFault(g.Port, portless)), true
	case len(chosen) == 0 && slices.ContainsFunc(all, func(s *endpointSlice) bool { return len(s.Endpoints) > 0 }):
		set.Fault = fmt.Errorf("%s lists host names, not addresses: use discovery.dns for those", service)
	}
	return set
}

// ofOneFamily returns the slices that have endpoints. A dual-stack Service lists each pod twice, and IPv4 wins, since
// engines mostly listen on 0.0.0.0.
func ofOneFamily(all []*endpointSlice) (chosen []*endpointSlice) {
	for _, family := range [...]string{"IPv4", "IPv6"} {
		for _, slice := range all {
			if slice.AddressType == family && len(slice.Endpoints) > 0 {
				chosen = append(chosen, slice)
			}
		}
		if len(chosen) > 0 {
			break
		}
	}
	return chosen
}

func (s *endpointSlice) tcpPorts() []port {
	return slices.DeleteFunc(slices.Clone(s.Ports), func(p port) bool {
		return cmp.Or(p.Protocol, "TCP") != "TCP" || p.Port < 1 || p.Port > math.MaxUint16
	})
}

// port finds a port by its name or number, or else the only one. A headless Service need not list any.
func (s *endpointSlice) port(wanted string) (uint16, bool) {
	ports := s.tcpPorts()
	if number, err := strconv.ParseUint(wanted, 10, 16); err == nil {
		return uint16(number), len(ports) == 0 || slices.ContainsFunc(ports, func(p port) bool { return p.Port == int(number) })
	}
	for _, p := range ports {
		if wanted == "" && len(ports) == 1 || wanted != "" && p.Name == wanted {
			return uint16(p.Port), true
		}
	}
	return 0, false
}

// portFault continues a sentence about slices in which no port could be chosen.
func portFault(wanted string, portless []*endpointSlice) string {
	var offered []string
	for _, slice := range portless {
		for _, p := range slice.tcpPorts() {
			offered = append(offered, strings.TrimSpace(fmt.Sprint(p.Name, " ", p.Port)))
		}
	}
	slices.Sort(offered)
	choices := strings.Join(slices.Compact(offered), ", ")
	switch {
	case choices == "":
		return "lists no TCP port: set the group's port to the number on which the engines listen"
	case wanted == "":
		return fmt.Sprintf("has several ports: set the group's port to the name or the number of one of these: %.300s", choices)
	}
	return fmt.Sprintf("has no port %s: set the group's port to the name or the number of one that its pods have: %.300s", wanted, choices)
}

// podOf reports false for an endpoint without an address, which the API server would not have accepted.
func podOf(g config.KubernetesGroup, e endpoint, number uint16) (Pod, bool) {
	if len(e.Addresses) == 0 {
		return Pod{}, false
	}
	ip, err := netip.ParseAddr(e.Addresses[0])
	if err != nil || ip.Zone() != "" {
		return Pod{}, false
	}
	id, address := fmt.Sprint(g.Name, "-", ip, "-", number), netip.AddrPortFrom(ip, number).String()
	if podName.MatchString(e.TargetRef.Name) {
		id = g.Name + "/" + e.TargetRef.Name
	}
	host := address
	if g.Scheme == "https" { // certificates are made for the Service, not for each pod's address
		host = net.JoinHostPort(g.Service+"."+g.Namespace+".svc", fmt.Sprint(number))
	}
	replica := config.Replica{ID: id, URL: g.Scheme + "://" + host, Address: address, ReplicaSettings: g.ReplicaSettings}
	return Pod{Replica: replica, UID: e.TargetRef.UID, Ready: e.Conditions.Ready == nil || *e.Conditions.Ready}, true
}

func (p Pod) identity() string { return p.ID + " " + p.Address + " " + p.UID }

// distinct keeps one pod for each id and each address, a ready one if there is any.
func distinct(pods []Pod) []Pod {
	slices.SortFunc(pods, func(a, b Pod) int {
		if a.Ready != b.Ready {
			if a.Ready {
				return -1
			}
			return 1
		}
		return cmp.Or(cmp.Compare(a.ID, b.ID), cmp.Compare(a.Address, b.Address), cmp.Compare(a.UID, b.UID))
	})
	ids, addresses := map[string]bool{}, map[string]bool{}
	pods = slices.DeleteFunc(pods, func(p Pod) bool {
		if ids[p.ID] || addresses[p.Address] {
			return true
		}
		ids[p.ID], addresses[p.Address] = true, true
		return false
	})
	slices.SortFunc(pods, func(a, b Pod) int { return cmp.Compare(a.ID, b.ID) })
	return pods
}
