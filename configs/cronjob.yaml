# A sweep every 15 minutes, in one pod. The secret is that of rayjob.yaml.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: scorefleet-sweep
spec:
  schedule: "*/15 * * * *"
  concurrencyPolicy: Forbid  # An object store has no lock.
  jobTemplate:
    spec:
      backoffLimit: 0  # The next pass carries on from this one.
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: sweep
              image: scorefleet
              envFrom: [{secretRef: {name: scorefleet}}]
              command: [sh, -c]
              args:
                - scorefleet sweep s3://bucket/outputs -r s3://bucket/references.parquet --preset r2gen -o s3://bucket/run
              resources:
                limits: {cpu: "8", memory: 16Gi}
