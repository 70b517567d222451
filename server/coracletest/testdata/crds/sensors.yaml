apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: sensors.garden.example}
spec:
  group: garden.example
  scope: Namespaced
  names: {plural: sensors, kind: Sensor}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              intervalSeconds:
                type: integer
                default: 60
                x-kubernetes-validations: [{rule: self % 10 == 0, message: must be a multiple of ten}]
          status:
            type: object
            properties:
              observedGeneration: {type: integer}
