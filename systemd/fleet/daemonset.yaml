# One gputuned on each GPU node. Applications mount the host's /run/gputune to reach it.
# NOT RUN on a cluster: an API server has accepted it, but no pod has started (see the manual).
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: gputuned
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gputuned}
  # The old daemon must have let go of the state folder before the new one starts.
  updateStrategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gputuned}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      runtimeClassName: nvidia
      # To tell its own runners from the other processes on a GPU.
      hostPID: true
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 10
      securityContext:
        runAsUser: 10700
        runAsGroup: 10700
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes host folders for root.
        - name: own-folders
          image: gputune:0.1.0
          command: [chown, "10700:10700", /run/gputune, /var/lib/gputune]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: run, mountPath: /run/gputune}
            - {name: state, mountPath: /var/lib/gputune}
      containers:
        - name: gputuned
          image: gputune:0.1.0
          command: [gputuned]
          env:
            # It sees every GPU and claims none: it tunes only on those that are idle.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: GPUTUNE_LOCK_DIR, value: /run/gpu-locks}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            # Compile workers follow the CPU limit.
            limits: {cpu: "8", memory: 16Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            exec: {command: [tunectl, status]}
            timeoutSeconds: 10
          # Unlike status, jobs needs the database to answer.
          livenessProbe:
            exec: {command: [tunectl, jobs]}
            initialDelaySeconds: 30
            periodSeconds: 60
            timeoutSeconds: 40
          volumeMounts:
            - {name: run, mountPath: /run/gputune}
            - {name: state, mountPath: /var/lib/gputune}
            - {name: locks, mountPath: /run/gpu-locks}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: run, hostPath: {path: /run/gputune, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/gputune, type: DirectoryOrCreate}}
        # Where all daemons of a node lock the GPUs that they use.
        - {name: locks, hostPath: {path: /dev/shm, type: Directory}}
        - {name: tmp, emptyDir: {}}
