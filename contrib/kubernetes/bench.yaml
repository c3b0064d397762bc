# One benchmark, in eight shards, against one vLLM server. See docs/dev/benchmarks.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vllm
spec:
  replicas: 1
  selector:
    matchLabels: { app: vllm }
  template:
    metadata:
      labels: { app: vllm }
    spec:
      # A service named vllm would set VLLM_PORT, which vLLM reads as a setting of its own.
      enableServiceLinks: false
      containers:
        - name: vllm
          image: vllm/vllm-openai:latest
          command: [vllm, serve, Qwen/Qwen2.5-Coder-7B-Instruct]
          args:
            - --served-model-name=coder
            - --enable-auto-tool-choice
            - --tool-call-parser=hermes
            - --enable-prompt-tokens-details
          ports:
            - containerPort: 8000
          readinessProbe:
            httpGet: { path: /health, port: 8000 }
          resources:
            limits: { nvidia.com/gpu: "1" }
---
apiVersion: v1
kind: Service
metadata:
  name: vllm
spec:
  selector: { app: vllm }
  ports:
    - port: 8000
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: smidge-results
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 1Gi }
---
apiVersion: batch/v1
kind: Job
metadata:
  name: smidge-bench
spec:
  completionMode: Indexed
  completions: 8
  parallelism: 8
  backoffLimitPerIndex: 3
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: { runAsUser: 1000, runAsGroup: 1000, fsGroup: 1000 }
      initContainers:
        - name: wait-for-vllm
          image: smidge-bench
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "until curl -sf http://vllm:8000/health; do sleep 5; done"]
      containers:
        - name: shard
          image: smidge-bench
          imagePullPolicy: IfNotPresent
          workingDir: /results
          env:
            - { name: SUITE, value: humanevalfix }
            # The same as `completions`.
            - { name: SHARDS, value: "8" }
          command: [sh, -c]
          # Kubernetes counts from 0, and smidge from 1.
          args:
            - >-
              exec smidge bench run "$SUITE" --shard "$((JOB_COMPLETION_INDEX + 1))/$SHARDS"
              --model openai:coder --base-url http://vllm:8000/v1
          resources:
            requests: { cpu: "1", memory: 2Gi }
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: smidge-results }
