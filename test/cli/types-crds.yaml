apiVersion: v1
kind: Namespace
metadata: { name: passed-over }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.example.com }
spec:
  group: example.com
  names: { kind: Widget, plural: widgets, shortNames: [wd] }
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: false
      storage: false
      schema: { openAPIV3Schema: { type: object } }
    - name: v2beta1
      served: true
      storage: false
      deprecated: true
      deprecationWarning: use v1
      schema: { openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true } }
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          description: "A widget.\n\nIt ends no comment: */ throw 1; /*\n@ts-expect-error"
          type: object
          required: [spec]
          properties:
            metadata: { type: object }
            data: { type: object, additionalProperties: { type: string } }
            spec:
              type: object
              required: [colour]
              allOf: [{ required: [port] }]
              oneOf: [{ required: [url] }, { required: [path] }]
              properties:
                colour: { type: string, enum: [red, "it's blue"] }
                size: { type: integer, default: 1, description: How large it is. }
                port:
                  x-kubernetes-int-or-string: true
                  anyOf: [{ type: integer }, { type: string }]
                url: { type: string }
                path: { type: string, nullable: true }
                level: { type: integer, allOf: [{ enum: [-1, 0, 1] }, { enum: [-1, 1, 2] }] }
                mode: { type: string, anyOf: [{ enum: [a] }, { enum: [b] }] }
                tag: { type: string, anyOf: [{ enum: [a] }, { pattern: ^b }] }
                grid:
                  type: array
                  items: { type: array, items: { type: number, nullable: true } }
                anything: { x-kubernetes-preserve-unknown-fields: true }
                marker: { type: object }
                values:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties: { debug: { type: boolean } }
                template:
                  type: object
                  x-kubernetes-embedded-resource: true
                  x-kubernetes-preserve-unknown-fields: true
                parts:
                  type: object
                  additionalProperties:
                    type: object
                    required: [count]
                    properties: { count: { type: integer } }
                example.com/some-key: { type: string }
                someKey: { type: object, properties: { a: { type: string } } }
                some-key: { type: object, properties: { b: { type: string } } }
            status:
              type: object
              properties:
                phase: { type: string, enum: [Pending, Ready] }
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      lastTransitionTime: { type: string, format: date-time }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: records.dns.example.com }
spec:
  group: dns.example.com
  names: { kind: Record, plural: records }
  scope: Cluster
  versions:
    [{ name: v1, served: true, storage: true, schema: { openAPIV3Schema: { type: object } } }]
