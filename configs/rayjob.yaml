# One scoring job on a Ray cluster of its own. It needs KubeRay 1.6 or later, and a secret with the keys:
#   kubectl create secret generic scorefleet --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
# Add TLS and a network policy before it sees patient reports: see docs/clusters.md.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: scorefleet
spec:
  entrypoint: scorefleet score s3://bucket/predictions.parquet -r s3://bucket/references.parquet -m bleu -m bertscore --device cuda -o s3://bucket/run
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: scorefleet
  rayClusterSpec:
    rayVersion: "2.61.0"  # That of the image.
    # KubeRay makes a token, and gives it to every container that needs one and to its own operator.
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # The head's cores are the driver's.
      template:
        spec:
          containers:
            - name: head
              image: scorefleet
              envFrom: [{secretRef: {name: scorefleet}}]
              resources:
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: scorefleet
                envFrom: [{secretRef: {name: scorefleet}}]
                resources:
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
