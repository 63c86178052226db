// Package conformance runs the official Gateway API conformance suite, unmodified, against the
// cluster that KUBECONFIG names. `python -m testcluster conformance` builds, runs and judges it.
package conformance

import (
	"context"
	"flag"
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"
	gateway "sigs.k8s.io/gateway-api/apis/v1"
	official "sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
	"sigs.k8s.io/gateway-api/pkg/features"
)

var listTests = flag.Bool("list-tests", false, "print the name of every test, and exit")

func TestMain(m *testing.M) {
	flag.Parse()
	if !*listTests {
		m.Run()
		return
	}
	for _, test := range tests.ConformanceTests {
		fmt.Println(test.ShortName)
	}
}

func TestConformance(t *testing.T) {
	options := official.DefaultOptions(t)
	options.Client = meshLabeller{options.Client}
	options.SupportedFeatures = claimedFeatures(t, options)
	options.ConformanceProfiles = []suite.ConformanceProfileName{
		suite.GatewayHTTPConformanceProfileName,
		suite.GatewayGRPCConformanceProfileName,
		suite.GatewayTLSConformanceProfileName,
		suite.GatewayTCPConformanceProfileName,
		suite.GatewayUDPConformanceProfileName,
		suite.MeshHTTPConformanceProfileName,
		suite.MeshGRPCConformanceProfileName,
	}
	official.RunConformanceWithOptions(t, options)
}

// claimedFeatures are those in the GatewayClass's status, and every mesh feature, which it may not list.
func claimedFeatures(t *testing.T, options suite.ConformanceOptions) []features.FeatureName {
	var class gateway.GatewayClass
	if err := options.Client.Get(t.Context(), client.ObjectKey{Name: options.GatewayClassName}, &class); err != nil {
		t.Fatal(err)
	}
	claimed := features.SetsToNamesSet(features.MeshCoreFeatures, features.MeshExtendedFeatures)
	for _, feature := range class.Status.SupportedFeatures {
		claimed.Insert(features.FeatureName(feature.Name))
	}
	return claimed.UnsortedList()
}

// meshLabeller opts the two mesh namespaces in. The suite's -namespace-labels would also give a
// sidecar to every backend of the gateway tests.
type meshLabeller struct{ client.Client }

func (c meshLabeller) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	isNamespace := object.GetObjectKind().GroupVersionKind().Kind == "Namespace"
	if name := object.GetName(); isNamespace && (name == suite.MeshNamespace || name == suite.MeshConsumerNamespace) {
		labels := object.GetLabels()
		labels["isoline.dev/mesh"] = "enabled"
		object.SetLabels(labels)
	}
	return c.Client.Create(ctx, object, options...)
}
