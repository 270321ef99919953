package cli

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kube-actuary/actuary/cmd/internal/fakecluster"
)

// commandCase is a command line and a cluster, and what has to come of them.
type commandCase struct {
	// args is split at |, if it has one, and otherwise at spaces.
	args   string
	rights fakecluster.Rights
	// setUp changes plainCluster before its pods are made, and then changes it afterwards.
	setUp, then func(*fakecluster.Cluster)

	status int
	// stdout is all of standard output, mostly some fields of the JSON. says is a pattern for both streams, with spaces folded.
	stdout, says string
	// writes has each request that changes a pod or tries to, with the path cut to the pod's name. sendsNothing allows no request at all.
	writes       []string
	sendsNothing bool
}

func runCases(t *testing.T, cases map[string]commandCase) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			shell := newTerminal(t)
			synctest.Test(t, func(t *testing.T) { c.check(t, shell) })
		})
	}
}

func (c commandCase) check(t *testing.T, shell terminal) {
	t.Helper()
	fake := plainCluster(c.rights)
	if c.setUp != nil {
		c.setUp(fake)
	}
	fake.Start([]fakecluster.Size{usualSize()})
	fake.Do(func() {
		if c.then != nil {
			c.then(fake)
		}
	})
	args := strings.Fields(c.args)
	if strings.Contains(c.args, "|") {
		args = strings.Split(c.args, "|")
	}
	got := shell.run(t.Context(), fake, args...)
	var writes []string
	for _, request := range fake.Ledger.Requests {
		if _, pod, isOfPod := strings.Cut(request, "/pods"); isOfPod && !strings.HasPrefix(request, "GET") {
			writes = append(writes, strings.TrimLeft(pod, "/ "))
		}
	}
	// The dry runs of a plan go side by side.
	writes = slices.Compact(slices.Sorted(slices.Values(writes)))
	folded := strings.Join(strings.Fields(got.stdout+got.stderr), " ")
	switch {
	case got.status != c.status, got.stdout != cmp.Or(c.stdout, got.stdout), !regexp.MustCompile(c.says).MatchString(folded):
		t.Errorf("want exit status %d, %q and /%s/, got %s", c.status, c.stdout, c.says, got)
	case !slices.Equal(writes, c.writes), c.sendsNothing && len(fake.Ledger.Requests) > 0, len(fake.Ledger.Harms) > 0:
		t.Errorf("want the writes %q, got %q and the harms %q", c.writes, fake.Ledger.Requests, fake.Ledger.Harms)
	}
}

func lowCPU(fake *fakecluster.Cluster)       { fake.Pods[1].Containers[0].CPUMax = 100 }
func raisedMemory(fake *fakecluster.Cluster) { raise(fake.Pods[1]) }
func deadAgent(fake *fakecluster.Cluster)    { fake.Nodes[1].IsAgentDead = true }
func notInstalled(fake *fakecluster.Cluster) { fake.IsInstalled = false }

func failing(call fakecluster.Call, trouble fakecluster.Trouble, times int) func(*fakecluster.Cluster) {
	return func(fake *fakecluster.Cluster) {
		fake.Faults = append(fake.Faults, &fakecluster.Fault{Call: call, Trouble: trouble, Times: times})
	}
}

