# Needs the image in your registry, a secret, and one earlier `kg-neo4j complete` to agree to the first write:
#   kubectl create secret generic kg-neo4j --from-env-file=neo4j.env
apiVersion: batch/v1
kind: CronJob
metadata:
  name: kg-neo4j
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 4
      activeDeadlineSeconds: 14400
      podFailurePolicy:
        rules:
          - action: FailJob # Bad settings: trying again will not help.
            onExitCodes: { operator: In, values: [2] }
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext: { runAsNonRoot: true, fsGroup: 10001 }
          containers:
            - name: job
              image: kg-neo4j:0.3.1
              args: ["complete", "--log-format", "json"]
              envFrom:
                - secretRef: { name: kg-neo4j }
              resources:
                requests: { cpu: "2", memory: 4Gi }
                limits: { memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: models, mountPath: /data }
          volumes:
            # Each run starts with no model, and fits one. A persistentVolumeClaim here lets it update the last one.
            - name: models
              emptyDir: {}
