package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// namesOfType returns none if the cluster cannot be asked, as a shell has no place for an error.
func (a *app) namesOfType(typeName, prefix string) []string {
	connection, err := a.cluster()
	namespace, namespaceErr := a.namespace()
	if err != nil || namespaceErr != nil {
		return nil
	}
	names, _ := connection.Names(namespace, typeName)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) })
}

func (a *app) completeType(typeName string) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return a.namesOfType(typeName, typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeTarget completes POD, TYPE/NAME and TYPE NAME.
func (a *app) completeTarget(_ *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	if typeName, prefix, isQualified := strings.Cut(typed, "/"); isQualified {
		return namesOf(a.namesOfType(typeName, prefix), func(name string) string { return typeName + "/" + name }), cobra.ShellCompDirectiveNoFileComp
	}
	if len(args) > 0 && !strings.Contains(args[0], "/") {
		if names := a.namesOfType(args[0], typed); len(names) > 0 {
			return names, cobra.ShellCompDirectiveNoFileComp
		}
	}
	pods := a.namesOfType("pods", typed)
	types := []string{"deployment/", "statefulset/", "daemonset/", "job/", "node/"}
	types = slices.DeleteFunc(types, func(name string) bool { return !strings.HasPrefix(name, typed) })
	if len(pods) == 0 {
		return types, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return append(pods, types...), cobra.ShellCompDirectiveNoFileComp
}