func TestCommandsThatRead(t *testing.T) {
	const states = " -o jsonpath={.pods[*].state}"
	runCases(t, map[string]commandCase{
		"wait, with all well":          {args: "wait deploy/web" + states, stdout: "OK OK"},
		"wait, with a wrong value":     {args: "wait deploy web" + states, then: lowCPU, status: 1, stdout: "Drift OK"},
		"wait, with a dead agent":      {args: "wait deploy/web -o jsonpath={.pods[0].reason}", then: deadAgent, status: 2, stdout: "AgentSilent"},
		"wait, with no install":        {args: "wait web-0 -o jsonpath={.pods[0].reason}", setUp: notInstalled, status: 2, stdout: "AgentUnknown"},
		"wait, with no status to read": {args: "wait web-0", then: failing(fakecluster.ReadStatus, fakecluster.Unavailable, 1000), status: 2, says: "watchdog's status"},
		"wait, for nothing":            {args: "wait", status: 2, sendsNothing: true},
		"pods lists what differs":      {args: "pods -o name", then: lowCPU, stdout: "pod/web-1\n"},
		"pods --all":                   {args: "pods --all" + states, then: lowCPU, stdout: "Drift OK"},
		"pods --exit-code":             {args: "pods --exit-code -o jsonpath={.pods[0].message}", then: lowCPU, status: 1, stdout: "it differs"},
		"pods -A needs its right":      {args: "pods -A", status: 2, says: "forbidden"},
		"explain, from the condition":  {args: "explain web-1 -o jsonpath={.pods[0].source}", then: lowCPU, status: 1, says: "^condition"},
		"explain, from the agent":      {args: "explain shop/web-1 -o jsonpath={.pods[0].source}", rights: fakecluster.Diagnoser, then: lowCPU, status: 1, stdout: "agent"},
		"explain, a misspelt pod":      {args: "explain wbe-1", status: 2, says: "wbe-1.* not found"},
		"top, as a viewer":             {args: "top -o jsonpath={.containers[*].fromKernel}", stdout: "false false"},
		"top, from the agents":         {args: "top -o jsonpath={.containers[0].enforced.limits.memory}", rights: fakecluster.Diagnoser, then: raisedMemory, stdout: "256Mi"},
		"top, a misspelt pod":          {args: "top oom-lop --demo", status: 2, says: "oom-lop", sendsNothing: true},
		"nodes":                        {args: "nodes -o jsonpath={.items[*].state}", rights: fakecluster.Admin, then: lowCPU, stdout: "Drift OK"},
		"nodes, with a dead agent":     {args: "nodes --exit-code -o jsonpath={.items[*].state}", rights: fakecluster.Admin, then: deadAgent, status: 2, stdout: "Unknown OK"},
		"nodes needs its right":        {args: "nodes", status: 2, says: "forbidden"},
		"verify a node":                {args: "verify --node node-b -o jsonpath={.findings[*].reason}", rights: fakecluster.Admin, then: lowCPU, status: 1, stdout: "KernelMismatch"},
		"verify needs its right":       {args: "verify --node node-b", status: 2, says: "actuary-diagnose"},
		"snapshot needs its right":     {args: "snapshot --node node-b -f -", status: 2, says: "actuary-diagnose"},
		"health, with no install":      {args: "health", rights: fakecluster.Admin, setUp: notInstalled, status: 2, says: "not found"},
		"prune, while agents exist":    {args: "prune", rights: fakecluster.Admin, status: 2, says: "agents still exist"},
		"version":                      {args: "version", says: "^actuary ", sendsNothing: true},
	})
}

// client-go paces its log of failed discovery by the real clock, so this cannot run under synctest.
func TestATypeIsNotTakenForANamespaceWhileTheServerIsDown(t *testing.T) {
	down := failing(fakecluster.OtherCall, fakecluster.Unavailable, 1000)
	commandCase{args: "explain deploy/web", then: down, status: 2, says: "^actuary: asking the API server for its types"}.check(t, newTerminal(t))
}

