package kube

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

// endpointSlice has the fields of discovery.k8s.io/v1 that are read here. k8s.io/api's own type would bring in the whole
// core group. Nothing changes a slice once it is decoded, so copies share their contents.
type endpointSlice struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`

	AddressType string     `json:"addressType"`
	Endpoints   []endpoint `json:"endpoints"`
	Ports       []port     `json:"ports"`
}

type endpoint struct {
	Addresses  []string `json:"addresses"` // only the first has a meaning
	Conditions struct {
		Ready       *bool `json:"ready"` // nil counts as true
		Terminating bool  `json:"terminating"`
	} `json:"conditions"`
	TargetRef struct {
		Name string `json:"name"`
		UID  string `json:"uid"`
	} `json:"targetRef"`
}

// port is a port of the pods, under the name that the Service gives it.
type port struct {
	Name     string `json:"name"`
	Protocol string `json:"protocol"`
	Port     int    `json:"port"`
}

type endpointSliceList struct {
	metav1.TypeMeta
	metav1.ListMeta `json:"metadata"`

	Items []endpointSlice `json:"items"`
}

func (s *endpointSlice) DeepCopyObject() runtime.Object     { return new(*s) }
func (l *endpointSliceList) DeepCopyObject() runtime.Object { return new(*l) }

func discoveryV1() schema.GroupVersion {
	return schema.GroupVersion{Group: "discovery.k8s.io", Version: "v1"}
}

// codecs knows the two types, and the API's own statuses and watch events.
func codecs() runtime.NegotiatedSerializer {
	scheme, version := runtime.NewScheme(), discoveryV1()
	scheme.AddKnownTypeWithName(version.WithKind("EndpointSlice"), new(endpointSlice))
	scheme.AddKnownTypeWithName(version.WithKind("EndpointSliceList"), new(endpointSliceList))
	metav1.AddToGroupVersion(scheme, version)
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}
