# Splits a sweep over pods of one GPU each, and collects the winners in the volume gputune-winners,
# which must exist and be ReadWriteMany.
# NOT RUN on a cluster: an API server has accepted it, but no pod has started (see the manual).
apiVersion: batch/v1
kind: Job
metadata:
  name: gputune-sweep
spec:
  completionMode: Indexed
  completions: 6 # and GPUTUNE_SHARDS below
  parallelism: 6
  backoffLimitPerIndex: 1
  # Bad input does not heal.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes: {operator: In, values: [2]}
  template:
    spec:
      restartPolicy: Never
      runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10700
        runAsGroup: 10700
        fsGroup: 10700
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tune
          image: gputune:0.1.0
          command: [/usr/share/gputune/fleet/array-job.sh, /winners]
          args: [fused_moe, experts=8, topk=2, hidden=4096, intermediate=7168, dtype=bf16]
          env:
            - {name: GPUTUNE_SHARDS, value: "6"}
          resources:
            limits: {nvidia.com/gpu: 1, cpu: "8", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: winners, mountPath: /winners}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: winners, persistentVolumeClaim: {claimName: gputune-winners}}
        - {name: tmp, emptyDir: {}}