func TestResize(t *testing.T) {
	const (
		larger  = "resize deploy/web --limits=memory=256Mi"
		faster  = "resize deploy/web --limits=cpu=600m"
		results = " -o jsonpath={.pods[*].result}"
		codes   = " -o jsonpath={.pods[*].objections[*].code}"
		tenant  = fakecluster.Tenant
	)
	tried := []string{"web-0/resize dry", "web-1/resize dry"}
	resized := []string{"web-0/resize", "web-0/resize dry", "web-1/resize", "web-1/resize dry"}
	restarts := func(fake *fakecluster.Cluster) {
		fake.Workload.RestartsToResize = true
		fake.Workload.Startup = 30 * time.Second
	}
	guaranteed := func(fake *fakecluster.Cluster) {
		fake.Workload.Template = []fakecluster.Size{{CPURequest: 500, CPULimit: 500, MemoryRequest: 128 * mi, MemoryLimit: 128 * mi}}
	}
	runCases(t, map[string]commandCase{
		"a tenant":            {args: larger + results, rights: tenant, stdout: "Enforced Enforced", says: "Will be resized in place: shop/web-0, shop/web-1 ", writes: resized},
		"with no right":       {args: "resize web-0 --limits=memory=256Mi", status: 2, says: "resizeRole.enabled", writes: tried[:1]},
		"with no install":     {args: larger + results, rights: tenant, setUp: notInstalled, stdout: "NotAsked NotAsked", writes: resized},
		"a dry run":           {args: larger + " --dry-run", rights: tenant, says: "dry run", writes: tried},
		"one in the client":   {args: larger + " --dry-run=client", rights: tenant, says: "dry run"},
		"the same size":       {args: "resize deploy/web --limits=cpu=500m" + results, rights: tenant, stdout: "Skipped Skipped"},
		"only in its spec":    {args: "resize deploy/web --limits=cpu=500m" + codes, rights: tenant, then: lowCPU, status: 1, stdout: "KernelDiffers"},
		"a raised limit":      {args: faster + " --force" + codes, rights: fakecluster.Admin, then: raisedMemory, status: 1, stdout: "CouldKill", writes: tried},
		"which a tenant sees": {args: faster + codes, rights: tenant, then: raisedMemory, status: 1, stdout: "CouldKill", writes: tried},
		"and can adopt":       {args: "resize web-1 --limits=memory=512Mi" + results, rights: tenant, then: raisedMemory, stdout: "Enforced", writes: resized[2:]},
		"a dead agent":        {args: larger + codes, rights: tenant, then: deadAgent, status: 1, stdout: "KernelUnseen", writes: tried},
		"forced past that":    {args: larger + " --force" + results, rights: tenant, then: deadAgent, status: 2, stdout: "Enforced Unverified", writes: resized},
		"a slow restart":      {args: larger + results, rights: tenant, setUp: restarts, stdout: "Enforced Enforced", writes: resized},
		"too slow a restart":  {args: larger + " --timeout=10s" + results, rights: tenant, setUp: restarts, status: 1, stdout: "Failed", writes: slices.Delete(slices.Clone(resized), 2, 3)},
		"a budget": {
			args: larger + " --force" + codes, rights: tenant, setUp: restarts, then: func(fake *fakecluster.Cluster) { fake.MinAvailable = 2 },
			status: 1, stdout: "BudgetForbids BudgetForbids", writes: tried,
		},
		"a preemption is followed": {
			args: "resize web-0 --requests=cpu=500m --force -o jsonpath={.pods[0].victims[0]},{.pods[0].result}", rights: fakecluster.Admin,
			setUp: func(fake *fakecluster.Cluster) {
				fake.Minor, fake.Workload.Priority, fake.Nodes[0].Filler = 38, 1000, 7800
			},
			stdout: "others/filler-node-a,Enforced", writes: resized[:2],
		},
		"an eviction": {
			args: "resize web-0 --to-template --or-evict" + results, rights: tenant, setUp: guaranteed, stdout: "Replaced", writes: []string{"dry", "web-0/eviction", "web-0/resize dry"},
		},
		"a 429 that is no budget's": {
			args: "resize web-0 --to-template --or-evict --timeout=5s", rights: tenant, setUp: guaranteed, then: failing(fakecluster.RealWrite, fakecluster.Throttled, 1000),
			status: 1, says: "the time ran out after 5s: too many requests", writes: []string{"dry", "web-0/eviction", "web-0/resize dry"},
		},
		"an owner that cannot be read": {args: "resize web-0 --to-template", rights: tenant, then: failing(fakecluster.ReadWorkload, fakecluster.Unavailable, 1), status: 2, says: "reading Deployment"},
		"a write that lands late":      {args: larger + results, rights: tenant, then: failing(fakecluster.RealWrite, fakecluster.LandsLate, 1000), stdout: "Enforced Enforced", writes: resized},
		"a pod that has gone":          {args: "resize pod/web-0 pod/web-9 --limits=cpu=600m --ignore-not-found" + results, rights: tenant, stdout: "Enforced", writes: resized[:2]},
		"nothing at pod level":         {args: larger + " --pod-level --force", rights: tenant, status: 2, says: "no pod-level resources"},
		"all of them have":             {args: "resize pod/web-9 --limits=cpu=600m --ignore-not-found", rights: tenant, says: "none of the pods is left"},
	})
}

