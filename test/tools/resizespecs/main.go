// Command resizespecs has Kubernetes' own end-to-end specs of a node, among them those of in-place resize.
//
// It takes the flags of Ginkgo and of the e2e framework. test/internal/upstream runs it, once for each spec.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	_ "k8s.io/kubernetes/test/e2e/common/node"
	"k8s.io/kubernetes/test/e2e/framework"
	"k8s.io/kubernetes/test/utils/image"
)

// exitStatus stands in for the testing.T that Ginkgo tells of a failure.
type exitStatus int

func (s *exitStatus) Fail() { *s = 1 }

func main() {
	namespace := flag.String("spec-namespace", "resize-spec", "the namespace to create for the spec's pods")
	printImage := flag.Bool("print-image", false, "print the name of the image that the specs run, and exit")
	framework.RegisterCommonFlags(flag.CommandLine)
	framework.RegisterClusterFlags(flag.CommandLine)
	flag.Parse()
	if *printImage {
		fmt.Println(image.GetE2EImage(image.BusyBox))
		return
	}
	framework.AfterReadingAllFlags(&framework.TestContext)
	// The framework would pick a random name, and an alarm could not be traced to its spec.
	framework.TestContext.CreateTestingNS = func(ctx context.Context, _ string, client kubernetes.Interface, labels map[string]string) (*corev1.Namespace, error) {
		wanted := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: *namespace, Labels: labels}}
		created, err := client.CoreV1().Namespaces().Create(ctx, wanted, metav1.CreateOptions{})
		if err != nil {
			return nil, err
		}
		return created, framework.WaitForDefaultServiceAccountInNamespace(ctx, client, created.Name)
	}
	gomega.RegisterFailHandler(framework.Fail)
	var status exitStatus
	ginkgo.RunSpecs(&status, "Kubernetes")
	os.Exit(int(status))
}
