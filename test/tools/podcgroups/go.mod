// This file only marks the module. The pins of each release are in 1.33.mod and so on, for -modfile.
module github.com/kube-actuary/actuary/test/tools/podcgroups

go 1.26.0