func TestResizeRefusesSlipsBeforeItAsksAnything(t *testing.T) {
	cases := map[string]commandCase{}
	for args, says := range map[string]string{
		"-l| |--limits=cpu=1":               "--selector is blank",
		"web-0|-l||--limits=cpu=1":          "--selector is blank",
		"--field-selector|,|--limits=cpu=1": "--field-selector is blank",
		"web-0|--limits=cpu=500M":           `did you mean 500m\?`,
		"web-0|--limits=cpu=1Gi":            `did you mean 1m\?`,
		"web-0|--limits=cpu=99999":          "more than 10000 CPUs",
		"web-0|--limits=cpu=0":              "cannot remove",
		"web-0|--limits=cpu=-1":             "not an amount",
		"web-0|--limits=cpu=1,cpu=2":        "both 1 and 2",
		"web-0|--limits=memory=512MB":       `did you mean 512Mi\?`,
		"web-0|--limits=memory=512 MiB":     `did you mean 512Mi\?`,
		"web-0|--limits=memory=512m":        `did you mean 512Mi\?`,
		"web-0|--limits=memory=512":         `did you mean 512Mi\?`,
		"web-0|--limits=memory=2gb":         `did you mean 2Gi\?`,
		"web-0|--limits=memory=9999Ei":      "more than 1Pi",
		"web-0|--pod-level|-c|app":          "none of the others can be",
		"web-0|--limits=gpu=1":              "only cpu",
		"web-0|--limits=cpu=1|--dry-run=on": "server, client or none",
	} {
		cases[args] = commandCase{args: "resize|" + args, rights: fakecluster.Admin, status: 2, says: says, sendsNothing: true}
	}
	runCases(t, cases)
}

func TestReassert(t *testing.T) {
	const outcomes = " -o jsonpath={.items[*].outcome}{.items[*].code}"
	tried := []string{"web-1/resize dry"}
	runCases(t, map[string]commandCase{
		"nothing to repair": {args: "reassert deploy/web --yes", rights: fakecluster.Tenant, says: "nothing to repair"},
		"a dry run":         {args: "reassert deploy/web" + outcomes, rights: fakecluster.Tenant, then: lowCPU, status: 1, stdout: "Planned", writes: tried},
		"a repair": {
			args: "reassert deploy/web --yes" + outcomes, rights: fakecluster.Tenant, then: lowCPU, stdout: "Repaired",
			says: "If this is cut short, run: kubectl actuary resize pod/web-1 -n shop -c app --limits=cpu=500m", writes: []string{"web-1/resize", "web-1/resize dry"},
		},
		"one that would kill": {args: "reassert deploy/web --yes" + outcomes, rights: fakecluster.Admin, then: raisedMemory, status: 1, stdout: "RefusedCouldKill", writes: tried},
		"a known writer beside a fault": {
			args: "reassert deploy/web --yes" + outcomes, rights: fakecluster.Tenant, status: 1, stdout: "RefusedKnownWriter",
			then: func(fake *fakecluster.Cluster) {
				lowCPU(fake)
				raisedMemory(fake)
				fake.Pods[1].Containers[0].MemoryWriter = "tuner"
			},
		},
		"a dead agent": {args: "reassert deploy/web --yes", rights: fakecluster.Tenant, then: deadAgent, status: 2, says: "AgentSilent"},
	})
}
