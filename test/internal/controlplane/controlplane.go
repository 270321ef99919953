// Package controlplane runs a real etcd and kube-apiserver, and on request the controllers and the scheduler.
package controlplane

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/kube-actuary/actuary/test/internal/process"
	"github.com/kube-actuary/actuary/test/internal/tools"
	"github.com/kube-actuary/actuary/test/internal/wait"
)

const (
	// ServiceIP is the address of the `kubernetes` Service.
	ServiceIP = "198.51.100.1"
	// NodeName is the node that NodeToken is for.
	NodeName = "node-1"

	serviceRange = "198.51.100.0/24"
	loopback     = "127.0.0.1"
	startTimeout = 3 * time.Minute
)

// Options configures a control plane.
type Options struct {
	// Dir gets its data, credentials and logs.
	Dir string
	// Address is what the API server listens on. The default is loopback.
	Address string
	// Programs has etcd and kube-apiserver, and for StartControllers kube-controller-manager and kube-scheduler.
	Programs tools.Paths
	// ServerArgs is added to the flags of the API server.
	ServerArgs []string
}

// ControlPlane is a running control plane.
type ControlPlane struct {
	// Admin has all rights. Kubeconfig is the same as a file.
	Admin      *rest.Config
	Kubeconfig string
	Client     *kubernetes.Clientset
	// NodeToken has the rights of NodeName's kubelet.
	NodeToken string

	options Options
	daemons []*process.Daemon
}

// Start starts etcd and the API server, and waits until they are ready. Call Stop even if it fails.
func (c *ControlPlane) Start(ctx context.Context, options Options) error {
	if c.options = options; options.Address == "" {
		c.options.Address = loopback
	}
	ports, err := FreePorts(ctx, 3)
	if err != nil {
		return err
	}
	if err := c.writeCredentials(ports[0]); err != nil {
		return err
	}
	etcdURL := "http://" + net.JoinHostPort(loopback, ports[1])
	peerURL := "http://" + net.JoinHostPort(loopback, ports[2])
	if err := c.start(ctx, "etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn",
		"--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL, "--listen-peer-urls="+peerURL); err != nil {
		return err
	}
	args := []string{
		"--etcd-servers=" + etcdURL, "--bind-address=" + c.options.Address, "--advertise-address=" + c.options.Address, "--secure-port=" + ports[0],
		"--tls-cert-file=api.crt", "--tls-private-key-file=api.key", "--token-auth-file=tokens.csv",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
		"--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key", "--service-account-issuer=https://kubernetes.default.svc",
		"--service-cluster-ip-range=" + serviceRange, "--kubelet-preferred-address-types=InternalIP",
	}
	if c.options.Address == loopback {
		args = append(args, "--endpoint-reconciler-type=none")
	}
	if err := c.start(ctx, "kube-apiserver", append(args, c.options.ServerArgs...)...); err != nil {
		return err
	}
	return c.WaitFor(ctx, "the API server", func(ctx context.Context) error {
		return c.Client.RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// StartControllers starts kube-controller-manager and kube-scheduler.
func (c *ControlPlane) StartControllers(ctx context.Context, managerArgs ...string) error {
	if err := c.start(ctx, "kube-scheduler", c.controllerArgs()...); err != nil {
		return err
	}
	return c.StartManager(ctx, managerArgs...)
}

// StartManager starts kube-controller-manager alone.
func (c *ControlPlane) StartManager(ctx context.Context, args ...string) error {
	own := append(c.controllerArgs(), "--service-account-private-key-file=sa.key", "--root-ca-file=api.crt")
	return c.start(ctx, "kube-controller-manager", append(own, args...)...)
}

func (c *ControlPlane) controllerArgs() []string {
	return []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0"}
}

// WaitFor waits for a condition, and gives up at once if a program of the control plane ends.
func (c *ControlPlane) WaitFor(ctx context.Context, what string, condition func(context.Context) error) error {
	return wait.For(ctx, startTimeout, what, func(ctx context.Context) error {
		for _, daemon := range c.daemons {
			if err := daemon.Alive(); err != nil {
				return err
			}
		}
		return condition(ctx)
	})
}

// TokenOf returns a token such as kubelet would mount in a pod.
func (c *ControlPlane) TokenOf(ctx context.Context, pod *corev1.Pod) (string, error) {
	bound := &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: bound}}
	request, err := c.Client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return request.Status.Token, nil
}

// Stop ends all its programs.
func (c *ControlPlane) Stop() {
	for _, daemon := range c.daemons {
		daemon.Stop()
	}
}

func (c *ControlPlane) start(ctx context.Context, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, c.options.Programs[name], args...)
	cmd.Dir = c.options.Dir
	daemon, err := process.Start(cmd, filepath.Join(c.options.Dir, name+".log"))
	if err != nil {
		return fmt.Errorf("starting %s: %w", name, err)
	}
	c.daemons = append(c.daemons, daemon)
	return nil
}

func (c *ControlPlane) writeCredentials(port string) error {
	certificate, key, err := cert.GenerateSelfSignedCertKey(c.options.Address, []net.IP{net.ParseIP(ServiceIP), net.ParseIP(loopback)}, nil)
	if err != nil {
		return err
	}
	accountKey, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return err
	}
	c.NodeToken = rand.Text()
	c.Kubeconfig = filepath.Join(c.options.Dir, "admin.conf")
	c.Admin = &rest.Config{
		Host: "https://" + net.JoinHostPort(c.options.Address, port), BearerToken: rand.Text(),
		TLSClientConfig: rest.TLSClientConfig{CAData: certificate}, QPS: -1, WarningHandler: rest.NoWarnings{},
	}
	if c.Client, err = kubernetes.NewForConfig(c.Admin); err != nil {
		return err
	}
	return tools.WriteFiles(c.options.Dir, map[string]string{
		"api.crt": string(certificate), "api.key": string(key), "sa.key": string(accountKey),
		"admin.conf": Kubeconfig(c.Admin, c.Admin.BearerToken),
		"tokens.csv": fmt.Sprintf("%s,admin,1,system:masters\n%s,system:node:%s,2,system:nodes\n", c.Admin.BearerToken, c.NodeToken, NodeName),
	})
}

// Kubeconfig returns the text of a kubeconfig for config's server, with another token.
func Kubeconfig(config *rest.Config, token string) string {
	// Encoding fails only for types that are not registered, and this one is.
	text, _ := clientcmd.Write(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {Token: token}},
	})
	return string(text)
}

// FreePorts returns different TCP ports that are not in use on loopback.
func FreePorts(ctx context.Context, count int) ([]string, error) {
	var ports []string
	var listeners []io.Closer
	defer func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}()
	for range count {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", loopback+":0")
		if err != nil {
			return nil, err
		}
		listeners = append(listeners, listener)
		address, _ := listener.Addr().(*net.TCPAddr)
		ports = append(ports, strconv.Itoa(address.Port))
	}
	return ports, nil
}
