package integration

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

// right is one verb, as a row of the table in docs/security.md has it.
type right struct{ holder, where, resource, verb string }

// documentedRights returns the table's rights by the value that adds them, which is "" for the defaults.
func documentedRights(t *testing.T) map[string]sets.Set[right] {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(checkout, "docs", "security.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(page), "\n## Every right\n")
	section, _, _ = strings.Cut(section, "\n## ")
	byValue := map[string]sets.Set[right]{}
	row := regexp.MustCompile(`(?m)^\| (.+) \| (cluster|namespace|kube-public) \| (.+) \| (.+) \|(.*)\|$`)
	for _, cells := range row.FindAllStringSubmatch(strings.ReplaceAll(section, "`", ""), -1) {
		value := strings.TrimSpace(cells[5])
		if byValue[value] == nil {
			byValue[value] = sets.New[right]()
		}
		for resource := range strings.SplitSeq(cells[3], ", ") {
			for verb := range strings.SplitSeq(cells[4], ", ") {
				byValue[value].Insert(right{cells[1], cells[2], resource, verb})
			}
		}
	}
	return byValue
}

// renderedRights includes those of hooks. A role that the chart does not bind goes by its own name.
func renderedRights(t *testing.T, values string) sets.Set[right] {
	t.Helper()
	_, objects := renderObjects(t, "--is-upgrade", "--set", cmp.Or(values, "enabled=true"))
	holders := map[string][]string{}
	var roles []rbacv1.Role
	for _, object := range objects {
		var binding rbacv1.RoleBinding
		var role rbacv1.Role
		var err error
		switch object.GetKind() {
		case "RoleBinding", "ClusterRoleBinding":
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &binding)
		case "Role", "ClusterRole":
			err = runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role)
			roles = append(roles, role)
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, subject := range binding.Subjects {
			key := binding.Namespace + "/" + binding.RoleRef.Name
			holders[key] = append(holders[key], subject.Name)
		}
	}
	rights := sets.New[right]()
	for _, role := range roles {
		bound := holders[role.Namespace+"/"+role.Name]
		delete(holders, role.Namespace+"/"+role.Name)
		if bound == nil {
			bound = []string{"the role " + role.Name}
		}
		for _, holder := range bound {
			rights.Insert(rightsIn(role, holder)...)
		}
	}
	if len(holders) > 0 {
		t.Errorf("the chart binds roles that are not its own: %v", holders)
	}
	return rights
}

func rightsIn(role rbacv1.Role, holder string) []right {
	where := cmp.Or(map[string]string{"": "cluster", agentNamespace: "namespace"}[role.Namespace], role.Namespace)
	var rights []right
	for _, rule := range role.Rules {
		for _, resource := range slices.Concat(rule.Resources, rule.NonResourceURLs) {
			resource = strings.TrimSuffix(resource+"."+strings.Join(rule.APIGroups, "+"), ".")
			resource = strings.Join(append([]string{resource}, rule.ResourceNames...), " ")
			for _, verb := range rule.Verbs {
				rights = append(rights, right{holder, where, resource, verb})
			}
		}
	}
	return rights
}

func sortedRights(rights sets.Set[right]) []string {
	var lines []string
	for one := range rights {
		lines = append(lines, fmt.Sprint(one))
	}
	return slices.Sorted(slices.Values(lines))
}

func TestTheManualListsEveryRightOfTheChart(t *testing.T) {
	t.Parallel()
	documented := documentedRights(t)
	byDefault := renderedRights(t, "")
	all := sets.New[right]()
	for value, rights := range documented {
		all = all.Union(rights)
		rendered := byDefault
		if value != "" {
			rendered = renderedRights(t, value).Difference(byDefault)
		}
		// A value may also turn on a section that has rows of its own.
		if section, _, isNested := strings.Cut(value, ","); isNested {
			rendered = rendered.Difference(documented[section])
		}
		if diff := gocmp.Diff(sortedRights(rights), sortedRights(rendered)); diff != "" {
			t.Errorf("with %q (-manual +chart):\n%s", value, diff)
		}
	}
	everyRight := renderedRights(t, everything+",controller.askTemplates=true,resizeRole.enabled=true,confineReads=false,nameWriters=true,reassert=true")
	if undocumented := sortedRights(everyRight.Difference(all)); len(undocumented) > 0 || len(all) == 0 {
		t.Errorf("the manual lacks %q", undocumented)
	}
}
