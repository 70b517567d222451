//go:build interop

package clients

import (
	"strings"
	"testing"

	"github.com/coracle/coracle/server/e2e"
)

const sensorDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sensors.fleet.example}
spec:
  group: fleet.example
  scope: Namespaced
  names: {plural: sensors, kind: Sensor, shortNames: [sn], categories: [devices]}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}, scale: {specReplicasPath: .spec.probes, statusReplicasPath: .status.probes}}
    additionalPrinterColumns: [{name: Room, type: string, jsonPath: .spec.room}, {name: Probes, type: integer, jsonPath: .spec.probes}]
    selectableFields: [{jsonPath: .spec.room}]
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [room]
            properties:
              room: {type: string, description: Where it hangs.}
              probes: {type: integer, default: 1, x-kubernetes-validations: [{rule: self <= 4, message: a board has four sockets}]}
          status: {type: object, properties: {probes: {type: integer}}}
`

func TestInteropKubectlOnCustomResources(t *testing.T) {
	t.Parallel()
	const sensor = `{apiVersion: fleet.example/v1, kind: Sensor, metadata: {name: damp}, spec: {room: cellar}}`
	k := e2e.StockProgram{Process: e2e.Build(t).Serve(t, nil, "--data-dir", t.TempDir()), Name: "kubectl", Home: t.TempDir()}
	k.Run(0, "apply -f -", sensorDefinition, `sensors.fleet.example created\n$`)
	k.Run(0, "wait crd/sensors.fleet.example --for condition=Established", "", `condition met`)
	k.Run(0, "apply -f -", sensorDefinition, `unchanged\n$`)
	k.Run(0, "api-resources --api-group fleet.example", "", `sensors +sn +fleet.example/v1 +true +Sensor`)
	k.Run(0, "explain sensor.spec", "", `room\s+<string> -required-\s+Where it hangs`)
	k.Run(0, "explain sensor.metadata.name", "", `FIELD: name <string>`)
	k.Run(0, "explain sensor.spec --output plaintext-openapiv2", "", `Where it hangs`)
	k.Run(0, "explain crd.spec.names", "", `plural\s+<string> -required-`)

	k.Run(0, "apply -f -", "---\n"+sensor, `^sensor.fleet.example/damp created\n$`)
	moved := "---\n" + strings.Replace(sensor, "cellar", "attic", 1)
	k.Run(0, "apply -f -", moved, `^sensor.fleet.example/damp configured\n$`)
	k.Run(0, "apply --server-side -f -", moved, `serverside-applied`)
	k.Run(1, "apply -f -", strings.Replace(moved, "room", "room: a, doom", 1), `unknown field "spec.doom"`)
	k.Run(0, "scale sn damp --replicas 3", "", `scaled`)
	k.Run(1, "scale sn damp --replicas 5", "", `a board has four sockets`)
	k.Run(0, "get devices --field-selector spec.room=attic", "", `NAME +ROOM +PROBES\ndamp +attic +3\n`)
	k.Run(0, "describe sensor damp", "", `Room: +attic`)
	k.Run(0, "delete -f -", sensorDefinition, `deleted`)
	k.Run(1, "get sensors", "", `sensors`)

	const list = `{"apiVersion":"v1","kind":"ConfigMapList","items":[{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"listed"}}]}`
	k.Run(0, "apply -f -", list, `^configmap/listed created\n$`)
}
