# A job every 15 minutes, in one pod. The secret is that of rayjob.yaml.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scorefleet-job
data:
  job.yaml: |
    out: s3://bucket/run
    preset: r2gen
    test_sets:
      val: {references: "s3://bucket/val.parquet", predictions: "s3://bucket/outputs/*/val.jsonl"}
      test: {references: "s3://bucket/test.parquet", predictions: "s3://bucket/outputs/*/test.jsonl"}
    best: {test_set: val, score: BLEU-4}
---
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
          volumes: [{name: job, configMap: {name: scorefleet-job}}]
          containers:
            - name: sweep
              image: scorefleet
              envFrom: [{secretRef: {name: scorefleet}}]
              command: [sh, -c]
              args:
                - scorefleet run /job/job.yaml
              volumeMounts: [{name: job, mountPath: /job}]
              resources:
                limits: {cpu: "8", memory: 16Gi}
