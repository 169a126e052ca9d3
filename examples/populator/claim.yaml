apiVersion: example.com/v1
kind: Hello
metadata:
  name: world
spec:
  text: Hello, world
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: greeted
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Mi
  dataSourceRef:
    apiGroup: example.com
    kind: Hello
    name: world
