apiVersion: batch.tutorial.kubebuilder.io/v1
kind: CronJob
metadata:
  name: hello
spec:
  schedule: '*/1 * * * *'
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: hello
              image: busybox
              command: [date]
