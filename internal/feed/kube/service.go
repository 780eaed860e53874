// Package kube follows the EndpointSlices of a Kubernetes Service, and says which engines they stand for. It needs the
// verbs list and watch on that one resource. Of this module it imports only config.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/inferrail/inferrail/internal/config"
)

const (
	listTimeout = 10 * time.Second
	// serviceLabel ties a slice to its Service.
	serviceLabel = "kubernetes.io/service-name"
	// namespaceFile is mounted beside the token of a pod's service account.
	namespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
)

// Service is one group's view of the API server. Its methods may be called concurrently.
type Service struct {
	group  config.KubernetesGroup // with its namespace filled in
	server string
	client *rest.RESTClient
}

// Open reads the group's kubeconfig, or else the pod's service account. It opens no connection. The first call's
// log gets what client-go has to say outside any request.
func Open(g config.KubernetesGroup, log *slog.Logger) (*Service, error) {
	routeKlog(log)
	access, namespace, err := credentials(g.Kubeconfig)
	if err != nil {
		return nil, err
	}
	g.Namespace = cmp.Or(g.Namespace, namespace, metav1.NamespaceDefault)
	access.APIPath, access.GroupVersion, access.NegotiatedSerializer = "/apis", new(discoveryV1()), codecs()
	access.UserAgent = "inferrail"
	access.QPS = -1 // Follow paces itself
	client, err := rest.RESTClientFor(access)
	if err != nil {
		return nil, fmt.Errorf("cannot use the credentials for %s: %w", access.Host, err)
	}
	return &Service{group: g, server: access.Host, client: client}, nil
}

// credentials never falls back on $KUBECONFIG or the home folder: prompts would go to whichever cluster was used last.
func credentials(kubeconfig string) (access *rest.Config, namespace string, err error) {
	if kubeconfig == "" {
		if access, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
			return nil, "", errors.New("this is not a pod of a cluster: set the group's kubeconfig to a file, such as ~/.kube/config")
		} else if err != nil {
			return nil, "", fmt.Errorf("the pod has no service account token (%w): set automountServiceAccountToken", err)
		}
		access.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil } // HTTPS_PROXY is for the world outside
		own, _ := os.ReadFile(namespaceFile)                                     // without it the namespace is the default
		return access, strings.TrimSpace(string(own)), nil
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, "", fmt.Errorf("cannot read the kubeconfig: %w", err)
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil {
		return nil, "", fmt.Errorf("the kubeconfig %s has no current context with a cluster: choose one with 'kubectl config use-context'", kubeconfig)
	}
	if access, err = clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err != nil {
		return nil, "", fmt.Errorf("cannot use the kubeconfig %s: %w", kubeconfig, err)
	}
	return access, current.Namespace, nil
}

// Pods asks once, and tries a watch. Its error is the API server's failure, or else the set's fault.
func (s *Service) Pods(ctx context.Context) (Set, error) {
	list, err := s.list(ctx)
	if err != nil {
		return Set{}, s.explain(err)
	}
	all := make([]*endpointSlice, len(list.Items))
	for i := range all {
		all[i] = &list.Items[i]
	}
	set := setOf(s.group, all)
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	w, err := s.watch(ctx, list.ResourceVersion)
	if err != nil {
		return set, s.explain(err)
	}
	w.Stop()
	return set, set.Fault
}

func (s *Service) request() *rest.Request {
	return s.client.Get().Namespace(s.group.Namespace).Resource("endpointslices").
		Param("labelSelector", serviceLabel+"="+s.group.Service).MaxRetries(0)
}

// list names no resource version, so that an API server which lags behind its peers cannot answer with the past.
func (s *Service) list(ctx context.Context) (*endpointSliceList, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	list := new(endpointSliceList)
	if err := s.request().Do(ctx).Into(list); err != nil {
		return nil, err
	}
	if list.ResourceVersion == "" { // any JSON object decodes, and would pass for a Service without pods
		return nil, errors.New("its answer is not a list of EndpointSlices")
	}
	return list, nil
}

func (s *Service) watch(ctx context.Context, after string) (watch.Interface, error) {
	return s.request().Param("watch", "true").Param("resourceVersion", after).Param("allowWatchBookmarks", "true").Watch(ctx)
}

// explain words a failed request for a person.
func (s *Service) explain(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("cannot reach the API server at %s: %w", s.server, failure.Err)
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	switch {
	case !ok:
	case apierrors.IsForbidden(status):
		return fmt.Errorf("RBAC is missing: bind the gateway's account to a Role in the namespace %s that may list and watch "+
			"endpointslices in discovery.k8s.io (%.400w)", s.group.Namespace, status)
	case apierrors.IsUnauthorized(status):
		return fmt.Errorf("the API server at %s does not accept the gateway's credentials: renew the token or the certificate", s.server)
	case apierrors.IsNotFound(status):
		return fmt.Errorf("%s has no EndpointSlices in discovery.k8s.io/v1: name an API server of Kubernetes 1.21 or later", s.server)
	default:
		err = status
	}
	return fmt.Errorf("the API server at %s fails: %.400w", s.server, err)
}
