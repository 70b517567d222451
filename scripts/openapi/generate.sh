#!/bin/sh
# generate.sh FILE: writes the OpenAPI schemas of the API types to FILE. `go generate ./...` runs it.
set -eu
archive=$(pwd)/$1
cd "$(dirname "$0")"
work=$(mktemp -d ./generated.XXXXXX)
trap 'rm -rf "$work"' EXIT

go tool openapi-gen --output-dir "$work" --output-pkg generated/main --output-file definitions.go --report-filename /dev/null \
  k8s.io/apimachinery/pkg/api/resource \
  k8s.io/apimachinery/pkg/apis/meta/v1 \
  k8s.io/apimachinery/pkg/runtime \
  k8s.io/apimachinery/pkg/util/intstr \
  k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1 \
  k8s.io/api/admissionregistration/v1 \
  k8s.io/api/apps/v1 \
  k8s.io/api/apps/v1beta1 \
  k8s.io/api/authentication/v1 \
  k8s.io/api/authorization/v1 \
  k8s.io/api/autoscaling/v1 \
  k8s.io/api/autoscaling/v2 \
  k8s.io/api/batch/v1 \
  k8s.io/api/coordination/v1 \
  k8s.io/api/core/v1 \
  k8s.io/api/discovery/v1 \
  k8s.io/api/events/v1 \
  k8s.io/api/extensions/v1beta1 \
  k8s.io/api/networking/v1 \
  k8s.io/api/policy/v1 \
  k8s.io/api/rbac/v1 \
  k8s.io/api/scheduling/v1alpha3 \
  k8s.io/api/storage/v1 \
  github.com/coracle/coracle/resources/internal/coraclev1

# That package cannot be imported from here, and only its names are wanted.
sed -i -E -e '/"github.com.*\/internal\/own"/d' -e 's/own\.([A-Za-z]+)\{\}\.OpenAPIModelName\(\)/"internal.coracle.v1.\1"/g' "$work/definitions.go"

cat >"$work/main.go" <<'GO'
package main

import "github.com/coracle/coracle/scripts/openapi/internal/pack"

func main() { pack.Main(GetOpenAPIDefinitions) }
GO
go run "$work" >"$work/schemas.zip"
mv "$work/schemas.zip" "$archive"
